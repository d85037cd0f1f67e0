"""Generalises the changes that a task's winners made into the changes that its goal wants.

This is anti-unification: what the winners share is demanded, and where they differ, the goal takes
the narrowest description that covers them all. A number or an id is never left free.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from maskworld_envs.learned.spec.calls import ToolEpisode, texts_in
from maskworld_envs.learned.spec.conventions import is_id_name
from maskworld_envs.learned.spec.tasks.solutions import DoubtError, Solution
from maskworld_envs.learned.spec.tasks.today import speaks_of_a_date
from maskworld_envs.tools.answers.expecting import is_same_value
from maskworld_envs.tools.answers.terms import is_number, terms_of
from maskworld_envs.tools.runtime.changes import Change
from maskworld_envs.tools.spec.matching import timestamp
from maskworld_envs.tools.state import as_text
from maskworld_envs.tools.wanted import Expected, WantedChange, Wording

Argument = tuple[str, str]
"""A tool, and the name of one of its arguments."""
_Item = TypeVar("_Item")

_MIN_WORDS_OF_PROSE = 2
_MIN_WORDS_OF_A_PASSAGE = 8
_MIN_TASKS_TO_FREE_A_DATE = 2
_MANY_WINNERS = 3
_MIN_LEARNED_TERMS = 3
_MAJORITY = 0.75
_ROOM_FOR_WORDS = 3
"""A text may be this many times as long as the winners' longest, so a dump of replies loses."""
_MIN_ROOM = 300


@dataclass(frozen=True)
class Choices:
    """The arguments that agents choose for themselves, as all the tasks together show."""

    dates: Set[Argument] = field(default_factory=frozenset)
    wordings: Set[Argument] = field(default_factory=frozenset)

    @classmethod
    def of(cls, winners_by_task: Iterable[Sequence[ToolEpisode]], writers: Set[str]) -> "Choices":
        """A date is a choice if the winners of most tasks differ on it. Prose needs one task."""
        dated, differing, wordings = Counter[Argument](), Counter[Argument](), set[Argument]()
        for winners in winners_by_task:
            for argument, given in _texts_by_argument(winners, writers).items():
                texts = [text for one in given for text in one]
                differs = len({frozenset(map(_folded, one)) for one in given}) > 1
                if len(given) > 1 and all(map(_is_date, texts)):
                    dated[argument] += 1
                    differing[argument] += differs
                elif differs and sum(map(is_prose, set(texts))) > 1:
                    wordings.add(argument)
        dates = (a for a, count in differing.items() if 2 * count > dated[a])
        return cls({a for a in dates if differing[a] >= _MIN_TASKS_TO_FREE_A_DATE}, wordings)


class Generaliser:
    """Derives the wanted changes of one task from its solutions, which change the same records."""

    def __init__(
        self,
        solutions: Sequence[Solution],
        request: str,
        chat: ToolEpisode,
        choices: Choices,
        *,
        is_strict: bool = False,
    ) -> None:
        """`request` is all that the user said, and `chat` has the prompt and the tools' schemas.

        A strict goal leaves less free, and minds letter case.
        """
        self._solutions, self._request, self._is_strict = solutions, request, is_strict
        self._trace = chat.trace
        self._choices = Choices() if is_strict else choices
        self._writes = [call for solution in solutions for call in solution.writes]
        self.free: set[Argument] = set()
        """The arguments that `wanted_changes` has left to the agent."""

    def wanted_changes(self) -> list[WantedChange]:
        """Raises `DoubtError` if the winners made up a value that no description covers."""
        columns = _aligned([solution.changes for solution in self._solutions], _likeness)
        return [changes[0].wanted(self._fields_of(changes)) for changes in columns]

    def _fields_of(self, changes: Sequence[Change]) -> dict[str, Expected | None]:
        names = dict.fromkeys(name for change in changes for name in change.fields)
        records = [change.new for change in changes if change.new is not None]
        if changes[0].kind == "create":
            names = {name: None for name in names if not self._is_new_key(name, changes[0])}
        return {name: self._expected([record.get(name) for record in records]) for name in names}

    def _is_new_key(self, name: str, change: Change) -> bool:
        """Return whether the world gave the record this id, which the calls' order may change."""
        value = change.record[name]
        given = self._arguments_with([value])
        if any(isinstance(value, str) or argument == name for _, argument in given):
            return False
        if isinstance(value, str):
            return value == change.record.key
        return is_id_name(name) and (name == "id" or as_text(value) == change.record.key)

    def _expected(self, values: Sequence[Any]) -> Expected:
        """Describe the values that the winners left in one place."""
        exact = Expected(one_of=_distinct(values), match_case=self._is_strict)
        if all(isinstance(value, dict) for value in values):
            names = dict.fromkeys(name for value in values for name in value)
            fields = {name: self._expected([value.get(name) for value in values]) for name in names}
            is_exact = all(map(_is_one_value, fields.values()))
            return exact if is_exact else Expected(fields=dict(fields))
        if all(isinstance(value, list) for value in values):
            return self._expected_list(values) or exact
        texts = [value for value in values if isinstance(value, str)]
        if not (arguments := self._arguments_with(texts)):
            return exact
        if all(map(_is_date, texts)):
            if not self._is_free_date(texts, arguments):
                return exact
            self.free |= arguments
            return exact.model_copy(update={"any_date": True})
        if self._is_own_wording(texts, arguments):
            absent = [value for value in exact.one_of if not isinstance(value, str)]
            return Expected(one_of=absent, wording=self._wording(texts))
        if len(set(map(_folded, texts))) > 1 and not all(map(self._was_shown, texts)):
            raise DoubtError(f"Its logged winners made up values for `{min(arguments)[1]}`.")
        return exact

    def _expected_list(self, lists: Sequence[list[Any]]) -> Expected | None:
        """Order counts only if the list is an argument, and all winners ordered it alike."""
        if len(set(map(len, lists))) > 1:
            if self._arguments_with(lists) and not all(map(self._was_shown, texts_in(list(lists)))):
                wording = self._wording([as_text(items) for items in lists])
                return Expected(wording=wording)
            return None
        columns = _aligned(lists, _likeness)
        is_reordered = columns != [list(column) for column in zip(*lists, strict=True)]
        any_order = len(columns) > 1 and (is_reordered or not self._arguments_with(lists))
        items = [self._expected(column) for column in columns]
        if not any_order and all(map(_is_one_value, items)):
            return None
        return Expected(items=items, any_order=any_order)

    def _is_free_date(self, dates: Sequence[str], arguments: Set[Argument]) -> bool:
        """Two of three signs must agree that the date does not matter."""
        is_a_day = all(":" not in date for date in dates)  # Times may be two of a few free slots.
        signs = (
            is_a_day and len(set(dates)) > 1 and not all(map(self._was_shown, dates)),
            bool(arguments & self._choices.dates),
            not speaks_of_a_date(self._request),
        )
        return sum(signs) >= 2

    def _is_own_wording(self, texts: Sequence[str], arguments: Set[Argument]) -> bool:
        """Return whether the agent words the text, so that no other agent could match it."""
        is_worded_elsewhere = bool(arguments & self._choices.wordings)
        is_made_up = any(is_prose(text) and not self._was_shown(text) for text in texts)
        if len(set(map(_folded, texts))) > 1:
            return is_made_up or is_worded_elsewhere
        if not self._was_shown(text := texts[0]):
            return is_worded_elsewhere or (is_made_up and len(texts) == 1)
        opening_quote = rf"""["'“‘]{re.escape(text)}"""  # noqa: RUF001
        if not is_worded_elsewhere or re.search(opening_quote, self._request + self._replies(text)):
            return False
        # One word may be in the request by chance, and a reply's passage could as well be retold.
        if _folded(text) in _folded(self._request):
            return text.isalpha() and len(texts) < _MANY_WINNERS
        return len(text.split()) >= _MIN_WORDS_OF_A_PASSAGE

    def _wording(self, texts: Sequence[str]) -> Wording:
        """Demand the numbers that the texts share, and a part of their other shared facts."""
        terms, asked = list(map(terms_of, texts)), terms_of(self._request)
        learned = terms_of("\n".join(map(self._replies, texts))) - asked
        counts = Counter(term for one in terms for term in one)
        shared = {term for term, count in counts.items() if count == len(texts)}
        # If most winners pass on a number that they read, one that does not was paid by mistake.
        usual = {term for term in learned if counts[term] >= _MAJORITY * len(texts)}
        facts = set(filter(is_number, shared | usual))
        topic = shared & learned
        if len(topic) < _MIN_LEARNED_TERMS:
            topic = shared & (learned | asked)
        # A retelling keeps about a third of the terms. Few winners share more of them by chance.
        one_in = 3 if len(texts) >= _MANY_WINNERS else 5
        least = len(topic) if self._is_strict else 1 + len(topic) // one_in
        if not topic:  # The text need only be about the request.
            topic, least = counts.keys() | asked, int(all(terms))
        room = max(_MIN_ROOM, _ROOM_FOR_WORDS * max(map(len, texts)))
        return Wording(facts=sorted(facts), topic=sorted(topic), least=least, max_chars=room)

    def _arguments_with(self, values: Sequence[Any]) -> set[Argument]:
        """Return the arguments in which a winner passed one of the values, even as a part."""
        return {
            (call.name, name)
            for call in self._writes
            for name, given in call.arguments.items()
            if any(v == given or (isinstance(v, str) and v in texts_in(given)) for v in values)
        }

    def _replies(self, text: str) -> str:
        """Return what the winners had read by the time that they first wrote the text."""
        replies = []
        for solution in self._solutions:
            for step in solution.steps:
                if step.changes and text in texts_in(step.call.arguments):
                    break
                replies.append(step.reply)
        return "\n".join(dict.fromkeys(replies))

    def _was_shown(self, text: str) -> bool:
        """Return whether an agent could have copied the text, or a record already holds it."""
        if _folded(text) in self._folded_sources:
            return True
        tables = self._solutions[0].before.values()
        return any(text in record.values() for table in tables for record in table.values())

    @cached_property
    def _folded_sources(self) -> str:
        """Return all that the winners were told, but for replies that echo their own writes."""
        sources = [self._request, self._trace.rules, as_text(self._trace.tools)]
        for solution in self._solutions:
            own: set[str] = set()
            for step in solution.steps:
                if step.changes:
                    own |= set(filter(is_prose, texts_in(step.call.arguments)))
                    sources += [as_text(change.old) for change in step.changes if change.old]
                elif not any(text in step.reply for text in own):
                    sources.append(step.reply)
        return _folded("\n".join(dict.fromkeys(sources)))


def _texts_by_argument(
    winners: Sequence[ToolEpisode], writers: Set[str]
) -> dict[Argument, list[list[str]]]:
    """Return, for each argument of a write, the texts that each winner passed in it."""
    found = defaultdict(list)
    for winner in winners:
        given = defaultdict(list)
        for call in winner.calls:
            for name, value in call.args.items():
                if call.tool in writers and call.error is None and isinstance(value, str):
                    given[call.tool, name].append(value)
        for argument, texts in given.items():
            found[argument].append(texts)
    return found


def _aligned(
    rows: Sequence[Sequence[_Item]], likeness: Callable[[_Item, _Item], float]
) -> list[list[_Item]]:
    """Put each item of the first row together with its counterparts. The likest pair up first."""
    first, *others = rows
    columns = [[item] for item in first]
    for row in others:
        pairs = [(at, to) for at in range(len(first)) for to in range(len(row))]
        pairs.sort(key=lambda p: (-likeness(first[p[0]], row[p[1]]), p[0] != p[1]))
        partners: dict[int, int] = {}
        for at, to in pairs:
            if at not in partners and to not in partners.values():
                partners[at] = to
                columns[at].append(row[to])
    return columns


def _likeness(first: Any, second: Any) -> float:
    if isinstance(first, Change):
        is_alike = first.target == second.target
        return _likeness(first.fields, second.fields) if is_alike else -1
    if isinstance(first, dict) and isinstance(second, dict):
        # Texts identify a record better than numbers, which may only count the records.
        same = (name for name in first if is_same_value(first[name], second.get(name)))
        return sum(1 if isinstance(first[name], str) else 0.5 for name in same)
    return is_same_value(first, second)


def _distinct(values: Sequence[Any]) -> list[Any]:
    found: list[Any] = []
    for value in values:
        if not any(is_same_value(value, other, match_case=True) for other in found):
            found.append(value)
    return found


def _is_one_value(expected: Expected) -> bool:
    return len(expected.one_of) == 1 and not (expected.any_date or expected.wording)


def _is_date(text: str) -> bool:
    return timestamp(text) is not None


def is_prose(text: str) -> bool:
    words = [word for word in text.split() if word.strip(".,:;!?").isalpha()]
    is_unspaced = not text.isascii() and len(terms_of(text)) > _MIN_WORDS_OF_PROSE
    return len(words) >= _MIN_WORDS_OF_PROSE or is_unspaced


def _folded(text: str) -> str:
    """Drop letter case, spacing and punctuation, which people and agents copy loosely."""
    return "".join(filter(str.isalnum, text.replace("\\n", "").casefold()))
