"""The expression language of world specs: Python's syntax, over JSON values only.

Python's parser reads an expression, and `compiler` turns the tree into closures. Python runs none
of it, a dot reads a field and never an attribute, and all work draws on a budget, so a spec or a
task from a stranger can neither reach the machine nor hang it.
"""

import ast
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.closures import ARITHMETIC, LITERALS, ORDERINGS
from maskworld_envs.tools.expressions.compiler import compiled
from maskworld_envs.tools.expressions.errors import ExpressionError as ExpressionError
from maskworld_envs.tools.expressions.scope import FAILURES, MissingValueError, Scope
from maskworld_envs.tools.expressions.scope import Functions as Functions

MAX_SOURCE_LENGTH = 4000
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_ALLOWED = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.IfExp),
    *(ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.DictComp),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.BinOp, ast.Compare),
    *(ast.JoinedStr, ast.FormattedValue, ast.comprehension, ast.Load, ast.Store),
    *(ast.In, ast.NotIn),
    *ARITHMETIC,
    *ORDERINGS,
)

_compiled = lru_cache(8192)(compiled)
source_of = lru_cache(8192)(ast.unparse)


@lru_cache(8192)
def parse(source: str) -> ast.expr:
    """Parse an expression. Raises `ExpressionError` if it uses syntax that specs lack."""
    if len(source) > MAX_SOURCE_LENGTH:
        raise ExpressionError(f"an expression has at most {MAX_SOURCE_LENGTH} characters")
    try:
        tree = ast.parse(f"({source}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError(
            f"`{source}` is no expression; to mean text, put it in quotes"
        ) from None
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(attr=name)):
                raise ExpressionError(f"there are no methods: write {name}(x), not x.{name}()")
            case ast.Call(func=function) if not isinstance(function, ast.Name):
                raise ExpressionError("only a function's name can be called")
            case ast.Constant(value=value) if not isinstance(value, str | int | float | None):
                raise ExpressionError(f"{value!r} is no JSON value")
            case ast.FormattedValue(format_spec=ast.AST()):
                raise ExpressionError("a field takes no format; use round() or money()")
            case _ if not isinstance(node, _ALLOWED):
                raise ExpressionError(f"`{source}` uses {type(node).__name__}, which specs lack")
    return tree


def template_fields(template: str) -> list[str]:
    return [hit[1] for hit in _FIELD.finditer(template) if hit[1]]


def free_names(tree: ast.AST) -> tuple[set[str], set[str]]:
    """Return the names of the values, and of the functions, that an expression needs."""
    nodes = list(ast.walk(tree))
    called = [n.func for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)]
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {name.id for name in names} - bound - set(LITERALS), {name.id for name in called}


def value_of_literals(source: str) -> Any:
    """Evaluate an expression that names nothing. A policy wrote it, so it is never cached."""
    try:
        code, _ = compiled(parse.__wrapped__(source))
        return code(Scope({}, lambda name: None, Budget.for_call()), {})
    except (*FAILURES, RecursionError) as error:
        raise ExpressionError(str(error)) from None


class Evaluator:
    """Evaluates expressions under one budget. A name is looked up in `names`, then by `outer`."""

    def __init__(
        self, functions: Functions, outer: Callable[[str], Any], budget: Budget | None = None
    ) -> None:
        self.names: dict[str, Any] = {}
        self.budget = budget or Budget.for_call()
        self._scope = Scope(functions, outer, self.budget)

    def outer_changed(self) -> None:
        """Drop the cached values.

        Call this whenever `outer` would give another value for a name.
        """
        self._scope.hoisted.clear()

    def value(self, source: Any, *, whole: bool = True) -> Any:
        """Evaluate a spec's value: a string as an expression, and a list or mapping item by item.

        The result's whole size is charged, since the caller may print or store it. Pass
        `whole=False` where the caller only names it, tests it or goes through its top level.
        """
        if isinstance(source, str):
            return self.of(parse(source), whole=whole)
        self.budget.spend(4)
        match source:
            case dict():
                return {key: self.value(item, whole=whole) for key, item in source.items()}
            case list():
                return [self.value(item, whole=whole) for item in source]
        return source

    def text(self, template: str) -> str:
        """Return `template` with each `{expression}` replaced by its value."""
        self.budget.spend(8 + len(template) / 4)
        return _FIELD.sub(
            lambda hit: self._scope.as_text(self.value(hit[1])) if hit[1] else hit[0][0], template
        )

    def of(self, tree: ast.expr, *, whole: bool = True) -> Any:
        """Evaluate an expression that is already parsed."""
        return self._run(tree, whole=whole, is_check=False)

    def holds(self, check: str) -> bool:
        """Whether a check is true.

        It is not if it rests on a missing value, such as a deleted record.
        """
        return bool(self._run(parse(check), whole=False, is_check=True))

    def _run(self, tree: ast.expr, *, whole: bool, is_check: bool) -> Any:
        try:
            code, cost = _compiled(tree, is_check=is_check)
            self.budget.spend(8 + cost)
            value = code(self._scope, self.names)
            if whole:
                self.budget.spend(self.budget.weigh(value))
            return value
        except FAILURES as error:
            self.budget.spend(40)
            if is_check and isinstance(error, MissingValueError):
                return False
            raise ExpressionError(f"`{source_of(tree)}` failed: {error}") from None
        except RecursionError:
            self.budget.spend(4000)
            raise ExpressionError("an expression is nested too deeply") from None
