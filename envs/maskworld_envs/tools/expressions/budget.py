"""Counts the work that a spec does, and stops it at a limit.

Work is counted and not timed, so that an episode replays alike on any machine. A unit is about
what one node of an expression costs.
"""

from collections.abc import Collection
from typing import Any

from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.state import Record, weight_of

UNITS_PER_SECOND = 4_000_000
"""This converts CPU time to units, for pattern matching, whose work cannot be counted."""

_MIN_CACHED_WEIGHT = 32
_MAX_CREDITED_WEIGHT = 200


class Budget:
    def __init__(self, units: int, passes: int = 0) -> None:
        """Start with `units`. Reading a collection adds enough for that many `passes` over it."""
        self._left: float = units
        self._passes = passes
        self._weights: dict[int, tuple[Any, int]] = {}

    @classmethod
    def for_call(cls) -> "Budget":
        return cls(400_000, passes=4)

    @classmethod
    def for_judging(cls) -> "Budget":
        return cls(4_000_000, passes=20)

    @classmethod
    def for_generating(cls) -> "Budget":
        return cls(20_000_000, passes=20)

    def spend(self, units: float) -> None:
        self._left -= units
        if self._left < 0:
            raise TooMuchWorkError("it takes too much work")

    def grant(self, units: int) -> None:
        if self._left >= 0:  # An exhausted budget stays so, even if its error was caught.
            self._left += units

    def grant_passes(self, records: Collection[Record]) -> None:
        """Add the units for going through these records, so that a large state is no error."""
        if not self._passes:
            return
        # A long record counts only so far, or a policy could buy time by storing text.
        weight = sum(min(record.weight, _MAX_CREDITED_WEIGHT) for record in records)
        self.grant(self._passes * (25 * len(records) + weight))

    def spend_on_search(self, part: str, characters: int) -> None:
        """Charge for a substring search, which may compare much of `part` at each character."""
        self.spend(1 + characters * (8 + min(len(part), 320)) / 1024)

    def weigh(self, value: Any) -> int:
        """Return `weight_of(value)`, but visit a shared part only once.

        Nesting `[x, x]` doubles a value's size at each level for no work, so a plain walk could
        take exponential time.
        """
        if isinstance(value, Record):
            return value.weight
        if not isinstance(value, (list, dict)):
            return weight_of(value)
        if cached := self._weights.get(id(value)):
            return cached[1]
        self.spend(4 + 2 * len(value))
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        weight = 1 + sum(map(self.weigh, parts))
        if weight >= _MIN_CACHED_WEIGHT:
            self._weights[id(value)] = value, weight  # Holding the value keeps its id from reuse.
        return weight
