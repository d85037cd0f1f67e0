"""Compiles an expression's syntax tree into nested closures, which charge their work to a budget.

Three optimisations keep the usual expressions linear in the state. A part that does not depend on
its loop is worked out once (loop-invariant hoisting), `in` uses a hash index of a long list, and so
does an inner loop that looks for an equal field (a hash join).
"""

import ast
from typing import Any

from maskworld_envs.tools.expressions import closures
from maskworld_envs.tools.expressions.closures import Clause, Code, Names
from maskworld_envs.tools.expressions.scope import MissingValueError, Scope

_STEP_VARIABLES = frozenset({"it", "item", "index"})
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.DictComp)
_WORTH_HOISTING = (*_COMPREHENSIONS, ast.Call, ast.BinOp, ast.List, ast.Tuple, ast.JoinedStr)


def compiled(tree: ast.expr, *, is_check: bool = False) -> tuple[Code, int]:
    """Return the closure, and the cost of one run apart from its loops and its values' sizes.

    A check treats a missing value as SQL does: `and` and `or` follow three-valued logic, and an
    item whose condition is unknown is left out by `if` and does not count for `any`.
    """
    compiler = _Compiler(is_check)
    return compiler.compile(tree, _STEP_VARIABLES), compiler.nodes


class _Compiler:
    def __init__(self, is_check: bool) -> None:
        self.nodes = 0
        self._is_check = is_check
        self._loaded: list[str] = []
        self._called: list[str] = []

    def compile(self, node: ast.expr, varying: frozenset[str]) -> Code:
        """Compile a node, and hoist it unless it reads `varying`, its loop's variables."""
        self.nodes += 1
        first_loaded, first_called = len(self._loaded), len(self._called)
        code = self._code(node, varying)
        loaded = set(self._loaded[first_loaded:])
        if isinstance(node, _WORTH_HOISTING) and loaded and not loaded & varying:
            return closures.hoisted(code, loaded, set(self._called[first_called:]))
        return code

    def _code(self, node: ast.expr, varying: frozenset[str]) -> Code:
        def child(inner: ast.expr | None) -> Code:
            return self.compile(inner or ast.Constant(None), varying)

        match node:
            case ast.Constant(value=constant):
                return lambda scope, names: constant
            case ast.Name(id=name):
                self._loaded.append(name)
                return closures.variable(name)
            case ast.Attribute(value=holder, attr=field):
                return closures.attribute(child(holder), field)
            case ast.Subscript(value=holder, slice=ast.Slice() as cut):
                ends = [child(end) for end in (cut.lower, cut.upper, cut.step)]
                return closures.sliced(child(holder), ends)
            case ast.Subscript(value=holder, slice=index):
                return closures.subscript(child(holder), child(index))
            case ast.Compare(left=first, ops=relations, comparators=others):
                return closures.comparison(child(first), relations, list(map(child, others)))
            case ast.BoolOp(op=connective, values=operands):
                connect = closures.three_valued if self._is_check else closures.connective
                return connect(list(map(child, operands)), isinstance(connective, ast.Or))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                negated = child(operand)
                return lambda scope, names: not negated(scope, names)
            case ast.UnaryOp(operand=operand):
                return closures.minus(child(operand))
            case ast.BinOp(left=first, op=operation, right=second):
                self.nodes += 4
                return closures.arithmetic(child(first), operation, child(second))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                condition, then, otherwise = child(test), child(body), child(orelse)
                return lambda s, n: then(s, n) if condition(s, n) else otherwise(s, n)
            case ast.Call(
                func=ast.Name(id="any"), args=[ast.ListComp() | ast.GeneratorExp() as items]
            ):
                self._called.append("any")
                return closures.call("any", [self._comprehension(items, varying, for_any=True)])
            case ast.Call(func=ast.Name(id=name), args=arguments):
                self._called.append(name)
                return closures.call(name, list(map(child, arguments)))
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                self.nodes += 2
                parts = list(map(child, elements))
                return lambda scope, names: [part(scope, names) for part in parts]
            case ast.Dict(keys=keys, values=values):
                self.nodes += 2 * len(keys)
                pairs = zip(keys, values, strict=True)
                return closures.mapping(
                    [(child(key) if key else None, child(v)) for key, v in pairs]
                )
            case ast.JoinedStr(values=values):
                self.nodes += 2 * len(values)
                pieces = list(map(child, values))
                return lambda s, n: "".join([s.as_text(piece(s, n)) for piece in pieces])
            case ast.FormattedValue(value=value):
                return child(value)
        assert isinstance(node, _COMPREHENSIONS)
        return self._comprehension(node, varying)

    def _comprehension(
        self,
        node: ast.ListComp | ast.GeneratorExp | ast.DictComp,
        varying: frozenset[str],
        *,
        for_any: bool = False,
    ) -> Code:
        first_node, clauses = self.nodes, []
        for clause in node.generators:
            items, target = self.compile(clause.iter, varying), _target(clause.target)
            tests = list(clause.ifs)
            if for_any and clause is node.generators[-1] and not isinstance(node, ast.DictComp):
                tests.append(node.elt)
            if tests and isinstance(target, str) and (join := _join_key(tests[0], target)):
                items = closures.joined(items, join[0], self.compile(join[1], varying))
            varying = frozenset([target] if isinstance(target, str) else target)
            conditions = [self._condition(condition, varying) for condition in clause.ifs]
            clauses.append(Clause(items, target, conditions))
        if isinstance(node, ast.DictComp):
            key, value = self.compile(node.key, varying), self.compile(node.value, varying)
            cost = 5 + self.nodes - first_node
            return lambda scope, names: {
                scope.as_text(key(scope, inner)): value(scope, inner)
                for inner in closures.loop(clauses, cost, scope, names)
            }
        element = (self._condition if for_any else self.compile)(node.elt, varying)
        cost = 2 + self.nodes - first_node
        return lambda s, n: [element(s, inner) for inner in closures.loop(clauses, cost, s, n)]

    def _condition(self, node: ast.expr, varying: frozenset[str]) -> Code:
        """Compile a comprehension's condition. In a check, an unknown value makes it false."""
        code = self.compile(node, varying)

        def false_if_unknown(scope: Scope, names: Names) -> Any:
            try:
                return code(scope, names)
            except MissingValueError:
                scope.budget.spend(16)
                return False

        return false_if_unknown if self._is_check else code


def _target(node: ast.expr) -> str | list[str]:
    if isinstance(node, ast.Name):
        return node.id
    parts = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
    names = [part.id for part in parts if isinstance(part, ast.Name)]
    if len(names) < len(parts):
        raise ValueError("`for` takes a name, or several with commas between them")
    return names


def _join_key(test: ast.expr, variable: str) -> tuple[str, ast.expr] | None:
    """Return the field and the other side of a leading `variable.field == other.field`."""
    match test:
        case ast.BoolOp(ast.And(), [first, *_]):
            return _join_key(first, variable)
        case ast.Compare(left, [ast.Eq()], [right]):
            for own, other in ((left, right), (right, left)):
                root = other
                while isinstance(root, ast.Attribute):
                    root = root.value
                match own, root:
                    case ast.Attribute(ast.Name(holder), field), ast.Name(name):
                        if holder == variable != name:
                            return field, other
    return None
