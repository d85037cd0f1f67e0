"""The runtime context of compiled expressions: functions, hash indexes and the budget."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.state import CHARACTERS_PER_UNIT, Record, as_text, fingerprint_of

Functions = Mapping[str, Callable[..., Any]]
_Index = dict[int, list[Any]]

FAILURES = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)
MAX_NUMBER = 1e100
_MIN_INDEXED_ITEMS = 16
_SIZED = (str, list, dict)


class MissingValueError(ValueError):
    """An operation met null, or asked for what is not there, such as an empty list's maximum."""


@dataclass(frozen=True)
class Builtin:
    """A function that expressions may call, with its cost in budget units.

    A call costs `per_call`, plus `per_item` for each item of an argument, plus `per_weight` for
    each unit of an argument's size.
    """

    function: Callable[..., Any]
    per_call: int = 0
    per_item: float = 0
    per_weight: float = 0
    pure: bool = True
    missing_on: type[Exception] | tuple[()] = ()
    """If the function raises this, its result is a missing value and not an error."""

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


class Scope:
    """What the expressions of one evaluator share. Values are immutable, so it caches by `id`."""

    def __init__(self, functions: Functions, outer: Callable[[str], Any], budget: Budget) -> None:
        self.functions, self.outer, self.budget = functions, outer, budget
        self.hoisted: dict[object, tuple[list[Any], Any]] = {}
        self._indexes: dict[tuple[int, str | None], tuple[list[Any], _Index | None]] = {}

    def as_text(self, value: Any) -> str:
        if isinstance(value, str):
            self.budget.spend(len(value) / CHARACTERS_PER_UNIT)
            return value
        self.budget.spend(8 + 2 * self.budget.weigh(value))
        return as_text(value)

    def contains(self, group: Any, item: Any) -> bool:
        budget = self.budget
        if isinstance(group, str) and isinstance(item, str):
            budget.spend_on_search(item, len(group))
        elif isinstance(group, list):
            if (candidates := self.candidates(group, None, item)) is not None:
                return item in candidates
            budget.spend(budget.weigh(group) / 4)
        return item in group

    def call(self, name: str, arguments: list[Any]) -> Any:
        if (function := self.functions.get(name)) is None:
            raise ValueError(f"there is no function `{name}`")
        if not isinstance(function, Builtin):
            function = Builtin(function, per_weight=1)
        cost: float = 10 + function.per_call
        for argument in arguments:
            if function.per_item and isinstance(argument, _SIZED):
                cost += function.per_item * len(argument)
            if function.per_weight:
                cost += function.per_weight * self.budget.weigh(argument)
        self.budget.spend(cost)
        try:
            return self.built(function.function(*arguments))
        except FAILURES as error:
            if isinstance(error, function.missing_on):
                raise MissingValueError(error) from None
            raise classified(error, *arguments) from None

    def built(self, value: Any) -> Any:
        """Charge for a newly built value, but not for the old ones that it holds, and return it."""
        if isinstance(value, str):
            self.budget.spend(len(value) / CHARACTERS_PER_UNIT)
        elif isinstance(value, (list, dict)):
            self.budget.spend(len(value) / 2)
        elif isinstance(value, (int, float)) and not abs(value) < MAX_NUMBER:
            raise OverflowError("the number is too large")
        return value

    def candidates(self, items: list[Any], field: str | None, wanted: Any) -> list[Any] | None:
        """Return the items that may equal `wanted`, or whose `field` may, by a hash index.

        Return None if the list has no index, in which case the caller must search all of it.
        """
        if len(items) < _MIN_INDEXED_ITEMS:
            return None
        if (key := (id(items), field)) not in self._indexes:
            # Most lists are searched only once, so only the second search builds an index.
            self._indexes[key] = items, None
            return None
        if (index := self._indexes[key][1]) is None:
            index = self._index(items, field)
            self._indexes[key] = items, index
        if not index:
            return None
        return index.get(self._fingerprint(wanted), [])

    def _index(self, items: list[Any], field: str | None) -> _Index:
        self.budget.spend(len(items))
        index: _Index = defaultdict(list)
        if field is None or all(isinstance(item, dict) for item in items):
            for item in items:
                index[self._fingerprint(item if field is None else item.get(field))].append(item)
        return index

    def _fingerprint(self, value: Any) -> int:
        per_weight = 1 / 32 if isinstance(value, Record) else 2  # A record caches its hash.
        self.budget.spend(5 + per_weight * self.budget.weigh(value))
        return fingerprint_of(value)


def classified(error: Exception, *operands: Any) -> Exception:
    """Return the error as a `MissingValueError` if an operand is null, and else as it is."""
    return MissingValueError(error) if any(operand is None for operand in operands) else error
