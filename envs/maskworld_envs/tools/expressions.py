"""The expression language of world specs: Python's syntax, over JSON values only.

Python's parser reads an expression, and this module walks the tree. Nothing is compiled or run,
a dot reads a field and never an attribute, and all work draws on a budget, so a spec or a task
from a stranger can neither reach the machine nor hang it.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from maskworld_envs.tools.state import Record, as_text

Functions = Mapping[str, Callable[..., Any]]

_BUDGET = 2_000_000
_LONGEST_SOURCE = 4000
_LARGEST_NUMBER = 1e100
_LITERALS = {"true": True, "false": False, "null": None}
_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
_ALLOWED = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Subscript, ast.Slice, ast.Call, ast.IfExp),
    *(ast.List, ast.Tuple, ast.Dict, ast.ListComp, ast.GeneratorExp, ast.DictComp),
    *(ast.BoolOp, ast.And, ast.Or, ast.UnaryOp, ast.Not, ast.USub, ast.BinOp, ast.Compare),
    *(ast.JoinedStr, ast.FormattedValue, ast.comprehension, ast.Load, ast.Store),
    *_ARITHMETIC,
    *COMPARISONS,
)


class ExpressionError(Exception):
    """An expression is malformed, or failed on the values that it met."""


@lru_cache(8192)
def parse(source: str) -> ast.expr:
    if len(source) > _LONGEST_SOURCE:
        raise ExpressionError(f"an expression has at most {_LONGEST_SOURCE} characters")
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
    """The values and the functions that an expression needs."""
    nodes = list(ast.walk(tree))
    called = [n.func for n in nodes if isinstance(n, ast.Call) and isinstance(n.func, ast.Name)]
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return {name.id for name in names} - bound - set(_LITERALS), {name.id for name in called}


class Evaluator:
    """Evaluates expressions over `names`, then `outer`. One budget covers all that it does."""

    def __init__(self, functions: Functions, outer: Callable[[str], Any]) -> None:
        self.names: dict[str, Any] = {}
        self._functions, self._outer = functions, outer
        self._budget = _BUDGET

    def value(self, source: Any) -> Any:
        """A string is an expression; lists and mappings hold more; the rest stands for itself."""
        match source:
            case str():
                return self.of(parse(source))
            case dict():
                return {key: self.value(item) for key, item in source.items()}
            case list():
                return [self.value(item) for item in source]
        return source

    def text(self, template: str) -> str:
        """`template`, with each `{expression}` replaced by its value."""
        return _FIELD.sub(
            lambda hit: as_text(self.value(hit[1])) if hit[1] else hit[0][0], template
        )

    def of(self, tree: ast.expr) -> Any:
        try:
            return self._eval(tree, self.names)
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as error:
            raise ExpressionError(f"`{ast.unparse(tree)}` failed: {error}") from None
        except RecursionError:
            raise ExpressionError("an expression is nested too deeply") from None

    def _eval(self, node: ast.expr, names: dict[str, Any]) -> Any:
        self._spend(1)
        match node:
            case ast.Name(id=name):
                if name in names:
                    return names[name]
                return _LITERALS[name] if name in _LITERALS else self._weighed(self._outer(name))
            case ast.Attribute(value=holder, attr=field):
                return _field(self._eval(holder, names), field)
            case ast.Constant(value=constant):
                return constant
            case ast.Compare(left=first, ops=relations, comparators=others):
                left = self._eval(first, names)
                for relation, other in zip(relations, others, strict=True):
                    right = self._weighed(self._eval(other, names))
                    if not COMPARISONS[type(relation)](left, right):
                        return False
                    left = right
                return True
            case ast.BoolOp(op=connective, values=operands):
                for operand in operands:
                    if bool(result := self._eval(operand, names)) == isinstance(connective, ast.Or):
                        break
                return result
            case ast.Call(func=ast.Name(id=name), args=arguments):
                if name not in self._functions:
                    raise ValueError(f"there is no function `{name}`")
                values = [self._weighed(self._eval(argument, names)) for argument in arguments]
                return self._weighed(self._functions[name](*values))
            case ast.IfExp(test=test, body=then, orelse=otherwise):
                return self._eval(then if self._eval(test, names) else otherwise, names)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self._eval(operand, names)
            case ast.UnaryOp(operand=operand):
                return -self._eval(operand, names)
            case ast.BinOp(left=first, op=operation, right=second):
                left, right = self._eval(first, names), self._eval(second, names)
                if not isinstance(operation, ast.Add) and not _are_numbers(left, right):
                    raise TypeError("that takes two numbers")
                return self._weighed(_ARITHMETIC[type(operation)](left, right))
            case ast.Subscript(value=holder, slice=ast.Slice() as cut):
                ends = (end and self._eval(end, names) for end in (cut.lower, cut.upper, cut.step))
                return self._weighed(self._eval(holder, names)[slice(*ends)])
            case ast.Subscript(value=holder, slice=index):
                return _field(self._eval(holder, names), self._eval(index, names))
        return self._weighed(self._build(node, names))

    def _build(self, node: ast.expr, names: dict[str, Any]) -> Any:
        match node:
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._eval(item, names) for item in items]
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item):
                return [self._eval(item, inner) for inner in self._loop(node.generators, names)]
            case ast.DictComp(key=key, value=item):
                loop = self._loop(node.generators, names)
                return {as_text(self._eval(key, inner)): self._eval(item, inner) for inner in loop}
            case ast.Dict(keys=keys, values=items):
                merged: dict[str, Any] = {}
                for label, item in zip(keys, items, strict=True):
                    value = self._eval(item, names)
                    merged |= {as_text(self._eval(label, names)): value} if label else value
                return merged
            case ast.JoinedStr(values=pieces):
                return "".join(as_text(self._weighed(self._eval(piece, names))) for piece in pieces)
        assert isinstance(node, ast.FormattedValue)
        return self._eval(node.value, names)

    def _loop(
        self, loops: list[ast.comprehension], names: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        if not loops:
            yield names
            return
        loop, inner = loops[0], dict(names)
        for item in self._eval(loop.iter, names):
            self._spend(1)
            if isinstance(loop.target, ast.Name):
                inner[loop.target.id] = item
            else:
                inner |= zip((name.id for name in loop.target.elts), item, strict=True)  # type: ignore[attr-defined]
            if all(self._eval(condition, inner) for condition in loop.ifs):
                yield from self._loop(loops[1:], inner)

    def _weighed(self, value: Any) -> Any:
        """Charges for a value's whole size, or `[x, x]` could double it for free at each turn."""
        pending = [value]
        while pending:
            match item := pending.pop():
                case Record():
                    self._spend(item.size // 256)
                case str():
                    self._spend(len(item) // 8)
                case list() | dict():
                    self._spend(len(item))
                    pending += item.values() if isinstance(item, dict) else item
                case int() | float() if not abs(item) < _LARGEST_NUMBER:
                    raise OverflowError("the number is too large")
        return value

    def _spend(self, cost: int) -> None:
        self._budget -= cost
        if self._budget < 0:
            raise ExpressionError("the expressions do too much work")


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _field(holder: Any, key: Any) -> Any:
    """A missing field is null, and so is any field of null."""
    if isinstance(holder, dict):
        return holder.get(as_text(key))
    return None if holder is None else holder[key]
