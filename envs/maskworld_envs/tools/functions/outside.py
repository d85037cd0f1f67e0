"""Notices a tool that keeps data outside the state, such as in a module-level dict.

Such data is shared by all episodes, and no goal sees it, so the world's rewards would be wrong.
"""

import contextlib
import dataclasses
import functools
import inspect
import io
import itertools
import os
import pickle
import random
import sys
import types
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.functions.objects import kind_of

_DATA = (BaseModel, types.SimpleNamespace, itertools.count, random.Random, np.ndarray)
_BYTES_CHECKED_PER_CALL = 2000
"""More data than this is checked less often, so that the average call's cost stays the same."""


class OutsideData:
    """The variables of a tool's closure, of its module, and of the modules in the same folder."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = function.__name__
        self._functions = list(filter(inspect.isfunction, {function, inspect.unwrap(function)}))
        self._calls_to_skip = 0
        self._changed: set[str] = set()

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raise if the block, or an earlier one, is seen to change a variable."""
        if self._calls_to_skip:
            self._calls_to_skip -= 1
            yield
        else:
            before = self._fingerprints()
            yield
            self._changed |= {name for name, _ in before ^ self._fingerprints()}
            self._calls_to_skip = sum(len(data) for _, data in before) // _BYTES_CHECKED_PER_CALL
        if self._changed:
            raise InvalidRequestError(
                f"the tool `{self._name}` changes `{min(self._changed)}`, which all episodes "
                "share. Keep all that changes in the state, and caches in `functools.cache`"
            )

    @functools.cached_property
    def _modules(self) -> dict[str, dict[str, Any]]:
        """Return the globals of each module that is watched, by its name."""
        folders = {Path(function.__code__.co_filename).parent for function in self._functions}
        loaded = {n: vars(m) for n, m in list(sys.modules.items()) if type(m) is types.ModuleType}
        files = {name: Path(scope.get("__file__") or os.devnull) for name, scope in loaded.items()}
        neighbours = {name: loaded[name] for name, file in files.items() if file.parent in folders}
        return neighbours | {f.__module__: f.__globals__ for f in self._functions}

    def _fingerprints(self) -> set[tuple[str, bytes]]:
        scopes = [*self._modules.values(), *(dict(_closure_of(f)) for f in self._functions)]
        return {
            (name, _Fingerprinter(self._modules).of(value))
            for variables in scopes
            for name, value in list(variables.items())
            if not name.startswith("__") and _is_data(value, self._modules)
        }


class _Fingerprinter(pickle.Pickler):
    """Pickles a value's data, which is never loaded. A logger or a client in it is only named."""

    def __init__(self, own_modules: Container[str]) -> None:
        self._file, self._own_modules = io.BytesIO(), own_modules
        super().__init__(self._file)

    def of(self, value: Any) -> bytes:
        with contextlib.suppress(Exception):  # What has been written until then still counts.
            self.dump(value)
        return self._file.getvalue()

    def reducer_override(self, obj: Any) -> Any:
        if obj is str or _is_data(obj, self._own_modules):
            return NotImplemented
        return str, (type(obj).__name__,)


def _closure_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The variable is not set yet.
            yield name, cell.cell_contents


def _is_data(obj: Any, own_modules: Container[str]) -> bool:
    cls = type(obj)
    if callable(obj) or cls.__module__.startswith("maskworld_envs."):
        return False
    is_plain = kind_of(obj) not in ("instance", "opaque") or issubclass(cls, _DATA)
    return is_plain or dataclasses.is_dataclass(cls) or cls.__module__ in own_modules
