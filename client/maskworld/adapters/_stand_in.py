"""Provides an import hook that serves ready-made modules in place of a package."""

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from maskworld.errors import InvalidRequestError


class StandIn(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves each module of `contents` with the given attributes.

    Entries in `sys.modules` would not do, since `importlib.reload` looks for a module again.
    """

    def __init__(self, package: str, contents: Mapping[str, Mapping[str, Any]]) -> None:
        self._package, self._contents = package, contents

    def install(self) -> None:
        if self in sys.meta_path:
            return
        if self._package in sys.modules:
            raise InvalidRequestError(f"call install() before anything imports `{self._package}`")
        sys.meta_path.insert(0, self)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname in self._contents:
            return importlib.machinery.ModuleSpec(fullname, self, is_package=True)
        if fullname.startswith(f"{self._package}."):
            raise ModuleNotFoundError(f"maskworld has no stand-in for {fullname}", name=fullname)
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._contents[module.__name__])
