"""Stand-ins for the state's large dicts and lists, which report the records that they hand out.

A stand-in is a proxy, and no subclass of `dict` or `list`. C code therefore cannot reach a record
behind its methods. Such code asks for its class or raises an exception, and both are noticed.
"""

import contextlib
import operator
import sys
from collections.abc import Callable, ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from types import FrameType
from typing import Any, Protocol

_READS_ONE = frozenset({"__getitem__", "get"})
_MOVES_MEMBERS = frozenset(
    {"__setitem__", "__delitem__", "pop", "popitem", "setdefault", "update"}
    | {"append", "extend", "insert"}
)


class Watcher(Protocol):
    def lend(self, record: Any) -> Any:
        """Note that the record may be changed from now on, and return it."""

    def lend_whole(self, container: Any) -> Any:
        """Note that the container and all its records may be changed, and return it."""

    def watch_members(self, container: Any) -> None:
        """Note that the container may gain, lose or move members from now on."""

    def demand(self, container: Any) -> None:
        """Note that the call must be run again, with this container in place of its stand-in."""


def parts_of(table: "Table") -> tuple[Any, Watcher]:
    """Return the real container, and its watcher."""
    parts: tuple[Any, Watcher] = object.__getattribute__(table, "_parts")
    return parts


def _unwrapped(obj: Any) -> Any:
    if not issubclass(type(obj), Table):  # `isinstance` would ask for `__class__`.
        return obj
    real, watcher = parts_of(obj)
    return watcher.lend_whole(real)


def _forwarding(name: str) -> Callable[..., Any]:
    """Return a method that gives away no record but its result."""

    def forward(table: "Table", /, *args: Any, **kwargs: Any) -> Any:
        real, watcher = parts_of(table)
        if name in _MOVES_MEMBERS:
            watcher.watch_members(real)
        return watcher.lend(getattr(real, name)(*map(_unwrapped, args), **kwargs))

    return forward


def _on_the_whole(operation: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def operate(table: "Table", other: Any) -> Any:
        return operation(_unwrapped(table), _unwrapped(other))

    return operate


class _Values(ValuesView[Any]):
    _mapping: "Table"

    def __iter__(self) -> Iterator[Any]:
        real, watcher = parts_of(self._mapping)
        return map(watcher.lend, real.values())


_VIEWS: dict[str, Any] = {"keys": KeysView, "values": _Values, "items": ItemsView}
_METHODS = {name: _forwarding(name) for name in _READS_ONE | _MOVES_MEMBERS}


class Table:
    """An operator that is missing here raises a `TypeError`, which `on_rejection` reports."""

    __slots__ = ("__weakref__", "_parts")

    def __init__(self, real: Any, watcher: Watcher) -> None:
        self._parts = real, watcher

    def __getattribute__(self, name: str) -> Any:
        real, watcher = parts_of(self)
        if name.startswith("_") or not hasattr(real, name):
            watcher.demand(real)
        elif name in _VIEWS:
            return lambda: _VIEWS[name](self)
        elif name in _METHODS:
            return _METHODS[name].__get__(self)
        return getattr(watcher.lend_whole(real), name)

    def __repr__(self) -> str:
        return self.__repr__()  # Unlike `repr`, this goes through `__getattribute__`.

    def __len__(self) -> int:
        return len(parts_of(self)[0])

    def __iter__(self) -> Iterator[Any]:
        real, watcher = parts_of(self)
        return map(watcher.lend, real)

    def __reversed__(self) -> Iterator[Any]:
        real, watcher = parts_of(self)
        return map(watcher.lend, reversed(real))

    __getitem__ = _METHODS["__getitem__"]
    __setitem__ = _METHODS["__setitem__"]
    __delitem__ = _METHODS["__delitem__"]
    __eq__ = _on_the_whole(operator.eq)
    __iadd__ = _on_the_whole(operator.iadd)


@Mapping.register  # A `match` statement goes by this.
class DictTable(Table):
    __slots__ = ()

    def __contains__(self, key: Any) -> bool:
        return key in parts_of(self)[0]

    __ior__ = _on_the_whole(operator.ior)


@Sequence.register
class ListTable(Table):
    __slots__ = ()


@contextlib.contextmanager
def on_rejection(report: Callable[[], None]) -> Iterator[None]:
    """Report each exception that a stand-in may have caused, even if the block catches it."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        frame.f_trace_lines = False
        if event == "exception" and _may_reject_a_stand_in(argument[1], frame):
            report()
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(previous)


def _may_reject_a_stand_in(error: BaseException, frame: FrameType) -> bool:
    """Whether it names one, or is a `TypeError` that the standard library has not dealt with."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    if isinstance(error, TypeError) and package not in sys.stdlib_module_names:
        return True
    try:
        return any(table.__name__ in str(error) for table in (DictTable, ListTable))
    except Exception:  # The user's `__str__` must not end the trace.
        return True
