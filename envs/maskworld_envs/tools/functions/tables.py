"""A dict and a list that report which records they hand out, and when they are about to change.

They stand in for the state's large containers, so a call is checked only where it has been.
"""

import functools
from collections.abc import Callable, ItemsView, Iterator, ValuesView
from typing import Any, Protocol

import yaml


class Watcher(Protocol):
    def watch(self, record: Any) -> None:
        """Note that the record, and all that it holds, may be changed from now on."""

    def watch_members(self, table: Any) -> None:
        """Note that the table may gain, lose or move members from now on."""


def _reporting(method: Any, *, changes: bool = False, gives: str = "") -> Callable[..., Any]:
    """Wrap a built-in method, which `gives` away "one" record as its result, or "all" of them."""

    @functools.wraps(method)
    def report(table: Any, *args: Any, **kwargs: Any) -> Any:
        if changes:
            table.watcher.watch_members(table)
        if gives == "all":
            table.watch_all()
        result = method(table, *args, **kwargs)
        if gives == "one":
            table.watcher.watch(result)
        return result

    return report


class _Values(ValuesView[Any]):
    _mapping: "DictTable"

    def __iter__(self) -> Iterator[Any]:
        return _watched(self._mapping.watcher, dict.values(self._mapping))

    def __reversed__(self) -> Iterator[Any]:
        return _watched(self._mapping.watcher, reversed(dict.values(self._mapping)))


class _Items(ItemsView[Any, Any]):
    _mapping: "DictTable"

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._mapping, _Values(self._mapping), strict=True)

    def __reversed__(self) -> Iterator[tuple[Any, Any]]:
        return zip(reversed(self._mapping), reversed(_Values(self._mapping)), strict=True)


class DictTable(dict[Any, Any]):
    __slots__ = ("watcher",)
    watcher: Watcher

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return dict(*args, **kwargs)  # `dataclasses.asdict` makes a new object of the same type.

    __getitem__ = _reporting(dict.__getitem__, gives="one")
    get = _reporting(dict.get, gives="one")
    pop = _reporting(dict.pop, changes=True, gives="one")
    popitem = _reporting(dict.popitem, changes=True, gives="one")
    setdefault = _reporting(dict.setdefault, changes=True, gives="one")
    __setitem__ = _reporting(dict.__setitem__, changes=True)
    __delitem__ = _reporting(dict.__delitem__, changes=True)
    __ior__ = _reporting(dict.__ior__, changes=True)
    update = _reporting(dict.update, changes=True)
    clear = _reporting(dict.clear, changes=True)

    def __iter__(self) -> Iterator[Any]:
        # Once this is overridden, `copy`, `|` and `**` read the values through `__getitem__`.
        return dict.__iter__(self)

    def values(self) -> _Values:  # type: ignore[override]
        return _Values(self)

    def items(self) -> _Items:  # type: ignore[override]
        return _Items(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (), None, None, iter(self.items())  # A copy is a plain dict.


class ListTable(list[Any]):
    __slots__ = ("watcher",)
    watcher: Watcher

    def __new__(cls, *args: Any) -> Any:
        return list(*args)

    __getitem__ = _reporting(list.__getitem__, gives="one")
    pop = _reporting(list.pop, changes=True, gives="one")
    copy = _reporting(list.copy, gives="all")
    __add__ = _reporting(list.__add__, gives="all")
    __mul__ = __rmul__ = _reporting(list.__mul__, gives="all")
    __setitem__ = _reporting(list.__setitem__, changes=True)
    __delitem__ = _reporting(list.__delitem__, changes=True)
    __iadd__ = _reporting(list.__iadd__, changes=True)
    __imul__ = _reporting(list.__imul__, changes=True)
    append = _reporting(list.append, changes=True)
    extend = _reporting(list.extend, changes=True)
    insert = _reporting(list.insert, changes=True)
    remove = _reporting(list.remove, changes=True)
    clear = _reporting(list.clear, changes=True)
    reverse = _reporting(list.reverse, changes=True)
    sort = _reporting(list.sort, changes=True, gives="all")

    def __iter__(self) -> Iterator[Any]:
        return _watched(self.watcher, list.__iter__(self))

    def __reversed__(self) -> Iterator[Any]:
        return _watched(self.watcher, list.__reversed__(self))

    def __radd__(self, other: Any) -> Any:
        self.watch_all()
        return NotImplemented  # The other list goes on to do the work, in place for `+=`.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (), None, iter(self)  # A copy is a plain list.

    def watch_all(self) -> None:
        for record in list.__iter__(self):
            self.watcher.watch(record)


def table_of(container: dict[Any, Any] | list[Any], watcher: Watcher) -> DictTable | ListTable:
    table: DictTable | ListTable
    if isinstance(container, dict):
        dict.update(table := dict.__new__(DictTable), container)
    else:
        list.extend(table := list.__new__(ListTable), container)
    table.watcher = watcher
    return table


def _watched(watcher: Watcher, records: Any) -> Iterator[Any]:
    for record in records:
        watcher.watch(record)
        yield record


# PyYAML goes by an object's exact type, and tools often reply in YAML.
for _representer in (yaml.representer.SafeRepresenter, yaml.representer.Representer):
    _representer.add_representer(DictTable, yaml.representer.SafeRepresenter.represent_dict)
    _representer.add_representer(ListTable, yaml.representer.SafeRepresenter.represent_list)
