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
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.functions.objects import kind_of

_DATA = (BaseModel, types.SimpleNamespace, itertools.count, random.Random, np.ndarray)
_BYTES_CHECKED_PER_CALL = 2000
"""More data than this is checked less often, so that the average call's cost stays the same."""

_Fingerprints = set[tuple[str, bytes]]


class OutsideData:
    """The variables of the tools' closures and modules, and of the modules in the same folders."""

    def __init__(self, tools: Iterable[Callable[..., Any]]) -> None:
        functions = {function for tool in tools for function in (tool, inspect.unwrap(tool))}
        self._functions = list(filter(inspect.isfunction, functions))
        self._calls_to_skip = Counter[str]()
        self._last: _Fingerprints | None = None
        self._unchecked_tools: set[str] = set()
        """These have been called since `_last` was taken."""
        self._changed_by_tasks: set[str] = set()
        self._faults: dict[str, str] = {}

    @contextlib.contextmanager
    def unchanged_by(self, tool: str) -> Iterator[None]:
        """Raise if this call of a tool, or an earlier one, is seen to change a variable."""
        with self._watching(tool) as changed:
            self._unchecked_tools.add(tool)
            yield
        self._blame({tool}, changed)
        if fault := self._faults.get(tool):
            raise InvalidRequestError(
                f"the tool {fault}, which all episodes share. Keep all that changes in the state, "
                "and caches in `functools.cache`"
            )

    @contextlib.contextmanager
    def changed_by_task(self, part: str) -> Iterator[None]:
        """Note what a task's own code changes, so that no tool is blamed for it."""
        with self._watching(f"a task's {part}") as changed:
            yield
        self._changed_by_tasks |= changed

    @contextlib.contextmanager
    def _watching(self, caller: str) -> Iterator[set[str]]:
        """Yield a set that gets the variables which the block changes, if it is due for a check.

        A check also finds what has changed since the last one, but for what tasks change too.
        """
        changed: set[str] = set()
        if self._calls_to_skip[caller]:
            self._calls_to_skip[caller] -= 1
            yield changed
            return
        before, last, self._last = self._fingerprints(), self._last, None
        if last is not None:
            self._blame(self._unchecked_tools, _changed(last, before) - self._changed_by_tasks)
        yield changed
        self._last, self._unchecked_tools = self._fingerprints(), set()
        changed |= _changed(before, self._last)
        size = sum(len(data) for _, data in before)
        self._calls_to_skip[caller] = size // _BYTES_CHECKED_PER_CALL

    def _blame(self, tools: set[str], variables: set[str]) -> None:
        suspects = " or ".join(f"`{tool}`" for tool in sorted(tools))
        for tool in tools if variables else ():
            self._faults.setdefault(tool, f"{suspects} changes `{min(variables)}`")

    @functools.cached_property
    def _modules(self) -> dict[str, dict[str, Any]]:
        """Return the globals of each module that is watched, by its name."""
        folders = {Path(function.__code__.co_filename).parent for function in self._functions}
        loaded = {n: vars(m) for n, m in list(sys.modules.items()) if type(m) is types.ModuleType}
        files = {name: Path(scope.get("__file__") or os.devnull) for name, scope in loaded.items()}
        neighbours = {name: loaded[name] for name, file in files.items() if file.parent in folders}
        return neighbours | {f.__module__: f.__globals__ for f in self._functions}

    def _fingerprints(self) -> _Fingerprints:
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


def _changed(before: _Fingerprints, after: _Fingerprints) -> set[str]:
    return {name for name, _ in before ^ after}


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
