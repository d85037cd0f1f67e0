"""Reads and writes JSON state by path. A path may use an action's arguments: `stocks/$symbol`."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

ABSENT: Any = object()
_MAX_NODES = 3000
_DECIMAL = re.compile(r"\d+\.\d+")

Keys = tuple[str, ...]
Operator = Literal["", "as float", "+", "-", "times"]


class Lookup(NamedTuple):
    """The value at a path, optionally combined with an argument.

    `+` and `-` add and subtract numbers, or append to and remove from a list.
    """

    path: Keys
    """`$name` stands for that argument: a key of an object, or a value of a record in a list."""
    operator: Operator = ""
    operand: str = ""
    """This is an argument's name, or a number if the operator is `times`."""

    def __str__(self) -> str:
        return " ".join(filter(None, ("/".join(self.path), self.operator, self.operand)))

    def value(self, root: Any, arguments: Mapping[str, Any]) -> Any:
        for key in self.path:
            root = _child(root, key, arguments)
        operand = arguments.get(self.operand, ABSENT)
        if not self.operator or root is ABSENT:
            return root
        if isinstance(root, list) and operand is not ABSENT:
            return [*root, operand] if self.operator == "+" else [v for v in root if v != operand]
        if _is_number(root) and self.operator in ("as float", "times"):
            return root * float(self.operand or 1)
        if _is_number(root) and _is_number(operand):
            return root + operand if self.operator == "+" else root - operand
        return ABSENT


def to_text(value: Any) -> str:
    """Return the value as JSON, without the quotes around a string."""
    text = json.dumps(value, ensure_ascii=False)
    return text[1:-1] if isinstance(value, str) else text


def lookups(root: Any, arguments: Mapping[str, Any]) -> Iterator[Lookup]:
    """Enumerate the lookups that have a value in `root`."""
    numbers = [name for name, value in arguments.items() if _is_number(value)]
    texts = [name for name, value in arguments.items() if isinstance(value, str)]
    for path, value in itertools.islice(_nodes(root, arguments), _MAX_NODES):
        yield Lookup(path)
        if isinstance(value, int) and _is_number(value):
            yield Lookup(path, "as float")
        if _is_number(value) or isinstance(value, list):
            for name in texts if isinstance(value, list) else numbers:
                yield from (Lookup(path, "+", name), Lookup(path, "-", name))


def scalings(arguments: Mapping[str, Any], text: str) -> Iterator[Lookup]:
    """Yield candidate unit conversions: factors that turn an argument into a number in `text`."""
    for name, value in arguments.items():
        if not _is_number(value) or value == 0:
            continue
        for number in _DECIMAL.findall(text)[:4]:
            yield Lookup(("call", name), "times", f"{float(number) / value:.6g}")


def leaves(node: Any, path: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield each leaf of nested dictionaries, with its path. A list counts as a leaf."""
    if isinstance(node, dict) and (node or not path):
        for key, value in node.items():
            yield from leaves(value, (*path, key))
    else:
        yield path, node


def find(root: Any, path: Keys) -> Any:
    """Return the value at a path of plain keys, or `ABSENT`."""
    for key in path:
        root = root.get(key, ABSENT) if isinstance(root, dict) else ABSENT
    return root


def under_key(root: dict[str, Any], key: Any) -> Any:
    """Return the shallowest value under this key, at any depth, or `ABSENT`."""
    queue, name = [root], to_text(key)
    for node in queue:
        if name in node:
            return node[name]
        queue += (child for child in node.values() if isinstance(child, dict))
    return ABSENT


def with_value(root: dict[str, Any], path: Keys, value: Any) -> dict[str, Any]:
    """Copy `root` with `value` at `path`, sharing the rest. `ABSENT` removes the key."""
    key, *rest = path
    if rest:
        return root | {key: with_value(root[key], tuple(rest), value)}
    return {k: v for k, v in (root | {key: value}).items() if v is not ABSENT}


def _nodes(root: Any, arguments: Mapping[str, Any]) -> Iterator[tuple[Keys, Any]]:
    """Yield every path that has a value, with that value, breadth first."""
    queue: list[tuple[Keys, Any]] = [((), root)]
    for path, node in queue:
        keys = [f"${name}" for name in arguments] if isinstance(node, dict | list) else []
        keys += list(node) if isinstance(node, dict) else ["first", "last"]
        for key in keys:
            if (child := _child(node, key, arguments)) is not ABSENT:
                queue.append(((*path, key), child))
                yield queue[-1]


def _child(node: Any, key: str, arguments: Mapping[str, Any]) -> Any:
    wanted = arguments.get(key[1:], ABSENT) if key.startswith("$") else ABSENT
    if isinstance(node, dict):
        return node.get(key if wanted is ABSENT else to_text(wanted), ABSENT)
    if not isinstance(node, list) or not node:
        return ABSENT
    if key in ("first", "last"):
        return node[0] if key == "first" else node[-1]
    return next((row for row in node if isinstance(row, dict) and wanted in row.values()), ABSENT)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100
