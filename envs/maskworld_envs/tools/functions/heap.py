"""Keeps any number of versions of one Python state, in a single set of objects.

This is an undo log. A call changes the objects in place. Each object that the call can reach is
noted first, those that then differ become the edits of a new version, and all is put back. Records
in a large container are noted only as it hands them out, so the others cost nothing.

A state that holds an opaque object, such as an array, is deep-copied for each call instead.
"""

import contextlib
import copy
import gc
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from maskworld_envs.tools.functions.objects import (
    Contents,
    are_identical,
    contents_of,
    is_record,
    kind_of,
    objects_in,
    overwrite,
    values_in,
)
from maskworld_envs.tools.functions.tables import DictTable, ListTable, table_of

MIN_TABLE_SIZE = 64
_MIN_TABLE_OF_RECORDS = 8

_Noted = dict[int, tuple[Any, Contents]]
"""This holds objects by id, each with its contents at some moment."""


class Edit(NamedTuple):
    """An object, with its contents before its first change and after its last."""

    target: Any
    first: Contents
    last: Contents


class Version(NamedTuple):
    """The objects that differ from the first state, by id."""

    edits: Mapping[int, Edit]
    has_opaque: bool


class _FirstRecord:
    """A record's parts as they are in the first state, with a quick test for a scan to pass."""

    def __init__(self, parts: _Noted) -> None:
        self.parts = parts
        objects = [obj for obj, _ in parts.values()]
        attributes = [vars(obj) for obj in objects if hasattr(obj, "__dict__")]
        self._objects = [*objects, *attributes]
        self._containers = [obj for obj in self._objects if kind_of(obj) != "instance"]
        self._first = self._pointers()

    def is_unchanged(self) -> bool:
        return are_identical(self._first, self._pointers())

    def _pointers(self) -> list[Any]:
        """List all that the parts point to, in C. The collector leaves out keys and lengths."""
        members = itertools.chain.from_iterable(self._containers)
        return [*gc.get_referents(*self._objects), *members, *map(len, self._containers)]


class Heap:
    """Holds a state. Outside `at`, its objects are as they were at first."""

    def __init__(self, state: Any) -> None:
        """Take a copy of `state`, so that the user's own objects never change."""
        self._root = [copy.deepcopy(state)]
        self._noted: _Noted | None = None
        self._version = Version({}, False)
        self._records: dict[int, _FirstRecord] = {}
        self._handed_out: list[_FirstRecord] = []
        objects = list(_reachable([self._root], {}))
        self.first = Version({}, any(kind_of(obj) == "opaque" for obj in objects))
        if not self.first.has_opaque:
            self._prepare(objects)
        self._first_objects = {id(obj): obj for obj in _reachable([self._root], {})}

    @property
    def state(self) -> Any:
        return self._root[0]

    @contextlib.contextmanager
    def at(self, version: Version) -> Iterator[None]:
        """Make `state` this version for the block, and undo whatever the block does to it."""
        self._version, self._noted = version, {}
        try:
            for edit in version.edits.values():
                overwrite(edit.target, edit.last)
            if version.has_opaque:
                self.watch_members(self._root)
                self._root[0] = copy.deepcopy(self.state)
            else:
                self._note(self._root)
            yield
        finally:
            for edit in self._stop_watching().values():
                overwrite(edit.target, edit.first)
            for edit in self._version.edits.values():
                overwrite(edit.target, edit.first)

    def commit(self) -> Version:
        """Return the version that the block has made so far. It must change nothing afterwards."""
        if not (made := self._stop_watching()):
            return self._version
        edits = dict(self._version.edits)
        for key, edit in made.items():
            edits[key] = edit._replace(first=edits.get(key, edit).first)
        added = _reachable(
            (value for edit in made.values() for value in objects_in(edit.last)),
            self._first_objects,
        )
        has_opaque = self._version.has_opaque or any(kind_of(o) == "opaque" for o in added)
        self._version = Version(edits, has_opaque)
        return self._version

    def watch(self, record: Any) -> None:
        if self._noted is None or id(record) in self._noted:
            return
        known, edited = self._records.get(id(record)), self._version.edits.keys()
        if known and edited.isdisjoint(known.parts):
            self._noted.update(known.parts)
            self._handed_out.append(known)
            return
        count, parts = len(self._noted), self._note(record)
        # A part that was noted before is shared, and this call may have changed it by now.
        is_as_at_first = len(self._noted) == count + len(parts) and edited.isdisjoint(parts)
        if is_as_at_first and id(record) in self._first_objects:
            self._records[id(record)] = _FirstRecord(parts)

    def watch_members(self, table: Any) -> None:
        if self._noted is not None and id(table) not in self._noted:
            self._noted[id(table)] = table, contents_of(table)

    def _note(self, root: Any) -> _Noted:
        """Note all that `root` holds outside tables, as it was when the call began."""
        assert self._noted is not None
        parts: _Noted = {}
        waiting = [root]
        while waiting:
            obj = waiting.pop()
            kind = kind_of(obj)
            if kind == "tuple":
                waiting += obj
            elif kind not in ("atom", "opaque") and id(obj) not in parts and not is_table(obj):
                parts[id(obj)] = self._noted.get(id(obj)) or (obj, contents_of(obj))
                waiting += objects_in(parts[id(obj)][1])
        self._noted.update(parts)
        return parts

    def _stop_watching(self) -> dict[int, Edit]:
        """Return the edits of the objects that were noted."""
        noted, self._noted = self._noted or {}, None
        unchanged = {key for r in self._handed_out if r.is_unchanged() for key in r.parts}
        self._handed_out = []
        return {
            key: Edit(obj, before, now)
            for key, (obj, before) in noted.items()
            if key not in unchanged and not are_identical(before, now := contents_of(obj))
        }

    def _prepare(self, objects: list[Any]) -> None:
        """Replace each large container by a table, and give each set a repeatable order."""
        holders = filter(_must_keep_its_members, objects)
        kept = {id(member) for holder in holders for member in values_in(contents_of(holder))}
        large = filter(_can_be_a_table, objects)
        tables = {id(obj): table_of(obj, self) for obj in large if id(obj) not in kept}
        for obj in objects:
            if kind_of(obj) == "tuple":
                continue
            contents = contents_of(obj)
            if type(obj) is set or not tables.keys().isdisjoint(map(id, values_in(contents))):
                for key in contents if isinstance(contents, dict) else range(len(contents)):
                    contents[key] = tables.get(id(contents[key]), contents[key])
                overwrite(tables.get(id(obj), obj), contents)


def is_table(obj: Any) -> bool:
    return type(obj) in (DictTable, ListTable)


def _must_keep_its_members(obj: Any) -> bool:
    """Whether it is a tuple, or a model that would copy an assigned table without its methods."""
    if isinstance(obj, BaseModel):
        return bool(obj.model_config.get("validate_assignment"))
    return kind_of(obj) == "tuple"


def _can_be_a_table(obj: Any) -> bool:
    if type(obj) not in (dict, list) or len(obj) < _MIN_TABLE_OF_RECORDS:
        return False
    if len(obj) < MIN_TABLE_SIZE and not all(map(is_record, values_in(obj))):
        return False
    if type(obj) is dict:
        return kind_of(next(iter(obj))) in ("atom", "tuple")  # Keys are not watched.
    # `heapq` changes a list without calling its methods, so items with an order may not be in one.
    return type(obj[0]) is dict or not _has_order(type(obj[0]))


def _has_order(cls: type) -> bool:
    return any("__lt__" in vars(base) for base in cls.__mro__[:-1])


def _reachable(roots: Iterable[Any], known: Mapping[int, Any]) -> Iterator[Any]:
    """Yield each object under `roots` once, except for atoms and those under a `known` one."""
    seen: set[int] = set()
    waiting = list(roots)
    while waiting:
        obj = waiting.pop()
        if id(obj) in known or id(obj) in seen or (kind := kind_of(obj)) == "atom":
            continue
        seen.add(id(obj))
        yield obj
        if kind != "opaque":
            waiting += objects_in(contents_of(obj))
