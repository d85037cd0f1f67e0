"""Charges a budget for work that libraries do: validating values, and inventing them."""

import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from maskworld_envs.tools.expressions.budget import UNITS_PER_SECOND, Budget
from maskworld_envs.tools.state import fingerprint_of

_Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError] | None]

_MAX_ERRORS = 50
_MIN_CHARGED_SECONDS = 0.00002
_SUBSCHEMA_COST = 16
_DRAW_COST = 30
_FAKER_COST = 300
_FAKER_SEED_BITS = 64
_STANDARD: dict[str, _Keyword] = dict(Draft202012Validator.VALIDATORS)
_FOR_EACH_MEMBER = {"items", "additionalProperties", "patternProperties", "propertyNames"}

_budget: ContextVar[Budget] = ContextVar("budget")


class MeteredRandom(random.Random):
    """A `random.Random` that charges a budget for the value that each draw goes into."""

    def __init__(self, seed: str, budget: Budget) -> None:
        super().__init__(seed)
        self._budget = budget

    def getrandbits(self, bits: int, /) -> int:
        self._budget.spend(_FAKER_COST if bits == _FAKER_SEED_BITS else _DRAW_COST)
        return super().getrandbits(bits)

    def random(self) -> float:
        self._budget.spend(_FAKER_COST)  # It may seed the writer of a pattern.
        return super().random()


@contextmanager
def charging(budget: Budget) -> Iterator[None]:
    """Charge the validation in this block to `budget`, which `jsonschema` cannot pass along."""
    token = _budget.set(budget)
    try:
        yield
    finally:
        _budget.reset(token)


def metered(changed: Mapping[str, _Keyword]) -> dict[str, _Keyword]:
    """Return `jsonschema`'s keywords, with the `changed` ones, wrapped to charge under `charging`.

    `pattern` must raise `TimeoutError` where it would backtrack for long.
    """
    plain = {**_STANDARD, **changed}
    bounded = plain | {"pattern": _timed(plain["pattern"]), "uniqueItems": _unique_items}
    return {name: _charged(name, bounded[name], plain[name]) for name in plain}


def _charged(name: str, keyword: _Keyword, uncharged: _Keyword) -> _Keyword:
    def check(validator: Any, rule: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
        if (budget := _budget.get(None)) is None:
            yield from uncharged(validator, rule, instance, schema) or ()
            return
        if name == "$ref":
            budget.spend(4 * _SUBSCHEMA_COST)
        elif name in _FOR_EACH_MEMBER and isinstance(instance, list | dict):
            budget.spend(_SUBSCHEMA_COST * len(instance))
        elif name == "properties" and isinstance(instance, dict):
            budget.spend(len(rule) + _SUBSCHEMA_COST * min(len(rule), len(instance)))
        elif name in ("anyOf", "oneOf", "allOf", "prefixItems"):
            budget.spend(_SUBSCHEMA_COST * len(rule))
        elif isinstance(rule, list):
            budget.spend(2 * len(rule))
        budget.spend(10)
        errors = keyword(validator, rule, instance, schema) or ()
        for error in itertools.islice(errors, _MAX_ERRORS):
            is_new = not error.relative_schema_path
            budget.spend(60 + len(error.message) / 4 if is_new else 8)
            yield error

    return check


def _timed(keyword: _Keyword) -> _Keyword:
    """Wrap `pattern` to charge a slow match by CPU time, since backtracking cannot be counted."""

    def check(*arguments: Any) -> list[ValidationError]:
        budget = _budget.get()
        # The match's timeout also counts other threads' time, so retry until the budget runs out.
        while True:
            budget.spend(40)
            start = time.thread_time()
            try:
                return list(keyword(*arguments) or ())
            except TimeoutError:
                pass
            finally:
                if (seconds := time.thread_time() - start) > _MIN_CHARGED_SECONDS:
                    budget.spend(seconds * UNITS_PER_SECOND)

    return check


def _unique_items(validator: Any, wanted: bool, instance: Any, _: Any) -> Iterator[ValidationError]:
    """Check `uniqueItems` by hashing, where `jsonschema` would compare every two objects."""
    if not (wanted and isinstance(instance, list)):
        return
    budget, seen = _budget.get(), defaultdict[int, list[Any]](list)
    for item in instance:
        alike = seen[fingerprint_of(item)]
        alike.append(item)
        budget.spend(4 * len(alike) ** 2 * budget.weigh(item))
        if len(alike) > 1 and list(_STANDARD["uniqueItems"](validator, True, alike, {}) or ()):
            yield ValidationError(f"{instance!r} has non-unique elements")
            return
