"""Shows a Python state as collections of JSON records, which is what goals and audits read.

The first state decides the layout. Its objects are followed from the root until a dict, or a list
of records, comes up. That is a collection, which is named by its path. Each object on the way is a
record of the collection `OBJECTS`, and has the remaining members as its fields.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from maskworld_envs.tools.functions.heap import MIN_TABLE_SIZE, is_table
from maskworld_envs.tools.functions.objects import (
    as_data,
    contents_of,
    is_record,
    kind_of,
    members_of,
)

OBJECTS = "_objects"
KEY = "_key"
"""This field holds a record's key in its dict."""
_ROOT = "state"

Row = dict[str, Any]
Rows = dict[str, dict[str, Row]]
Changes = dict[str, dict[str, Row | None]]
"""This holds the rows that differ from the first state, and None for each one that is gone."""


class Projection:
    """Holds the first state's rows, and finds those that a later state has changed."""

    def __init__(self, state: Any) -> None:
        self._objects: dict[str, Any] = {}
        self._collections: dict[str, Any] = {}
        self._lay_out(_ROOT, state)
        self._nodes = {id(node) for node in (*self._objects.values(), *self._collections.values())}
        self._members: dict[str, dict[str, Any]] = {}
        self._owners: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)
        """This says which rows each object of the first state is a part of."""
        self.first: Rows = {}
        for name, collection in self._collections.items():
            self._members[name] = _keyed(collection, {})
            self.first[name] = {}
            for key, member in self._members[name].items():
                parts: dict[int, Any] = {}
                self.first[name][key] = _row(collection, key, member, parts, self._nodes)
                for part in parts:
                    self._owners[part].append((name, key))
        nodes = self._nodes_in(state)
        self.first[OBJECTS] = dict(self._object_rows(state, nodes, self._nodes, {}))

    def changes(self, state: Any, edited: Collection[int]) -> Changes:
        """Return how `state` differs from the first, given the ids of the objects edited since."""
        stale = defaultdict(list)
        for part in edited:
            for name, key in self._owners.get(part, ()):
                stale[name].append(key)
        nodes = self._nodes_in(state)
        outer = set(map(id, nodes.values()))
        rows: Changes = {}
        orders = {}
        for name, first in self._members.items():
            collection, members, keys = nodes.get(name, {}), first, stale[name]
            is_moved = collection is not self._collections[name] or id(collection) in edited
            if is_moved or type(collection) is defaultdict:  # It hides its empty values.
                members = _keyed(collection, first)
                keys += (
                    key for key in members if key not in first or members[key] is not first[key]
                )
                keys += (key for key in first if key not in members)
                if kind_of(collection) == "list" and [*members] != sorted(members, key=int):
                    orders[name] = list(members)
            rows[name] = {
                key: _row(collection, key, members[key], {}, outer) if key in members else None
                for key in keys
            }
        rows[OBJECTS] = dict.fromkeys(self.first[OBJECTS])
        rows[OBJECTS].update(self._object_rows(state, nodes, outer, orders))
        changed = (
            (name, {key: row for key, row in table.items() if row != self.first[name].get(key)})
            for name, table in rows.items()
        )
        return {name: table for name, table in changed if table}

    def _lay_out(self, path: str, obj: Any) -> None:
        kind = kind_of(obj)
        if any(obj is node for node in (*self._objects.values(), *self._collections.values())):
            return
        if kind == "instance" or (kind == "dict" and _groups_collections(obj, path == _ROOT)):
            self._objects[path] = obj
            for name, member in members_of(obj).items():
                self._lay_out(_path_to(path, name), member)
        elif kind == "dict" or (kind == "list" and all(map(is_record, contents_of(obj)))):
            self._collections[path] = obj

    def _nodes_in(self, state: Any) -> dict[str, Any]:
        """Return the objects and collections of the layout that `state` still has, by path."""
        nodes, waiting = {}, [(_ROOT, state)]
        while waiting:
            path, obj = waiting.pop()
            first = self._objects.get(path, self._collections.get(path))
            if first is not None and kind_of(first) == kind_of(obj):
                nodes[path] = obj
                if path in self._objects:
                    waiting += ((_path_to(path, n), part) for n, part in members_of(obj).items())
        return nodes

    def _object_rows(
        self, state: Any, nodes: dict[str, Any], outer: set[int], orders: dict[str, list[str]]
    ) -> Iterator[tuple[str, Row]]:
        """Yield each object's row. A list that is out of order shows there, as its keys."""

        def field(path: str, member: Any) -> Any:
            return orders.get(path, "…") if path in nodes else as_data(member, {}, outer)

        if _ROOT not in self._objects:
            yield _ROOT, {"value": field(_ROOT, state)}
        for path in filter(nodes.__contains__, self._objects):
            members = members_of(nodes[path]).items()
            yield path, {name: field(_path_to(path, name), member) for name, member in members}


def _path_to(path: str, name: str) -> str:
    return name if path == _ROOT and name != _ROOT else f"{path}.{name}"


def _groups_collections(mapping: Any, is_root: bool) -> bool:
    """Whether a dict serves as an object, whose members are tables, and is no table itself."""
    if len(mapping) >= MIN_TABLE_SIZE:
        return False
    return is_root or any(
        is_table(member) or (type(member) is list and any(map(is_record, member)))
        for member in mapping.values()
    )


def _keyed(collection: Any, first: dict[str, Any]) -> dict[str, Any]:
    """Return a collection's members by key.

    A list's record keeps the index that it had at first, so removing it changes no other record.
    """
    if kind_of(collection) == "dict":
        return members_of(collection)
    contents = contents_of(collection)
    keys = {id(member): key for key, member in first.items()}
    present = set(map(id, contents))
    members, new_keys = {}, map(str, range(len(first), len(first) + len(contents)))
    for index, member in enumerate(contents):
        if (key := keys.pop(id(member), None)) is None:
            replaces_one = str(index) in first and id(first[str(index)]) not in present
            key = str(index) if replaces_one else next(new_keys)
        members[key] = member
    return members


def _row(collection: Any, key: str, member: Any, parts: dict[int, Any], outer: set[int]) -> Row:
    data = as_data(member, parts, outer)
    if not isinstance(data, dict):
        return {KEY: key, "value": data}
    return {KEY: key} | data if kind_of(collection) == "dict" else data
