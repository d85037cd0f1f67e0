"""Finds the date on which the logged chats took place, and the tasks that depend on it."""

import datetime
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import suppress

from maskworld_envs.learned.spec.calls import ToolEpisode
from maskworld_envs.learned.spec.conventions import LOWER_BOUNDS, UPPER_BOUNDS
from maskworld_envs.learned.spec.tasks.conversations import user_words
from maskworld_envs.tools import language
from maskworld_envs.tools.naming import words_of
from maskworld_envs.tools.spec.matching import timestamp

_MIN_TASKS = 3
_MIN_LEAD = 1.5
"""The date must be this many times as common as the next one, which is often tomorrow."""
_ISO_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WORDED_DATE = re.compile(rf"\b(?:{_MONTH} {_DAY}|{_DAY} (?:of )?{_MONTH})(?:,? \d{{4}})?\b", re.I)
_NOW = re.compile(r"\b(?:today|now|current|date is|time is)\b|^\W*date\W*:", re.I)
_RELATIVE = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|overdue|upcoming|future|ago"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?:last|past|next|in) (?:\w+ )?(?:days?|weeks?)|this week)\b",
    re.I,
)


class Today:
    """The date of the logs: from a tool that tells it, or from the winners' searches."""

    def __init__(
        self,
        winners_by_task: Sequence[Sequence[ToolEpisode]],
        lookups: Set[str],
        declared: str = "",
    ) -> None:
        """`declared` is an ISO date that replaces what the logs show."""
        self._lookups = lookups
        calls = (c for winners in winners_by_task for winner in winners for c in winner.calls)
        told = Counter(
            str(call.reply)
            for call in calls
            if call.tool in lookups and not call.args and timestamp(call.reply) is not None
        )
        self._has_a_clock = bool(told) and not declared
        self._moment = declared or max(told, key=told.__getitem__, default="")
        self._moment = self._moment or self._from_searches(winners_by_task)

    def settled(self, system_prompt: str) -> tuple[str, str]:
        """Return the prompt, with the date added if the agent lacks it, and the ISO date."""
        if stated := _stated_date(system_prompt):
            return system_prompt, stated.isoformat()
        if not self._moment or self._has_a_clock:
            return system_prompt, self._moment[:10]
        day = datetime.date.fromisoformat(self._moment[:10])
        weekday = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()[day.weekday()]  # noqa: SIM905
        notice = f"It is now {weekday}, {self._moment}."
        return f"{system_prompt.strip()}\n\n{notice}".strip(), day.isoformat()

    def is_hidden_in(self, winners: Sequence[ToolEpisode], free: Set[tuple[str, str]]) -> bool:
        """Return whether a task needs the date, which the agent has no way to learn.

        It does if the request says "tomorrow" or the like, or if all winners used a date that they
        were never shown. `free` arguments may be any date.
        """
        if self._moment or _stated_date(winners[0].trace.rules):
            return False
        is_relative = bool(_RELATIVE.search(user_words(winners[0])))
        return is_relative or all(
            any(argument not in free for argument, _ in _unseen_dates(winner)) for winner in winners
        )

    def _from_searches(self, winners_by_task: Iterable[Sequence[ToolEpisode]]) -> str:
        """Return the unseen date that the winners of most tasks search from or until."""
        tasks, spellings = Counter[str](), Counter[str]()
        for winners in winners_by_task:
            dates = (pair for winner in winners for pair in _unseen_dates(winner))
            # A search for one day is as likely to be for yesterday, so only a range's ends count.
            used = {
                text for (tool, name), text in dates if tool in self._lookups and _is_bound(name)
            }
            tasks.update({text[:10] for text in used})
            spellings.update(sorted(used))
        (day, count), (_, runner_up) = [*tasks.most_common(2), ("", 0), ("", 0)][:2]
        if count < max(_MIN_TASKS, _MIN_LEAD * runner_up):
            return ""
        return next(text for text, _ in spellings.most_common() if text.startswith(day))


def speaks_of_a_date(request: str) -> bool:
    return any(pattern.search(request) for pattern in (_ISO_DATE, _WORDED_DATE, _RELATIVE))


def _is_bound(argument: str) -> bool:
    return not (LOWER_BOUNDS | UPPER_BOUNDS).isdisjoint(words_of(argument))


def _stated_date(system_prompt: str) -> datetime.date | None:
    """Return the date that a sentence calls the current one, or else the prompt's only date."""
    dated = [(s, day) for s in language.sentences(system_prompt) for day in _dates_in(s)]
    current = [day for sentence, day in dated if _NOW.search(sentence)]
    if not current and len(dated) == 1 and not system_prompt.isascii():
        return dated[0][1]
    return next(iter(current), None)


def _dates_in(text: str, year: int | None = None) -> Iterator[datetime.date]:
    """Yield the ISO dates and the English ones. Those with no year count only if one is given."""
    for found in _ISO_DATE.findall(text):
        with suppress(ValueError):
            yield datetime.date.fromisoformat(found)
    months = _MONTH[3:].partition(")")[0].split("|")
    for found in _WORDED_DATE.findall(text):
        day, *years = map(int, re.findall(r"\d+", found))
        month = next(at for at, name in enumerate(months, start=1) if name in found.lower())
        with suppress(ValueError):
            yield datetime.date(years[0] if years else year or 0, month, day)


def _unseen_dates(episode: ToolEpisode) -> Iterator[tuple[tuple[str, str], str]]:
    """Yield each argument whose date is in no earlier reply, and in nothing that the user said."""
    said, replies = user_words(episode), [episode.trace.rules]
    for call in episode.calls:
        for name, text in call.args.items():
            if timestamp(text) is None or any(text[:10] in reply for reply in replies):
                continue
            day = datetime.datetime.fromisoformat(text).date()
            # The day after a named one ends a search of that day, and a month's ends are known.
            named = (abs((day - other).days) <= 1 for other in _dates_in(said, day.year))
            if not any(named) and day.strftime("%B").lower() not in said.lower():
                yield (call.tool, name), text
        replies.append(call.text)
