"""Answers the messages of `guest.py`. The code may come from anyone, so each one is checked."""

import json
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json

from maskworld_envs.tools import sandbox
from maskworld_envs.tools.expressions.evaluator import ExpressionError
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.spec.models import Create, Spec
from maskworld_envs.tools.state import Record, ToolState, as_text

_MAX_MESSAGE_CHARS = 4_000_000

Change = tuple[str, Any, dict[str, Any] | None]
"""A change has a collection, a key, and the record's new fields. A deletion has None."""


class Raised(BaseModel):
    """An exception that left the code, with the last line of the file that it came through."""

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
        place = f"tools.py, line {self.line}" if self.line else "tools.py"
        code = f", in `{self.code}`" if self.code else ""
        return f"{place}: {self.kind}: {self.message}{code}"


class Ending(BaseModel):
    """The guest's last message."""

    model_config = ConfigDict(extra="forbid")

    value: Any = None
    changes: list[Change] = []
    error: Raised | None = None


class Database:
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

    def with_changes(self, changes: list[Change]) -> ToolState:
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


class Host:
    """Hosts one run of the guest, which asks for `start`, then for records, and then ends."""

    def __init__(self, start: str, database: Database | None = None) -> None:
        self._start, self._database = start, database
        self._ending: Ending | None = None
        self._problem = ""
        self.messages: list[tuple[str, str]] = []
        """These are the guest's requests so far, each with its answer."""

    def run(self, cell: sandbox.Cell) -> sandbox.Result:
        """Run the guest. Raises `sandbox.LimitError` if it has to be stopped."""
        try:
            return sandbox.run_blocking(cell, self.answer)
        except sandbox.LimitError as limit:
            raise sandbox.LimitError(self._problem or str(limit)) from None

    @property
    def ending(self) -> Ending:
        if self._ending is None:
            raise sandbox.LimitError("RuntimeError: the code exited")
        return self._ending

    def answer(self, text: str) -> str | None:
        """Answer a message, or return None to stop the code."""
        try:
            match _parse(text):
                case ["start"]:
                    answer = self._start
                case ["end", fields]:
                    self._ending, answer = Ending.model_validate(fields), "null"
                case request if self._database:
                    answer = json.dumps(self._database.answer(request))
                case _:
                    raise ValueError("there are no records yet")
        except (ValueError, ExpressionError) as error:
            self._problem = f"RuntimeError: the code sent what cannot be used: {error}"
            return None
        self.messages.append((text, answer))
        return answer


def _parse(text: str) -> Any:
    """Parse JSON that can be stored and printed: no deep nesting, infinity or lone surrogate."""
    if len(text) > _MAX_MESSAGE_CHARS:
        raise ValueError(f"it has more than {_MAX_MESSAGE_CHARS} characters")
    message = from_json(text)
    json.dumps(message, allow_nan=False)
    return message
