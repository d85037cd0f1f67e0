"""Keeps any number of versions of one Python state, in a single set of objects.

This is an undo log. A call changes the objects in place. Each object that the call can reach is
noted first, those that then differ become the edits of a new version, and all is put back.

During a call, a stand-in hides each large container and notes only the records that it hands out,
so the others cost nothing. If the call needs the real container, it is undone and run again.
A state that holds an opaque object, such as an array, is deep-copied for each call instead.
"""

import contextlib
import copy
import gc
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple, TypeVar

from maskworld_envs.tools.functions.objects import (
    Contents,
    are_identical,
    contents_of,
    is_record,
    kind_of,
    objects_in,
    overwrite,
    replace_members,
    values_in,
)
from maskworld_envs.tools.functions.tables import (
    DictTable,
    ListTable,
    Table,
    on_rejection,
    parts_of,
)

MIN_TABLE_SIZE = 64
_MIN_TABLE_OF_RECORDS = 8

Result = TypeVar("Result")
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


class Heap:
    """Holds a state. Outside `after`, its objects are as they were at first."""

    def __init__(self, state: Any) -> None:
        """Take a copy of `state`, so that the user's own objects never change."""
        self._root = [copy.deepcopy(state)]
        self._objects = {id(obj): obj for obj in _reachable([self._root], {})}
        self.first = Version({}, any(kind_of(obj) == "opaque" for obj in self._objects.values()))
        for obj in self._objects.values():
            if type(obj) is set:  # It then iterates in the same order as after an undo.
                overwrite(obj, contents_of(obj))
        large = [obj for obj in self._objects.values() if is_table(obj)]
        # A record is noted as a whole, unless a part of it is very large.
        inner = set(map(id, _reachable((r for table in large for r in values_in(table)), {})))
        self._tables = {id(t) for t in large if id(t) not in inner or len(t) >= MIN_TABLE_SIZE}
        self._records: dict[int, _FirstRecord | None] = dict.fromkeys(
            id(record) for table in large for record in values_in(table)
        )

    @property
    def state(self) -> Any:
        return self._root[0]

    @contextlib.contextmanager
    def after(
        self, version: Version, call: Callable[[Any], Result]
    ) -> Iterator[tuple[Result, Version]]:
        """Run `call` on this version of the state, and give its result and the next version.

        `state` is that next version for the block, which must not change it.
        """
        for edit in version.edits.values():
            overwrite(edit.target, edit.last)
        made: dict[int, Edit] = {}
        try:
            result, made = self._run(version, call)
            yield result, self._edited(version, made)
        finally:
            _undo(made)
            _undo(version.edits)

    def _run(
        self, version: Version, call: Callable[[Any], Result]
    ) -> tuple[Result, dict[int, Edit]]:
        """Try the call with all stand-ins, then with those that it could use, then with none."""
        if version.has_opaque:
            result, before = call(state := copy.deepcopy(self.state)), self._root.copy()
            self._root[0] = state
            return result, {id(self._root): Edit(self._root, before, [state])}
        hidden = self._tables
        while True:
            attempt = _Attempt(hidden, self._records, version.edits.keys())
            try:
                result = attempt.run(self._root, call)
                if attempt.counts:
                    return result, attempt.edits
            except Exception:
                if attempt.counts:
                    _undo(attempt.edits)
                    raise
            _undo(attempt.edits)
            is_first = hidden is self._tables
            hidden = hidden - attempt.demanded if is_first and attempt.demanded else set()

    def _edited(self, version: Version, made: Mapping[int, Edit]) -> Version:
        if not made:
            return version
        edits = dict(version.edits)
        for key, edit in made.items():
            edits[key] = edit._replace(first=edits.get(key, edit).first)
        members = (value for edit in made.values() for value in objects_in(edit.last))
        added = _reachable(members, self._objects)
        return Version(edits, version.has_opaque or any(kind_of(o) == "opaque" for o in added))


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


class _Attempt:
    """One run of a call, in which the containers with the ids `hidden` have stand-ins."""

    def __init__(
        self, hidden: Set[int], records: dict[int, _FirstRecord | None], edited: Set[int]
    ) -> None:
        self.edits: dict[int, Edit] = {}
        self.demanded: set[int] = set()
        self._was_rejected = False
        self._hidden, self._records, self._edited = hidden, records, edited
        self._noted: _Noted = {}
        self._lent_whole: set[int] = set()
        self._lent_records: list[_FirstRecord] = []
        self._stand_ins: weakref.WeakValueDictionary[int, Table] = weakref.WeakValueDictionary()
        self._holders: dict[int, Any] = {}
        """These objects have been given a stand-in in place of a member."""

    @property
    def counts(self) -> bool:
        """Whether the call went as it would have without stand-ins."""
        return not self.demanded and not self._was_rejected

    def run(self, root: list[Any], call: Callable[[Any], Result]) -> Result:
        self._note(root)
        watching = on_rejection(self._reject) if self._hidden else contextlib.nullcontext()
        try:
            with watching:
                return call(root[0])
        finally:
            self._finish()

    def lend(self, record: Any) -> Any:
        key = id(record)
        if key in self._hidden:
            return self._stand_in_for(record)
        if key in self._noted or type(record) in (str, int):
            return record
        if (known := self._records.get(key)) and self._edited.isdisjoint(known.parts):
            self._noted.update(known.parts)
            self._lent_records.append(known)
            return record
        count, parts = len(self._noted), self._note(record)
        # A part that was noted before is shared, and this call may have changed it by now.
        is_as_at_first = len(self._noted) == count + len(parts) and self._edited.isdisjoint(parts)
        if is_as_at_first and key in self._records and self._holders.keys().isdisjoint(parts):
            self._records[key] = _FirstRecord(parts)
        return record

    def lend_whole(self, container: Any) -> Any:
        if id(container) not in self._lent_whole:
            self._lent_whole.add(id(container))
            self._note(container)
        return container

    def watch_members(self, container: Any) -> None:
        if id(container) not in self._noted:
            self._noted[id(container)] = container, contents_of(container)

    def demand(self, container: Any) -> None:
        self.demanded.add(id(container))

    def _reject(self) -> None:
        self._was_rejected = True

    def _note(self, root: Any) -> _Noted:
        """Note all that `root` holds, as it was when the call began, and hide its tables."""
        parts: _Noted = {}
        waiting = [root]
        while waiting:
            obj = waiting.pop()
            kind = kind_of(obj)
            if kind == "tuple":
                waiting += obj
            elif kind not in ("atom", "opaque") and id(obj) not in parts:
                parts[id(obj)] = self._noted.get(id(obj)) or (obj, contents_of(obj))
                members = objects_in(parts[id(obj)][1])
                if not self._hidden.isdisjoint(map(id, members)):
                    self._holders[id(obj)] = obj
                    replace_members(obj, self._stand_in_for)
                    members = [member for member in members if id(member) not in self._hidden]
                waiting += members
        self._noted.update(parts)
        return parts

    def _stand_in_for(self, obj: Any) -> Any:
        if id(obj) not in self._hidden:
            return obj
        table = (DictTable if kind_of(obj) == "dict" else ListTable)(obj, self)
        return self._stand_ins.setdefault(id(obj), table)

    def _finish(self) -> None:
        """Put the real containers back, and find the edits."""
        for holder in self._holders.values():
            replace_members(holder, lambda m: parts_of(m)[0] if issubclass(type(m), Table) else m)
        self.demanded.update(self._stand_ins)  # The call has stored those that are still alive.
        unchanged = {key for r in self._lent_records if r.is_unchanged() for key in r.parts}
        self.edits = {
            key: Edit(obj, before, now)
            for key, (obj, before) in self._noted.items()
            if key not in unchanged and not are_identical(before, now := contents_of(obj))
        }


def is_table(obj: Any) -> bool:
    """Whether the object is a dict or a list with so much in it that it is worth hiding."""
    if type(obj) not in (dict, list) or len(obj) < _MIN_TABLE_OF_RECORDS:
        return False
    return len(obj) >= MIN_TABLE_SIZE or all(map(is_record, values_in(obj)))


def _undo(edits: Mapping[int, Edit]) -> None:
    for edit in edits.values():
        overwrite(edit.target, edit.first)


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
