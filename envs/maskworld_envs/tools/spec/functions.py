"""The functions that expressions may call."""

import datetime
import random
import re
from operator import itemgetter
from typing import Any

from maskworld_envs.tools.expressions.evaluator import ExpressionError, Functions, value_of_literals
from maskworld_envs.tools.expressions.scope import Builtin
from maskworld_envs.tools.schemas.invention import invent, invent_arguments
from maskworld_envs.tools.schemas.normalising import Schema
from maskworld_envs.tools.schemas.realistic import realistic
from maskworld_envs.tools.schemas.unfolding import SpecSchemas
from maskworld_envs.tools.spec import matching
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import as_text

_MAX_LENGTH = 100_000


def _range(*ends: int) -> list[int]:
    if len(numbers := range(*ends)) > _MAX_LENGTH:
        raise ValueError(f"a range holds at most {_MAX_LENGTH} numbers")
    return list(numbers)


def _join(items: list[Any], separator: str = ", ") -> str:
    if len(items) * len(separator) > _MAX_LENGTH:
        raise ValueError("the text would be too long")
    return separator.join(map(as_text, items))


def _only(record: dict[str, Any], *fields: str) -> dict[str, Any]:
    return {field: record[field] for field in fields}


def _without(record: dict[str, Any], *fields: str) -> dict[str, Any]:
    return {field: value for field, value in record.items() if field not in fields}


def _lookup(items: list[Any], field: str, value: Any, *more: Any) -> Any:
    """Return the first item whose `field` is `value`. More fields and values may follow."""
    others = list(zip(more[::2], more[1::2], strict=True))
    found = (item for item in items if item.get(field) == value)
    return next((item for item in found if all(item.get(f) == v for f, v in others)), None)


def _unique(items: list[Any]) -> list[Any]:
    return list({as_text(item): item for item in items}.values())


def _replace(text: str, old: str | None, new: str) -> str:
    return _join(text.split(old), new)


def _sorted(items: list[Any], field: str | None = None) -> list[Any]:
    """Sort the items, by `field` if given. The sort is stable, and `-field` sorts downwards."""
    if field is None:
        return sorted(items)
    return sorted(items, key=itemgetter(field.lstrip("-")), reverse=field.startswith("-"))


def _add_days(date: str, days: int) -> str:
    return (datetime.date.fromisoformat(date) + datetime.timedelta(days)).isoformat()


def _calculate(arithmetic: str) -> Any:
    """Return the value of a sum such as `(3 + 4.5) * 2`, or null if the text is not one."""
    try:
        is_sum = re.fullmatch(r"[\d\s.+\-*/()]+", arithmetic)
        value = value_of_literals(arithmetic) if is_sum else None
    except ExpressionError:
        return None
    return value if isinstance(value, int | float) else None


PURE: Functions = {
    "abs": Builtin(abs),
    "add_days": Builtin(_add_days, per_call=10, per_weight=1, missing_on=ValueError),
    "all": Builtin(all, per_item=0.25),
    "any": Builtin(any, per_item=0.25),
    "at_most": Builtin(matching.at_most, per_call=4, per_weight=1),
    "below": Builtin(matching.below, per_call=4, per_weight=1),
    "calculate": Builtin(_calculate, per_call=150, per_item=60),
    "coalesce": Builtin(lambda *values: next((v for v in values if v is not None), None)),
    "contains": Builtin(matching.contains, per_item=0.125),
    "count": Builtin(lambda items, item: items.count(item), per_item=0.25, per_weight=0.125),
    "ends_with": Builtin(str.endswith, per_weight=0.125),
    "first": Builtin(lambda items: items[0] if items else None),
    "float": Builtin(float, per_weight=2, missing_on=ValueError),
    "has_fields": Builtin(matching.has_fields, per_call=8, per_weight=1),
    "has_words": Builtin(matching.has_words, per_weight=1),
    "int": Builtin(int, per_weight=4, missing_on=ValueError),
    "is_email": Builtin(matching.is_email, per_weight=1),
    "join": Builtin(_join, per_item=10, per_weight=2),
    "keys": Builtin(lambda mapping: list(mapping.keys())),
    "len": Builtin(len),
    "lookup": Builtin(_lookup, per_item=0.5),
    "lower": Builtin(str.lower, per_weight=1),
    "max": Builtin(max, per_item=0.25, per_weight=0.25, missing_on=ValueError),
    "min": Builtin(min, per_item=0.25, per_weight=0.25, missing_on=ValueError),
    "money": Builtin(lambda amount: f"{amount:.2f}", per_call=4),
    "number": Builtin(matching.number, per_weight=2),
    "only": Builtin(_only, per_call=8, missing_on=KeyError),
    "range": Builtin(_range, per_call=4),
    "replace": Builtin(_replace, per_item=1),
    "round": Builtin(lambda number, places=None: round(number, places and max(-20, places))),
    "same_items": Builtin(matching.same_items, per_weight=4),
    "sorted": Builtin(_sorted, per_item=4, per_weight=1),
    "split": Builtin(str.split, per_item=0.5),
    "starts_with": Builtin(str.startswith, per_weight=0.125),
    "str": Builtin(as_text, per_call=8, per_weight=2),
    "sum": Builtin(lambda numbers: sum(numbers), per_weight=0.25),
    "timestamp": Builtin(matching.timestamp, per_call=4, per_weight=1),
    "trim": Builtin(str.strip, per_weight=1),
    "unique": Builtin(_unique, per_item=10, per_weight=2),
    "upper": Builtin(str.upper, per_weight=1),
    "values": Builtin(lambda mapping: list(mapping.values())),
    "without": Builtin(_without, per_call=8, per_item=0.5),
    "zip": Builtin(lambda *lists: list(map(list, zip(*lists, strict=False))), per_item=2),
}


def sampling_functions(spec: Spec, rng: random.Random, difficulty: float) -> Functions:
    """Return the seeded random functions, which only `data` and a task's `setup` may call."""

    def fake_arguments(tool: str) -> dict[str, Any]:
        schemas = SpecSchemas(spec.schemas)
        return invent_arguments(schemas.tree(schemas.parameters(spec.tools[tool].input)), rng)

    def fake_field(noun: str, field: str, schema: Schema | None = None) -> Any:
        return realistic(schema or {"type": "string"}, noun, field, rng)

    functions: Functions = {
        "chance": lambda share: rng.random() < share,
        "fake": lambda meaning, kind="string": invent({"type": kind}, meaning, rng),
        "fake_arguments": fake_arguments,
        "fake_field": fake_field,
        "pick": rng.choice,
        "randint": rng.randint,
        "sample": lambda items, count: rng.sample(items, min(count, len(items))),
        "scaled": lambda easy, hard: round(easy + (hard - easy) * difficulty),
    }
    return {name: Builtin(function, pure=False) for name, function in functions.items()}
