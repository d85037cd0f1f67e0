"""Learns which of the matching records a request means: all, the first or the last, in a window.

This is version-space learning. Every selector that fits the examples is kept, as its most specific
and its most general form, and a new request is used only if they all pick the same records.
"""

from collections.abc import Iterator, Sequence, Set
from typing import Any, Literal, NamedTuple

from maskworld_envs.learned.spec.conventions import is_id_name
from maskworld_envs.learned.spec.tasks.mentions import is_ordered
from maskworld_envs.tools.state import Record

Pick = Literal["all", "first", "last"]
_PICKS: tuple[Pick, ...] = ("all", "first", "last")


class Choice(NamedTuple):
    """One example: the records that fit the instruction's mentions, and those that were meant."""

    matches: list[Record]
    targets: list[Record]


class Selector(NamedTuple):
    pick: Pick
    field: str | None = None
    low: Any = None
    high: Any = None
    is_inclusive: bool = True

    def select(self, matches: Sequence[Record]) -> list[Record] | None:
        """Return the records that it picks, or None where it cannot tell, as in a tie."""
        if (field := self.field) is None:
            return list(matches)
        try:
            inside = [record for record in matches if self._is_inside(record.get(field))]
            if self.pick == "all" or not inside:
                return inside
            best = (min if self.pick == "first" else max)(record[field] for record in inside)
        except (TypeError, KeyError):  # A record lacks the field, or holds another type there.
            return None
        picked = [record for record in inside if record[field] == best]
        return picked if len(picked) == 1 else None

    def _is_inside(self, value: Any) -> bool:
        if value in (self.low, self.high):
            return self.is_inclusive
        return (self.low is None or self.low < value) and (self.high is None or value < self.high)


def consistent_selectors(choices: Sequence[Choice], mentioned: Set[str]) -> list[Selector]:
    """Return the selectors that fit all choices. A `mentioned` field gets no window."""
    targets = [target for choice in choices for target in choice.targets]
    candidates = [Selector("all")]
    for field in targets[0]:
        values = [record.get(field) for choice in choices for record in choice.matches]
        is_comparable = len({isinstance(value, str) for value in values}) == 1
        if is_comparable and all(map(is_ordered, values)) and not is_id_name(field):
            for pick in _PICKS:
                if field in mentioned:
                    candidates.append(Selector(pick, field))
                else:
                    candidates += _windows(pick, field, [t[field] for t in targets], values)
    return [
        selector
        for selector in candidates
        if all(_keys(selector.select(c.matches)) == _keys(c.targets) for c in choices)
    ]


def agreed(selectors: Sequence[Selector], matches: Sequence[Record]) -> list[Record] | None:
    selections = [selector.select(matches) for selector in selectors]
    return selections[0] if len(set(map(_keys, selections))) == 1 else None


def _windows(pick: Pick, field: str, meant: list[Any], values: list[Any]) -> Iterator[Selector]:
    """Yield the narrowest window and the widest. "The first" has no end, "the last" no start."""
    low, high = None if pick == "last" else min(meant), None if pick == "first" else max(meant)
    yield Selector(pick, field, low, high)
    below = max((value for value in values if low is not None and value < low), default=None)
    above = min((value for value in values if high is not None and value > high), default=None)
    yield Selector(pick, field, below, above, is_inclusive=False)


def _keys(records: Sequence[Record] | None) -> frozenset[str] | None:
    return None if records is None else frozenset(record.key for record in records)
