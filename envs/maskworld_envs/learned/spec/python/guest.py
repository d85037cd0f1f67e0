"""Loads `tools.py` and calls its functions. This file runs in the sandbox, never on the host.

A function's `state` fetches each record from the host when it is first used, and only the records
that have changed go back. A call therefore costs nothing for the records that it leaves alone.
"""

import gc
import json
import linecache
import random
import sys
import traceback
import types
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

FILE_NAME = "tools.py"

Row = dict[str, Any]
Ask = Callable[..., Any]


class Collection(MutableMapping[Any, Row]):
    """A collection's records by their keys. As in a spec, `7` and `"7"` are the same key."""

    def __init__(self, ask: Ask, name: str, key_field: str, size: int) -> None:
        self._ask, self._name, self._key_field, self._size = ask, name, key_field, size
        self._rows: dict[str, Row] = {}
        self._keys: dict[str, Any] = {}
        self._originals: dict[str, str | None] = {}
        """This holds each fetched record as JSON, or None if there was none or it is deleted."""
        self._deleted: list[Any] = []
        self._is_whole = False

    def new_key(self) -> Any:
        """Return the key that the collection's next record gets."""
        return self._ask("new_key", self._name)

    def __getitem__(self, key: Any) -> Row:
        if (text := self._fetch(key)) not in self._rows:
            raise KeyError(key)
        return self._rows[text]

    def __setitem__(self, key: Any, row: Row) -> None:
        if not isinstance(row, dict):
            raise TypeError(f"a record is a dict, not a {type(row).__name__}")
        text = self._fetch(key)
        self._size += text not in self._rows
        self._rows[text] = row
        self._keys.setdefault(text, key)

    def __delitem__(self, key: Any) -> None:
        if self._rows.pop(text := self._fetch(key), None) is None:
            raise KeyError(key)
        self._size -= 1
        self._originals[text] = None
        self._deleted.append(key)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        if not self._is_whole:
            stored = self._ask("all", self._name)
            for text, original in stored.items():
                if text not in self._originals:
                    self._keep(text, original)
            order = [text for text in stored if self._originals[text] is not None]
            self._rows = {text: self._rows[text] for text in order} | self._rows
            self._is_whole = True
        return iter([self._keys[text] for text in self._rows])

    def changes(self) -> Iterator[tuple[str, Any, Row | None]]:
        """Yield the collection, key and fields of each changed record. A deleted one has None."""
        for key in self._deleted:
            yield self._name, key, None
        for text, row in self._rows.items():
            if json.dumps(row) != self._originals.get(text):
                yield self._name, self._keys[text], row

    def _fetch(self, key: Any) -> str:
        """Fetch the record with this key, unless that has been done. Return the key as text."""
        text = key if isinstance(key, str) else json.dumps(key, ensure_ascii=False)
        if not self._is_whole and text not in self._originals:
            self._keep(text, self._ask("get", self._name, text))
        return text

    def _keep(self, text: str, original: str | None) -> None:
        self._originals[text] = original
        if original is not None:
            self._rows[text] = row = json.loads(original)
            self._keys[text] = row.get(self._key_field, text)


class Tools:
    """The module `tools.py`, and the link to the host."""

    def __init__(self, call_host: Callable[[str], str]) -> None:
        self._call_host = call_host
        self._module = sys.modules["tools"] = types.ModuleType("tools")

    def load(self) -> None:
        """Run the file, and report the names of its functions."""
        source = self._ask("start")
        linecache.cache[FILE_NAME] = (len(source), None, source.split("\n"), FILE_NAME)
        try:
            exec(compile(source, FILE_NAME, "exec"), vars(self._module))
        except Exception as error:
            self._ask("end", _failure(error))
            return
        own = vars(self._module).items()
        names = [name for name, value in own if getattr(value, "__module__", None) == "tools"]
        self._ask("end", {"value": [name for name in names if callable(vars(self._module)[name])]})
        gc.freeze()  # Each call ends with a collection, which then skips all that is loaded.

    def call(self) -> None:
        """Call one function, and report its result and the records that it changed."""
        name, arguments, collections, seed = self._ask("start")
        random.seed(seed)
        tables = [Collection(self._ask, *collection) for collection in collections]
        state = {name: table for (name, *_), table in zip(collections, tables, strict=True)}
        try:
            value = getattr(self._module, name)(types.MappingProxyType(state), **arguments)
            changes = [change for table in tables for change in table.changes()]
            self._ask("end", {"value": value, "changes": changes})
        except Exception as error:
            self._ask("end", _failure(error))

    def _ask(self, *message: Any) -> Any:
        return json.loads(self._call_host(json.dumps(message, allow_nan=False, default=_as_dict)))


def _as_dict(value: Any) -> dict[Any, Row]:
    if not isinstance(value, Collection):
        raise TypeError(f"a {type(value).__name__} is no JSON value")
    return dict(value)


def _failure(error: Exception) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.lineno, frame.line) for frame in frames if frame.filename == FILE_NAME]
    message = str(error)
    if isinstance(error, SyntaxError) and not places:
        places, message = [(error.lineno, error.text)], error.msg
    line, code = places[-1] if places else (None, None)
    place = {"line": line, "code": (code or "").strip()}
    reply = getattr(error, "reply", None)
    return {"error": {"kind": type(error).__name__, "message": message, **place}, "value": reply}
