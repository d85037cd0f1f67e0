"""Loads `tools.py` in the sandbox, and calls its functions there. The host never imports it."""

import datetime
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld_envs.learned.spec.python.host import Database, Ending, Host, Raised
from maskworld_envs.tools import sandbox
from maskworld_envs.tools.rendering.notations import printed
from maskworld_envs.tools.runtime.calls import BadCallError
from maskworld_envs.tools.runtime.interpreter import Event
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import ToolState, as_text

FILE_NAME = "tools.py"
LIMITS = sandbox.Limits(fuel=5_000_000_000)

_MAX_TRACES = 1024
_MAX_TRACE_CHARS = 32_000
_GUEST = (Path(__file__).parent / "guest.py").read_text(encoding="utf-8")
_SETUP = f"{_GUEST}\nvariables['tools'] = Tools(call_host)"


class Result(NamedTuple):
    """The result of one call. After an exception, the state is the one from before the call."""

    state: ToolState
    reply: str | Event
    """An `Event` is a refusal."""
    error: Raised | None
    printed: str


class _Trace(NamedTuple):
    """All that one run sent, received and printed."""

    messages: list[tuple[str, str]]
    printed: str


def function_name(tool: str) -> str:
    """Return the name of the function that replaces a tool, as `get_user` does `get-user`."""
    return re.sub(r"\W|^(?=\d)", "_", tool)


class PythonTools:
    """A loaded `tools.py`. Every call starts from the interpreter as loading left it."""

    def __init__(self, source: str, spec: Spec) -> None:
        """Run the file's top level. Raises `InvalidRequestError` if that fails."""
        self.source, self._spec = source, spec
        self._traces: dict[tuple[str, datetime.date], _Trace] = {}
        host = Host(json.dumps(source))
        cell = sandbox.Cell("tools.load()", setup=_SETUP, limits=LIMITS)
        try:
            self._snapshot = host.run(cell).snapshot
            ending = host.ending
        except sandbox.LimitError as limit:
            raise InvalidRequestError(f"{FILE_NAME}: {limit}") from None
        if ending.error:
            raise InvalidRequestError(str(ending.error))
        self.functions = list(map(str, ending.value)) if isinstance(ending.value, list) else []
        """These are the names of all the file's functions, including its helpers."""
        self.tools = frozenset(t for t in spec.tools if function_name(t) in self.functions)
        """These are the tools that a function replaces."""

    @classmethod
    def read(cls, folder: Path, spec: Spec) -> Self | None:
        """Load the folder's `tools.py`, or return None if it has none."""
        path = folder / FILE_NAME
        return cls(read_text(path), spec) if path.exists() else None

    def call(
        self, state: ToolState, tool: str, arguments: Mapping[str, Any], today: datetime.date
    ) -> Result:
        """Call the tool's function. Raises `BadCallError` if it has to be stopped."""
        # Random numbers depend on the tool's earlier writes alone, so that a read changes none.
        counter = f"{FILE_NAME}/{tool}"
        writes = state.serials.get(counter, 0)
        seed = zlib.crc32(f"{state.seed}/{tool}/{writes}".encode())
        collections = [
            (name, collection.key, len(state.records[name]))
            for name, collection in self._spec.collections.items()
        ]
        start = json.dumps([function_name(tool), arguments, collections, seed])
        try:
            ending, database, output = self._run(start, state, seed, today)
            after = database.with_changes(ending.changes)
        except (sandbox.LimitError, ValueError) as error:
            raise BadCallError("tool_failed", f"{FILE_NAME}: {error}") from None
        notation, value = self._spec.tools[tool].notation, ending.value
        is_structured = isinstance(value, dict | list)
        text = printed(value, notation) if notation and is_structured else as_text(value)
        if ending.error:
            refusal = Event("invalid", tool, ending.error.refusal, None if value is None else text)
            return Result(state, refusal, ending.error, output)
        if ending.changes:
            state = replace(after, serials={**after.serials, counter: writes + 1})
        return Result(state, text, None, output)

    def _run(
        self, start: str, state: ToolState, seed: int, today: datetime.date
    ) -> tuple[Ending, Database, str]:
        """Run the call, unless an earlier run of it read the same records (a verifying trace).

        The guest is deterministic, so equal answers to its requests lead to the same ending.
        """
        if trace := self._traces.get((start, today)):
            host = Host(start, database := Database(self._spec, state))
            if all(host.answer(request) == answer for request, answer in trace.messages):
                return host.ending, database, trace.printed

        host = Host(start, database := Database(self._spec, state))
        noon = datetime.datetime.combine(today, datetime.time(12), datetime.UTC)
        cell = sandbox.Cell(
            "tools.call()", self._snapshot, now=noon, seed=seed, limits=LIMITS, takes_snapshot=False
        )
        output = host.run(cell).printed
        size = len(output) + sum(len(text) for message in host.messages for text in message)
        if size <= _MAX_TRACE_CHARS:
            if len(self._traces) >= _MAX_TRACES:
                self._traces.clear()
            self._traces[start, today] = _Trace(host.messages, output)
        return host.ending, database, output
