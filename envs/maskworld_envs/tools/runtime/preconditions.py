"""Describes a precondition in a model's prompt: `3 must be below 5, and is below`.

A small model learns neither comparison nor subtraction, so code does those. The model is left to
decide whether each condition holds, and to find the first that does not.
"""

import ast
from collections.abc import Iterator
from typing import Any

from maskworld_envs.core.text import Name, Text
from maskworld_envs.tools.expressions.evaluator import Evaluator, ExpressionError, source_of
from maskworld_envs.tools.state import as_json

_MAX_SHOWN_CHARACTERS = 600
_RELATIONS = {
    ast.Eq: " must equal ",
    ast.NotEq: " must differ from ",
    ast.Lt: " must be below ",
    ast.LtE: " must not be above ",
    ast.Gt: " must be above ",
    ast.GtE: " must not be below ",
    ast.In: " must be in ",
    ast.NotIn: " must not be in ",
}


def shown(value: Any) -> Name:
    """Return a value as JSON for the prompt, cut short if it is long."""
    text = as_json(value)
    return Name(text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}…")


def describe(condition: ast.expr, evaluator: Evaluator) -> Iterator[Text]:
    """Yield a description of each part of `condition` that must hold."""
    try:
        match condition:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    yield from describe(part, evaluator)
            case ast.Compare(first, [relation], [second]):
                left, right = evaluator.of(first), evaluator.of(second)
                if isinstance(left, str) and isinstance(right, str):
                    evaluator.budget.spend_on_search(left, len(right))
                finding = _finding(left, right, isinstance(relation, ast.In | ast.NotIn))
                yield shown(left), _RELATIONS[type(relation)], shown(right), finding
            case ast.UnaryOp(ast.Not(), operand):
                yield Name(source_of(operand)), " must be false", _truth(operand, evaluator)
            case _:
                yield Name(source_of(condition)), " must be true", _truth(condition, evaluator)
    except (ExpressionError, TypeError):
        yield Name(source_of(condition)), " cannot be worked out"


def _truth(condition: ast.expr, evaluator: Evaluator) -> str:
    return ", and is true" if evaluator.of(condition, whole=False) else ", and is false"


def _finding(left: Any, right: Any, membership: bool) -> str:
    if membership:
        return ", and is in it" if left in right else ", and is not in it"
    if left == right:
        return ", and is equal"
    try:
        return ", and is below" if left < right else ", and is above"
    except TypeError:
        return ", and differs"
