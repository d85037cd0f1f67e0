"""Calls the functions of `tools.py` in the sandbox, and applies what they change to the state.

The file may come from anyone, so the host never imports it, and checks all that it sends back.
"""

import datetime
import json
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld_envs.tools import sandbox
from maskworld_envs.tools.expressions.evaluator import ExpressionError
from maskworld_envs.tools.rendering.notations import printed
from maskworld_envs.tools.runtime.calls import BadCallError
from maskworld_envs.tools.runtime.interpreter import Event, Interpreter
from maskworld_envs.tools.spec.models import Create, Spec
from maskworld_envs.tools.state import Record, ToolState, as_text

FILE_NAME = "tools.py"
LIMITS = sandbox.Limits(fuel=5_000_000_000)

_MAX_MESSAGE_CHARS = 4_000_000
_SETUP = (Path(__file__).parent / "guest.py").read_text(encoding="utf-8") + (
    "\nvariables['tools'] = Tools(call_host)"
)


class Raised(BaseModel):
    """An exception that left the code, with the last line of `tools.py` that it came through."""

    kind: str
    message: str
    line: int | None = None
    code: str = ""

    @property
    def refusal(self) -> str:
        """The message for the policy, which names the exception if it would else say too little."""
        is_telling = self.message and self.kind != "KeyError"
        return self.message if is_telling else f"{self.kind}: {self.message}"

    def __str__(self) -> str:
        place = f"{FILE_NAME}, line {self.line}" if self.line else FILE_NAME
        return f"{place}: {self.kind}: {self.message}" + (
            f", in `{self.code}`" if self.code else ""
        )


class Result(NamedTuple):
    """The result of one call. After an exception, the state is the one from before the call."""

    state: ToolState
    reply: str | Event
    """An `Event` is a refusal."""
    error: Raised | None
    printed: str


class _Ending(BaseModel):
    """The last message from the sandbox. A change is a collection, a key, and the new fields."""

    model_config = ConfigDict(extra="forbid")

    value: Any = None
    changes: list[tuple[str, Any, dict[str, Any] | None]] = []
    error: Raised | None = None


def function_name(tool: str) -> str:
    """Return the name of the function that replaces a tool, as `get_user` does `get-user`."""
    return re.sub(r"\W|^(?=\d)", "_", tool)


class PythonTools:
    """A loaded `tools.py`. Every call starts from the interpreter as loading left it."""

    def __init__(self, source: str, spec: Spec) -> None:
        """Run the file's top level. Raises `InvalidRequestError` if that fails."""
        self.source, self._spec = source, spec
        try:
            cell = sandbox.Cell("tools.load()", setup=_SETUP, limits=LIMITS)
            ending, result = _run(cell, source, _no_records)
        except sandbox.LimitError as limit:
            raise InvalidRequestError(f"{FILE_NAME}: {limit}") from None
        if ending.error:
            raise InvalidRequestError(str(ending.error))
        self._snapshot = result.snapshot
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
        noon = datetime.datetime.combine(today, datetime.time(12), datetime.UTC)
        cell = sandbox.Cell(
            "tools.call()", self._snapshot, now=noon, seed=seed, limits=LIMITS, takes_snapshot=False
        )
        collections = [
            (name, collection.key, len(state.records[name]))
            for name, collection in self._spec.collections.items()
        ]
        database = _Database(self._spec, state)
        start = (function_name(tool), arguments, collections, seed)
        try:
            ending, result = _run(cell, start, database.answer)
            after = database.with_changes(ending.changes)
        except (sandbox.LimitError, ValueError) as error:
            raise BadCallError("tool_failed", f"{FILE_NAME}: {error}") from None
        if ending.error:
            refusal = Event("invalid", tool, exact=ending.error.refusal)
            return Result(state, refusal, ending.error, result.printed)
        if ending.changes:
            state = replace(after, serials={**after.serials, counter: writes + 1})
        notation, value = self._spec.tools[tool].notation, ending.value
        is_structured = isinstance(value, dict | list)
        text = printed(value, notation) if notation and is_structured else as_text(value)
        return Result(state, text, None, result.printed)


class _Database:
    """Serves one call's requests for records. It leaves the state that it is given unchanged."""

    def __init__(self, spec: Spec, state: ToolState) -> None:
        self._spec, self._state = spec, state
        self._key_maker = Interpreter(spec, state, {})
        self._listed: set[str] = set()

    def answer(self, request: Any) -> Any:
        """Answer a request of `guest.Collection`. Raises `ValueError` for anything else."""
        records = self._state.records
        match request:
            case ["get", str(name), str(key)] if name in records:
                record = records[name].get(key)
                return None if record is None else json.dumps(record)
            # No fuel pays for this work, so a call may ask for it only once.
            case ["all", str(name)] if name in records and name not in self._listed:
                self._listed.add(name)
                return {key: json.dumps(record) for key, record in records[name].items()}
            case ["new_key", str(name)] if name in records:
                self._key_maker.perform([Create.model_validate({"create": name, "as": "new"})])
                return self._key_maker.names["new"][self._spec.collections[name].key]
        raise ValueError("the request is unknown")

    def with_changes(self, changes: list[tuple[str, Any, dict[str, Any] | None]]) -> ToolState:
        """Return the state after the changes. Raises `ValueError` if one of them is impossible."""
        state, names = self._state, {name for name, _, _ in changes}
        if unknown := names - state.records.keys():
            raise ValueError(f"there is no collection `{min(unknown)}`")
        tables = {name: dict(state.records[name]) for name in names}
        deleted: set[tuple[str, str]] = set()
        for name, key, fields in changes:
            key_field, text = self._spec.collections[name].key, as_text(key)
            if fields is None:
                tables[name].pop(text, None)
                deleted.add((name, text))
            elif as_text(fields.setdefault(key_field, key)) == text:
                tables[name][text] = Record(name, key, fields)
                deleted.discard((name, text))
            else:
                raise ValueError(f"the record under the key {text} has another `{key_field}`")
        return replace(
            state,
            records={**state.records, **tables},
            deleted=state.deleted | deleted if deleted else state.deleted,
            serials=self._key_maker.state.serials,
        )


def _no_records(request: Any) -> None:
    raise ValueError("there are no records yet")


def _run(
    cell: sandbox.Cell, start: Any, answer: Callable[[Any], Any]
) -> tuple[_Ending, sandbox.Result]:
    """Run a method of `guest.Tools`, which asks for `start`, then for records, and then ends."""
    ending: _Ending | None = None
    problem = ""

    def host(text: str) -> str | None:
        nonlocal ending, problem
        try:
            match _parse(text):
                case ["start"]:
                    return json.dumps(start)
                case ["end", fields]:
                    ending = _Ending.model_validate(fields)
                    return "null"
                case request:
                    return json.dumps(answer(request))
        except (ValueError, ExpressionError) as error:
            problem = f"RuntimeError: the code sent what cannot be used: {error}"
            return None

    try:
        result = sandbox.run_blocking(cell, host)
    except sandbox.LimitError as limit:
        raise sandbox.LimitError(problem or str(limit)) from None
    if ending is None:
        raise sandbox.LimitError(f"RuntimeError: the code exited. {result.error}".strip())
    return ending, result


def _parse(text: str) -> Any:
    """Parse JSON that can be stored and printed: no deep nesting, infinity or lone surrogate."""
    if len(text) > _MAX_MESSAGE_CHARS:
        raise ValueError(f"it has more than {_MAX_MESSAGE_CHARS} characters")
    message = from_json(text)
    json.dumps(message, allow_nan=False)
    return message
