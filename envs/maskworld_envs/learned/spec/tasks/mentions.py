"""Lists the ways in which an instruction can mention a record's value, to delexicalise it."""

import datetime
import re
from collections.abc import Callable
from typing import Any

_MIN_CHARS = 3
_MAX_CHARS = 400
_MIN_DIGITS = 4
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


def _whole(value: Any) -> str | None:
    """Short numbers and words are left out, since they appear in a sentence by chance."""
    text = str(value) if type(value) in (str, int) else ""
    shortest = _MIN_DIGITS if text.isdigit() else _MIN_CHARS
    return text if shortest <= len(text) <= _MAX_CHARS else None


def _first_name(value: Any) -> str | None:
    """Return the first name in an email address, or in a name such as `Ada Lovelace`."""
    pattern = r"([a-z]{3,})(?:[._]\w+)*@\S+|([A-Z][a-z]{2,}) [A-Z][a-z]+"
    found = re.fullmatch(pattern, value) if isinstance(value, str) else None
    return found and (found[1] or found[2])


def _date(value: Any) -> str | None:
    try:
        return datetime.date.fromisoformat(value[:10]).isoformat() if value[4] == "-" else None
    except (TypeError, ValueError, LookupError):
        return None


def date_and_time(value: Any) -> list[str]:
    """Return the date and the time of an ISO timestamp, of which a message may give only one."""
    date = _date(value)
    return [date, value[11:16]] if date and len(value) >= len("2025-01-01 00:00") else []


def _month_and_day(value: Any) -> str | None:
    date = _date(value)
    return date and f"{_MONTHS[int(date[5:7]) - 1]} {int(date[8:])}"


FORMS: dict[str, Callable[[Any], str | None]] = {
    "whole": _whole,
    "first_name": _first_name,
    "date": _date,
    "month_and_day": _month_and_day,
}
"""Each gives the words for a value, or None if the value cannot be said in that way."""
ARGUMENT_FORMS = ("whole", "first_name")
"""From these forms, an agent can work out the whole value."""


def spans_of(words: str, instruction: str) -> list[tuple[int, int]]:
    found = re.finditer(rf"(?<![\w@]){re.escape(words)}(?![\w@]|\.\w)", instruction, re.I)
    return [match.span() for match in found]


def is_ordered(value: Any) -> bool:
    """Whether "first" or "latest" could refer to such a value."""
    return type(value) in (int, float) or _date(value) is not None
