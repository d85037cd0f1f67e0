"""Induces a reply that is an aggregate: a count, a sum or a mean, overall or for each group.

Such a reply shows no record, so the filters are found by trying the likeliest combinations.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Any

from maskworld_envs.tools.entity import Entity
from maskworld_envs.tools.expressions.source import field_source
from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.spec.filters import Filter, fields_of, filters_for
from maskworld_server.learning.spec.program import Program
from maskworld_server.learning.spec.searches import filter_clause, is_given
from maskworld_server.learning.spec.terms import BoundCall

_MAX_EXAMPLES = 16
_MAX_FILTERS = 3
_MAX_COMBINATIONS = 27
_MIN_RIGHT = 0.75
_MIN_DISTINCT = 3


def induce_aggregate(
    program: Program, examples: Sequence[BoundCall], targets: Sequence[Any]
) -> str | None:
    """Return an expression such as `len(found)` that gives the targets, or None.

    On success, the search that binds `found` is added to the program's definitions.
    """
    are_numbers = (
        all(map(_is_numeric, targets)) and len(set(map(as_text, targets))) >= _MIN_DISTINCT
    )
    if not are_numbers or program.is_write or "found" in program.definitions:
        return None
    examples, targets = examples[:_MAX_EXAMPLES], targets[:_MAX_EXAMPLES]
    for entity in program.catalog.entities.values():
        rows = list(examples[0].tables[entity.collection].values())
        for chosen in islice(_combinations(program, examples, rows), _MAX_COMBINATIONS):
            groups = [_matches(example, entity, chosen) for example in examples]
            for source, measure in _measures(rows, targets):
                right = sum(map(_agree, map(measure, groups), targets))
                if right >= _MIN_RIGHT * len(targets):
                    clauses = [filter_clause(program, name, f) for name, f in chosen.items()]
                    where = {"where": " and ".join(clauses)} if clauses else {}
                    program.definitions["found"] = {
                        "find": entity.collection,
                        **where,
                        "as": "found",
                    }
                    return source
    return None


def _is_numeric(value: Any) -> bool:
    """Return whether the value is a number, or a mapping whose values are all numbers."""
    numbers = value.values() if isinstance(value, dict) else [value]
    return all(type(number) in (int, float) for number in numbers)


def _agree(value: Any, target: Any) -> bool:
    if isinstance(value, dict) or isinstance(target, dict):
        return bool(value == target)
    return value is not None and math.isclose(value, target)


def _combinations(
    program: Program, examples: Sequence[BoundCall], rows: list[Record]
) -> Iterator[dict[str, Filter]]:
    """Yield each way to give every argument one of its cheapest filters that a record passes."""
    options = {}
    for argument, schema in program.tool.properties.items():
        values = [v for example in examples if is_given(v := example.call.args.get(argument))]
        about = str(schema.get("description", ""))
        filters = filters_for(argument, values[0], fields_of(rows), about) if values else []
        passed = (f for f in filters if any(f.test(row, values[0]) for row in rows))
        if likeliest := list(islice(passed, _MAX_FILTERS)):
            options[argument] = likeliest
    return (dict(zip(options, filters, strict=True)) for filters in product(*options.values()))


def _matches(example: BoundCall, entity: Entity, chosen: dict[str, Filter]) -> list[Record]:
    args = example.call.args
    tests = [(found.test, args[name]) for name, found in chosen.items() if is_given(args.get(name))]
    rows = example.tables[entity.collection].values()
    return [row for row in rows if all(test(row, value) for test, value in tests)]


def _measures(
    rows: list[Record], targets: Sequence[Any]
) -> Iterator[tuple[str, Callable[[list[Record]], Any]]]:
    """Yield each candidate aggregate, both as source and as a function of the found records."""
    columns = {path[0]: value for path, value in fields_of(rows).items() if len(path) == 1}
    if isinstance(targets[0], dict):
        yield from (_count_by(name) for name, value in columns.items() if isinstance(value, str))
        return
    yield "len(found)", len
    for name in (name for name, value in columns.items() if type(value) in (int, float)):
        yield from _sum_and_mean(name)


def _count_by(name: str) -> tuple[str, Callable[[list[Record]], Any]]:
    column = f"[{field_source('y', name)} for y in found]"
    source = f"{{x: count({column}, x) for x in sorted({column})}}"
    return source, lambda found: dict(Counter(as_text(row.get(name)) for row in found))


def _sum_and_mean(name: str) -> Iterator[tuple[str, Callable[[list[Record]], Any]]]:
    def total(found: list[Record]) -> float:
        return sum(row[name] for row in found if type(row.get(name)) in (int, float))

    source = f"sum({field_source('y', name)} or 0 for y in found)"
    yield source, total
    yield f"{source} / max(1, len(found))", lambda found: total(found) / max(1, len(found))
