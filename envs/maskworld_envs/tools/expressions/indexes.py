"""Narrows a `where` to a few records by a hash index, so that a search need not scan its table.

Episodes share a table until one of them writes to it. So an index is kept by the table's identity,
and serves every call on that table.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.evaluator import Evaluator, ExpressionError, free_names, parse
from maskworld_envs.tools.state import Record, fingerprint_of

_MIN_INDEXED_RECORDS = 64
_MAX_INDEXES = 64


class _Equality(NamedTuple):
    """A clause `it.field == wanted`, or `waiver or it.field == wanted`."""

    field: str
    wanted: ast.expr
    waiver: ast.expr | None


@dataclass(frozen=True)
class _Table:
    """This lets a cache find a table by its `id`, and keeps that id from being reused."""

    identity: int
    records: Mapping[str, Record] = field(compare=False)


def candidates(
    table: Mapping[str, Record], where: str, evaluator: Evaluator
) -> list[Record] | None:
    """Return the records that `where` may accept, in order, or None if all must be tested.

    The table must never change again.
    """
    for clause in _equalities(where) if len(table) >= _MIN_INDEXED_RECORDS else ():
        try:
            if clause.waiver is None or not evaluator.of(clause.waiver, whole=False):
                wanted = fingerprint_of(evaluator.of(clause.wanted))
                return _index(_Table(id(table), table), clause.field).get(wanted, [])
        except TooMuchWorkError:
            raise
        except ExpressionError:
            return None  # The scan reports this, if it gets that far.
    return None


@lru_cache(_MAX_INDEXES)
def _index(table: _Table, name: str) -> dict[int, list[Record]]:
    index = defaultdict(list)
    for record in table.records.values():
        value = record.get(name)  # Each write makes a new table, so the usual case must be quick.
        index[hash(value) if type(value) is str else fingerprint_of(value)].append(record)
    return index


@lru_cache(1024)
def _equalities(where: str) -> list[_Equality]:
    return list(_required_equalities(parse(where), None))


def _required_equalities(test: ast.expr, waiver: ast.expr | None) -> Iterator[_Equality]:
    match test:
        case ast.BoolOp(ast.And(), clauses):
            for clause in clauses:
                yield from _required_equalities(clause, waiver)
        case ast.BoolOp(ast.Or(), [first, second]) if waiver is None and _is_fixed(first):
            yield from _required_equalities(second, first)
        case ast.Compare(ast.Attribute(ast.Name("it"), name), [ast.Eq()], [wanted]):
            if _is_fixed(wanted):
                yield _Equality(name, wanted, waiver)


def _is_fixed(tree: ast.expr) -> bool:
    """Return whether an expression is the same for every record. A function may draw at random."""
    values, functions = free_names(tree)
    return "it" not in values and not functions
