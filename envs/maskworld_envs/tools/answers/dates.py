"""Spells a date or a time in the usual ways of many languages, from Babel's CLDR data.

The right answer is spelled out, and the agent's is never parsed. A lenient parser would find a
date in "March 28 or 29", and would fill in what is missing from the clock.
"""

import datetime
from functools import lru_cache
from itertools import product

import regex
from babel.dates import format_date, format_time

from maskworld_envs.tools.answers.tokens import Tokens, tokens_of
from maskworld_envs.tools.naming import word_set

_LOCALES = "en en_GB de fr es pt it nl sv pl ru uk tr ar hi id vi zh ja ko".split()  # noqa: SIM905
_ISO_DATE = regex.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_ISO_TIME = regex.compile(r"\d\d?:\d\d(?::\d\d)?")
_HALF_OF_DAY = regex.compile(r"(?<=\d )([ap]) \. m\b")
_PART = regex.compile(r"\d+|[\p{L}\p{M}]+|[^\s.,:-]")
_UTC = (("z",), ("utc",), ("gmt",), ("+", "0", "0"))
_FILLERS = word_set("st nd rd th er of the at on t h de um uhr à a las às alle om г года в")  # noqa: RUF001


def date_key(tokens: Tokens) -> Tokens:
    """Return the tokens without what varies freely in a date: stops, zeros and small words."""
    parts = _PART.findall(_HALF_OF_DAY.sub(r"\1m", " ".join(tokens)))
    return tuple(part.lstrip("0") or "0" for part in parts if part not in _FILLERS)


@lru_cache(maxsize=64)
def date_keys(value: str) -> frozenset[Tokens]:
    """Return the key of each spelling of an ISO date or time. Any other text has none."""
    try:
        if _ISO_TIME.fullmatch(value):
            hour, _, rest = value.partition(":")
            return _time_keys(datetime.time.fromisoformat(f"{hour:0>2}:{rest}"))
        if not _ISO_DATE.fullmatch(value):
            return frozenset()
        moment = datetime.datetime.fromisoformat(value)
    except ValueError:
        return frozenset()
    days, times = _day_keys(moment.date()), _time_keys(moment.time())
    if moment.utcoffset() == datetime.timedelta(0):
        times |= {time + zone for time in times for zone in _UTC}
    keys = {key for day, time in product(days, times) for key in (day + time, time + day)}
    is_a_whole_day = moment.time() == datetime.time()
    return frozenset(keys | days if is_a_whole_day else keys)


def _day_keys(day: datetime.date) -> frozenset[Tokens]:
    styles = product(("medium", "long", "full"), _LOCALES)
    spellings = [text for style in styles if "/" not in (text := format_date(day, *style))]
    # `3/4/2025` must mean one day only, so the month comes first wherever it can.
    patterns = ["M/d/y", "d/M/y"] if day.day > 12 else ["M/d/y"]
    patterns += ["y-M-d", "y/M/d", "EEE MMM d y", "EEE d MMM y"]
    spellings += [format_date(day, pattern, "en") for pattern in patterns]
    return frozenset(date_key(tokens_of(text)) for text in spellings)


def _time_keys(time: datetime.time) -> frozenset[Tokens]:
    patterns = ["H:mm:ss", "h:mm:ss a"]
    if not time.second:
        patterns += ["H:mm", "h:mm a", "H点m分", "H時m分", "H시 m분"]
    if not time.second and not time.minute:
        patterns += ["h a", "H点", "H時", "H시"]
    spellings = (format_time(time, pattern, locale="en") for pattern in patterns)
    return frozenset(date_key(tokens_of(text)) for text in spellings)
