"""Reads and overwrites what one Python object holds, and turns objects into JSON data."""

import collections
import datetime
import decimal
import enum
import fractions
import functools
import math
import operator
import pathlib
import re
import types
import uuid
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal

from pydantic import BaseModel

from maskworld_envs.tools.functions.tables import Table

Kind = Literal["atom", "tuple", "dict", "list", "set", "instance", "opaque"]
"""An `opaque` object, such as an array, keeps its contents where they cannot be put back."""
Contents = dict[Any, Any] | list[Any]

_ATOMS = (
    *(types.NoneType, int, float, complex, str, bytes, range, type, enum.Enum, re.Pattern),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo, uuid.UUID),
    *(decimal.Decimal, fractions.Fraction, pathlib.PurePath),
    *(types.FunctionType, types.BuiltinFunctionType, Table),
)
_DICTS = (dict, collections.defaultdict, collections.Counter, collections.OrderedDict)
_LISTS = (list, collections.deque)
_EMPTIABLE = (int, float, decimal.Decimal, str, list, set, *_DICTS)
_PYDANTIC_MEMBERS = ("__pydantic_extra__", "__pydantic_private__")
_FLOAT_DIGITS = 12
"""Floats are rounded to this many digits, so that a sum does not depend on its order."""


def kind_of(obj: object) -> Kind:
    cls: type = type(obj)
    return _kind_of_class(cls)


@functools.cache
def _kind_of_class(cls: type) -> Kind:
    if issubclass(cls, _ATOMS):
        return "atom"
    if issubclass(cls, tuple | frozenset):
        return "tuple"
    if cls in _DICTS or cls in _LISTS or cls is set:
        return "dict" if cls in _DICTS else "list" if cls in _LISTS else "set"
    # A class that is written in C has a `__new__` of its own.
    is_plain = cls.__new__ is object.__new__ and not hasattr(cls, "__deepcopy__")
    return (
        "instance" if is_plain or issubclass(cls, BaseModel | types.SimpleNamespace) else "opaque"
    )


def is_record(obj: Any) -> bool:
    return kind_of(obj) in ("dict", "instance")


def contents_of(obj: Any) -> Contents:
    """Return a shallow copy of a container's items, or of an instance's attributes."""
    cls: type = type(obj)
    match kind_of(obj):
        case "instance":
            slots = _slots_of(cls)
            contents = dict(getattr(obj, "__dict__", ()))
            for name, slot in slots.items():
                try:  # noqa: SIM105 (`suppress` would double the cost of a step.)
                    contents[name] = slot.__get__(obj)
                except AttributeError:
                    pass
            return contents
        case "dict":
            return dict(obj)
        case "set":
            return sorted(obj, key=repr)
    return list(obj)


def overwrite(obj: Any, contents: Contents) -> None:
    """Make the object hold `contents` again. No validator or setter of its own is run."""
    cls: type = type(obj)
    if kind_of(obj) == "instance":
        assert isinstance(contents, dict)
        slots = _slots_of(cls)
        for name in (slots.keys() & contents_of(obj)) - contents.keys():
            slots[name].__delete__(obj)
        getattr(obj, "__dict__", {}).clear()
        for name, value in contents.items():
            if name in slots:
                slots[name].__set__(obj, value)
            else:
                obj.__dict__[name] = value
    else:
        obj.clear()
        (obj.extend if kind_of(obj) == "list" else obj.update)(contents)


def replace_members(obj: Any, replace: Callable[[Any], Any]) -> None:
    """Pass each item or attribute through `replace`. A loop over a container can go on."""
    contents = contents_of(obj)
    target = contents if kind_of(obj) == "instance" else obj
    for key in list(contents) if isinstance(contents, dict) else range(len(contents)):
        target[key] = replace(contents[key])
    if target is contents:
        overwrite(obj, contents)


def are_identical(first: Contents, second: Contents) -> bool:
    """Whether both hold the very same objects, in the same order. Equality would confuse 1.0, 1."""
    return (
        len(first) == len(second)
        and all(map(operator.is_, first, second))
        and (isinstance(first, list) or all(map(operator.is_, first.values(), values_in(second))))
    )


def values_in(contents: Contents) -> Iterable[Any]:
    return contents.values() if isinstance(contents, dict) else contents


def objects_in(contents: Contents) -> Iterable[Any]:
    return [*contents, *contents.values()] if isinstance(contents, dict) else contents


def members_of(obj: object) -> dict[str, Any]:
    """Return a dict's items or an instance's attributes by name.

    What a mere read adds is left out: a cached property, or a `defaultdict`'s empty value.
    """
    contents = contents_of(obj)
    assert isinstance(contents, dict)
    if isinstance(obj, BaseModel):
        del contents["__pydantic_fields_set__"]
        for name in _PYDANTIC_MEMBERS:
            contents |= contents.pop(name, None) or {}
    cls: type = type(obj)
    if cls is collections.defaultdict:
        contents = {key: v for key, v in contents.items() if type(v) not in _EMPTIABLE or v}
    for name in _cached_properties_of(cls):
        contents.pop(name, None)
    return {_name_of(key): value for key, value in contents.items()}


def _name_of(key: Any) -> str:
    return key if type(key) is str else str(as_data(key, {}))


def as_data(obj: Any, seen: dict[int, Any], outer: Collection[int] = ()) -> Any:
    """Return the object as JSON data, and add each object that is part of it to `seen`, by id.

    An object that comes up again, or whose id is in `outer`, is shown as `<repeated>`.
    """
    kind = kind_of(obj)
    if kind == "atom":
        return _atom_as_data(obj)
    if kind != "tuple" and (id(obj) in seen or id(obj) in outer):
        return "<repeated>"
    seen[id(obj)] = obj
    if kind == "opaque":
        return as_data(_transparent(obj), seen, outer)
    if kind in ("dict", "instance"):
        if isinstance(obj, BaseModel):
            extras = (getattr(obj, name, None) for name in _PYDANTIC_MEMBERS)
            seen.update((id(extra), extra) for extra in extras if extra is not None)
        return {name: as_data(value, seen, outer) for name, value in members_of(obj).items()}
    items = [as_data(item, seen, outer) for item in contents_of(obj)]
    return sorted(items, key=repr) if isinstance(obj, frozenset) else items


def _atom_as_data(atom: Any) -> Any:
    if type(atom) in (str, int, bool, types.NoneType):
        return atom
    if isinstance(atom, enum.Enum):
        return as_data(atom.value, {})
    if isinstance(atom, float) and math.isfinite(atom):
        return float(f"{atom:.{_FLOAT_DIGITS}g}")
    if isinstance(atom, decimal.Decimal) and "." in str(atom) and "E" not in str(atom):
        return str(atom).rstrip("0").removesuffix(".")
    return getattr(atom, "__qualname__", None) or str(atom)


def _transparent(obj: Any) -> Any:
    """Return an opaque object's contents: as NumPy or pandas gives them, or as `copy` gets them."""
    for method in ("tolist", "to_dict"):
        if callable(convert := getattr(obj, method, None)):
            return convert()
    try:
        _, *parts = obj.__reduce_ex__(4)
    except TypeError:  # It holds a lock or a connection, which its `__deepcopy__` deals with.
        return type(obj).__name__
    return [list(part) if hasattr(part, "__next__") else part for part in parts]


@functools.cache
def _cached_properties_of(cls: type) -> list[str]:
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return [name for name, member in members if isinstance(member, functools.cached_property)]


@functools.cache
def _slots_of(cls: type) -> dict[str, types.MemberDescriptorType]:
    return {
        name: member
        for base in cls.__mro__
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__"
    }
