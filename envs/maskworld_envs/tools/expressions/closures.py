"""One closure for each kind of expression node. `compiler` assembles them."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from maskworld_envs.tools.expressions.scope import (
    MAX_NUMBER,
    Builtin,
    MissingValueError,
    Scope,
    classified,
)

Names = dict[str, Any]
Code = Callable[[Scope, Names], Any]

LITERALS = {"true": True, "false": False, "null": None}
ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
ORDERINGS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

_UNBOUND = object()


@dataclass(frozen=True)
class Clause:
    """One `for` of a comprehension, with its `if`s."""

    items: Code
    target: str | list[str]
    conditions: list[Code]


def joined(items: Code, field: str, wanted: Code) -> Code:
    """Narrow a loop's items by a hash index to those whose `field` may equal `wanted`."""

    def run(scope: Scope, names: Names) -> Any:
        found = items(scope, names)
        if not isinstance(found, list) or not found:
            return found
        candidates = scope.candidates(found, field, wanted(scope, names))
        return found if candidates is None else candidates

    return run


def loop(clauses: list[Clause], cost: int, scope: Scope, names: Names) -> Iterator[Names]:
    """Yield the variables of each round of a comprehension, and charge `cost` for each item."""
    clause, *rest = clauses
    spend, inner = scope.budget.spend, dict(names)
    spend(10 + len(names) / 8)
    if (items := clause.items(scope, inner)) is None:
        raise MissingValueError("null has no items")
    for item in items:
        spend(cost)
        if isinstance(clause.target, str):
            inner[clause.target] = item
        else:
            spend(4)
            inner.update(zip(clause.target, item, strict=True))
        for condition in clause.conditions:
            if not condition(scope, inner):
                break
        else:
            if rest:
                yield from loop(rest, cost, scope, inner)
            else:
                yield inner


def hoisted(code: Code, loaded: set[str], called: set[str]) -> Code:
    """Reuse the last value of `code` if it is pure and its variables have not changed."""

    def run(scope: Scope, names: Names) -> Any:
        scope.budget.spend(5 + len(loaded))
        inputs = [names.get(name, _UNBOUND) for name in loaded]
        last = scope.hoisted.get(code)
        if last and all(map(operator.is_, inputs, last[0])):
            return last[1]
        value = code(scope, names)
        functions = map(scope.functions.get, called)
        if all(isinstance(function, Builtin) and function.pure for function in functions):
            scope.hoisted[code] = inputs, value
        return value

    return run


def variable(name: str) -> Code:
    def run(scope: Scope, names: Names) -> Any:
        if name in names:
            return names[name]
        return LITERALS[name] if name in LITERALS else scope.outer(name)

    return run


def attribute(holder: Code, field: str) -> Code:
    """Read a field. A missing field is null, and so is any field of null."""

    def run(scope: Scope, names: Names) -> Any:
        if isinstance(value := holder(scope, names), dict):
            return value.get(field)
        return None if value is None else value[field]

    return run


def subscript(holder: Code, index: Code) -> Code:
    def run(scope: Scope, names: Names) -> Any:
        value, key = holder(scope, names), index(scope, names)
        if isinstance(value, dict):
            return value.get(scope.as_text(key))
        try:
            return None if value is None else value[key]
        except IndexError as error:
            raise MissingValueError(error) from None
        except TypeError as error:
            raise classified(error, key) from None

    return run


def sliced(holder: Code, ends: list[Code]) -> Code:
    def run(scope: Scope, names: Names) -> Any:
        if (value := holder(scope, names)) is None:
            raise MissingValueError("null has no items")
        return scope.built(value[slice(*[end(scope, names) for end in ends])])

    return run


def comparison(first: Code, relations: list[ast.cmpop], others: list[Code]) -> Code:
    links = [
        (ORDERINGS.get(type(relation)), isinstance(relation, ast.In), other)
        for relation, other in zip(relations, others, strict=True)
    ]

    def run(scope: Scope, names: Names) -> bool:
        left = first(scope, names)
        for ordering, wants_member, other in links:
            right = other(scope, names)
            try:
                if ordering is None:
                    holds = scope.contains(right, left) == wants_member
                else:
                    if isinstance(right, (list, dict)):
                        scope.budget.spend(scope.budget.weigh(right) / 4)
                    elif isinstance(right, str) and isinstance(left, str):
                        scope.budget.spend(1 + min(len(left), len(right)) / 256)
                    holds = ordering(left, right)
            except TypeError as error:
                raise classified(error, left, right) from None
            if not holds:
                return False
            left = right
        return True

    return run


def connective(operands: list[Code], deciding: bool) -> Code:
    """Evaluate `or` if `deciding` is true, and else `and`. It stops at the first such operand."""

    def run(scope: Scope, names: Names) -> Any:
        for operand in operands:
            if bool(result := operand(scope, names)) == deciding:
                break
        return result

    return run


def three_valued(operands: list[Code], deciding: bool) -> Code:
    """Evaluate `or` or `and` as SQL does: an unknown operand matters only if no other decides."""

    def run(scope: Scope, names: Names) -> Any:
        unknown = False
        for operand in operands:
            try:
                if bool(result := operand(scope, names)) == deciding:
                    return result
            except MissingValueError:
                scope.budget.spend(16)
                unknown = True
        if unknown:
            raise MissingValueError("a condition is unknown")
        return result

    return run


def minus(operand: Code) -> Code:
    def run(scope: Scope, names: Names) -> Any:
        if (value := operand(scope, names)) is None:
            raise MissingValueError("null is no number")
        return -value

    return run


def arithmetic(first: Code, operation: ast.operator, second: Code) -> Code:
    apply, is_sum = ARITHMETIC[type(operation)], isinstance(operation, ast.Add)

    def run(scope: Scope, names: Names) -> Any:
        left, right = first(scope, names), second(scope, names)
        try:
            if not is_sum:
                if not (isinstance(left, (int, float)) and isinstance(right, (int, float))):
                    raise TypeError("that takes two numbers")
                if not abs(left) < MAX_NUMBER:  # Dividing long integers is slow.
                    raise OverflowError("the number is too large")
            return scope.built(apply(left, right))
        except TypeError as error:
            raise classified(error, left, right) from None
        except ZeroDivisionError as error:
            if left == 0:  # This is the mean of an empty list, which is unknown.
                raise MissingValueError(error) from None
            raise

    return run


def call(name: str, arguments: list[Code]) -> Code:
    return lambda scope, names: scope.call(name, [argument(scope, names) for argument in arguments])


def mapping(entries: list[tuple[Code | None, Code]]) -> Code:
    def run(scope: Scope, names: Names) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for label, item in entries:
            value = item(scope, names)
            if label:
                merged[scope.as_text(label(scope, names))] = value
            elif value is None:
                raise MissingValueError("null has no fields")
            else:
                merged |= scope.built(value)
        return merged

    return run
