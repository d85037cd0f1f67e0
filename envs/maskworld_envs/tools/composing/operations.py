"""Finds which arguments of a tool reach which records' fields, by static data-flow analysis.

Its findings are only proposals. The composer runs each call, and keeps what works.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from maskworld_envs.tools.expressions.evaluator import parse, template_fields
from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.runtime.calls import Signature
from maskworld_envs.tools.schemas.normalising import Schema, plain
from maskworld_envs.tools.spec import models as steps

Effect = Literal["read", "create", "update", "delete", "login"]
Selectors = dict[str, tuple[str, ...]]
"""This maps each argument to the fields that it is compared with.

A query of all fields has none.
"""


@dataclass(frozen=True)
class Operation:
    """An operation is one thing that a tool can do. A tool that branches has several."""

    tool: str
    effect: Effect
    collection: str
    parameters: dict[str, Schema]
    required: frozenset[str]
    fixed: dict[str, Any]
    """These arguments select this branch, such as `{"method": "create"}`."""
    selectors: Selectors
    assignments: dict[str, str]
    """This maps each argument that is stored unchanged to the field that it goes to."""
    references: list[tuple[str, Selectors]]
    """These are the other records that the arguments name, each with its collection."""
    lists: bool
    """This says whether the operation reads many records."""
    realm: str | None
    token_argument: str | None

    def reads(self, collection: str) -> bool:
        return self.effect == "read" and self.collection == collection


def noun_of(spec: steps.Spec, collection: str) -> str:
    return spec.collections[collection].noun or singular(collection).replace("_", " ")


def operations_of(spec: steps.Spec, signatures: Mapping[str, Signature]) -> list[Operation]:
    found: list[Operation] = []
    for name, tool in spec.tools.items():
        branches = dict.fromkeys(case for step in tool.steps for case in _cases(step))
        for fixed in [dict([branch]) for branch in branches] or [{}]:
            flow = _DataFlow(spec, signatures[name], fixed)
            for step in tool.steps:
                if not (cases := _cases(step)) or any(case in fixed.items() for case in cases):
                    flow.visit(step)
            found += flow.operations()
    return found


@dataclass
class _Access:
    """An access is one step's use of a collection."""

    collection: str
    effect: Effect
    selectors: Selectors = field(default_factory=dict)
    assignments: dict[str, str] = field(default_factory=dict)
    lists: bool = False
    field_argument: tuple[str, str] | None = None
    """These are the names of both arguments, if the tool has the form `update(field, value)`."""


class _DataFlow:
    """Follows the steps of one branch of a tool, and notes where each argument goes."""

    def __init__(self, spec: steps.Spec, signature: Signature, fixed: dict[str, Any]) -> None:
        self._spec, self._signature, self._fixed = spec, signature, fixed
        self._parameters = {n: plain(s) for n, s in signature.input["properties"].items()}
        self._accesses: list[_Access] = []
        self._bound: dict[str, _Access] = {}
        self._aliases: dict[str, set[str]] = {}
        self._realm: str | None = None
        self._token: str | None = None
        self._finishes = False

    def visit(self, step: steps.Step) -> None:
        match step:
            case steps.Get():
                access = self._add(step, _Access(step.get, "read", self._compared(step.where)))
                for argument in self._arguments_in(step.key):
                    access.selectors[argument] = (self._spec.collections[step.get].key,)
            case steps.Find():
                selectors = self._compared(step.where)
                selectors |= dict.fromkeys(self._arguments_in(step.query), tuple(step.fields or ()))
                self._add(step, _Access(step.find, "read", selectors, lists=True))
            case steps.Create():
                self._assign(self._add(step, _Access(step.create, "create")), step.values)
            case steps.Update() if target := self._bound.get(step.update):
                target.effect = "create" if target.effect == "create" else "update"
                self._assign(target, step.set)
            case steps.Delete() if target := self._bound.get(step.delete):
                target.effect = "delete"
            case steps.Let():
                self._aliases |= {n: self._arguments_in(value) for n, value in step.let.items()}
            case steps.Require():
                self._restrict(parse(step.require))
            case steps.Login():
                self._add(step, _Access(step.login, "login", self._compared(step.where)))
                self._realm = step.realm
            case steps.Authenticate():
                self._realm = step.realm
                self._token = min(self._arguments_in(step.authenticate), default=None)
            case steps.Finish():
                self._finishes = True

    def operations(self) -> Iterator[Operation]:
        if not self._accesses or self._finishes:
            return
        target = max(self._accesses, key=self._prominence)
        variants = [(self._fixed, target.assignments)]
        if target.field_argument:
            which, value = target.field_argument
            variants = [({which: name}, {value: name}) for name in self._fields_for(target, which)]
        others = [a for a in self._accesses if a is not target and a.selectors and not a.lists]
        for fixed, assignments in variants:
            yield Operation(
                tool=self._signature.name,
                effect=target.effect,
                collection=target.collection,
                parameters=self._parameters,
                required=frozenset(self._signature.input.get("required", ())),
                fixed=self._fixed | fixed,
                selectors=target.selectors,
                assignments=assignments,
                references=[(other.collection, other.selectors) for other in others],
                lists=target.lists,
                realm=self._realm,
                token_argument=self._token,
            )

    def _prominence(self, access: _Access) -> tuple[bool, ...]:
        """Rank an access as the tool's purpose: a write first, then a record in its name."""
        noun = set(words_of(noun_of(self._spec, access.collection)))
        is_named = noun <= set(map(singular, words_of(self._signature.name)))
        is_write = access.effect != "read"
        is_reachable = access.effect == "create" or bool(access.selectors)
        return is_write, is_write and is_reachable, is_named, access.lists

    def _fields_for(self, target: _Access, argument: str) -> list[str]:
        """Return the fields that an `update(field, value)` tool's `argument` may name."""
        collection = self._spec.collections[target.collection]
        stored = dict.fromkeys(name for record in collection.records for name in record)
        names = self._parameters.get(argument, {}).get("enum") or stored
        return [name for name in names if name != collection.key]

    def _add(self, step: Any, access: _Access) -> _Access:
        self._accesses.append(access)
        if step.as_:
            self._bound[step.as_] = access
        return access

    def _assign(self, access: _Access, values: Any) -> None:
        if isinstance(values, dict):
            for name, value in values.items():
                key = next(iter(template_fields(name)), repr(name))
                if isinstance(value, dict):
                    self._assign(access, {f"{name}.{inner}": v for inner, v in value.items()})
                elif isinstance(value, str):
                    self._assign_field(access, parse(key), parse(value))
        elif isinstance(values, str):
            self._assign_mapping(access, parse(values))

    def _assign_mapping(self, access: _Access, node: ast.expr) -> None:
        if isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if key is None:
                    self._assign_mapping(access, value)
                else:
                    self._assign_field(access, key, value)
        elif isinstance(node, ast.IfExp):
            self._assign_mapping(access, node.body)
        elif _is_all_arguments(node):
            quoted = {inner.value for inner in ast.walk(node) if isinstance(inner, ast.Constant)}
            excludes = any(isinstance(inner, ast.NotIn | ast.NotEq) for inner in ast.walk(node))
            for name in self._parameters:
                is_kept = name not in quoted if excludes else name in quoted
                if is_kept or not quoted:
                    access.assignments.setdefault(name, name)

    def _assign_field(self, access: _Access, key: ast.expr, value: ast.expr) -> None:
        """Note that an argument sets a field, if it is copied, defaulted or converted.

        A computed value, such as `it.count + args.n`, is no assignment.
        """
        arguments = self._arguments_in(value)
        if len(arguments) != 1 or isinstance(value, ast.BinOp | ast.ListComp | ast.Subscript):
            if not (argument := _path(value, "args")) or "." in argument:
                return
            arguments = {argument}
        if isinstance(key, ast.Constant):
            access.assignments.setdefault(min(arguments), str(key.value))
        elif which := _path(key, "args"):
            access.field_argument = which, min(arguments)

    def _restrict(self, condition: ast.expr) -> None:
        """Treat `require: args.x in [...]` as an `enum` of that argument."""
        match condition:
            case ast.Compare(left, [ast.In()], [ast.List(items)]) if (
                name := _path(left, "args")
            ) in self._parameters:
                if choices := [item.value for item in items if isinstance(item, ast.Constant)]:
                    self._parameters[name] = self._parameters[name] | {"enum": choices}

    def _compared(self, where: str | None) -> Selectors:
        """Return the record's fields that a `where` compares each argument with."""
        selectors: Selectors = {}
        for parts in _comparisons(parse(where)) if where else ():
            arguments = set().union(*map(self._arguments_in, parts))
            fields = tuple(path for part in parts for path in _paths(part, "it"))
            if len(arguments) == 1 and fields:
                name = min(arguments)
                selectors[name] = tuple(dict.fromkeys(selectors.get(name, ()) + fields))
        return selectors

    def _arguments_in(self, source: Any) -> set[str]:
        if not isinstance(source, str | ast.AST):
            return set()
        tree = parse(source) if isinstance(source, str) else source
        names = {path.partition(".")[0] for path in _paths(tree, "args")}
        for node in ast.walk(tree) if self._aliases else ():
            if isinstance(node, ast.Name):
                names |= self._aliases.get(node.id, set())
        return names & self._parameters.keys()


def _cases(step: steps.Step) -> list[tuple[str, Any]]:
    """Return the (argument, text) pairs of a step's `if: args.x == 'a'` or `in [...]`."""
    match parse(step.if_) if step.if_ and not isinstance(step, steps.Require) else None:
        case ast.Compare(left, [ast.Eq() | ast.In()], [right]) | ast.BoolOp(
            ast.And(), [ast.Compare(left, [ast.Eq() | ast.In()], [right]), *_]
        ) if name := _path(left, "args"):
            options = right.elts if isinstance(right, ast.List) else [right]
            values = [option.value for option in options if isinstance(option, ast.Constant)]
            return [(name, value) for value in values if isinstance(value, str)]
    return []


def _is_all_arguments(node: ast.expr) -> bool:
    """Return whether the node is `args`, or a comprehension that keeps their names."""
    match node:
        case ast.DictComp(value=ast.Subscript(holder)):
            return _path(holder, "args") == ""
    return _path(node, "args") == ""


def _comparisons(tree: ast.expr) -> Iterator[list[ast.AST]]:
    """Yield the operands of each comparison and call. Two lists are compared item by item."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ast.List(left), _, [ast.List(right)]):
                yield from map(list, zip(left, right, strict=False))
            case ast.Compare() | ast.Call():
                yield [node]


def _paths(tree: ast.AST, root: str) -> Iterator[str]:
    """Yield the longest dotted paths that the expression reads from the name `root`."""
    if path := _path(tree, root):
        yield path
    else:
        for child in ast.iter_child_nodes(tree):
            yield from _paths(child, root)


def _path(node: ast.AST, root: str) -> str | None:
    """Return `a.b` for `root.a.b`, "" for `root` itself, and None for any other node."""
    match node:
        case ast.Name(name) if name == root:
            return ""
        case ast.Attribute(holder, name) | ast.Subscript(holder, ast.Constant(str(name))):
            if (start := _path(holder, root)) is not None:
                return f"{start}.{name}" if start else name
    return None
