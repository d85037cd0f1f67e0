"""Defines a chat's events, which every chat format is first parsed into.

Providers differ mostly in their keys, so one function parses all calls, and one all replies.
"""

from dataclasses import dataclass
from typing import Any

from maskworld_envs.traces.rows import (
    LogError,
    Row,
    as_object,
    content_text,
    decode_json,
    excerpt,
    first_id,
    first_value,
    fold_keys,
    result_text,
)
from maskworld_envs.traces.trace import call_text

# These keys are spelled as `fold_keys` leaves them.
CALL_ID_KEYS = ("callid", "toolcallid", "tooluseid")
_NAME_KEYS = ("name", "toolname", "functionname", "function")
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters", "kwargs", "rawinput")
_RESULT_KEYS = ("content", "output", "response", "result")
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "none": False, "null": False}
_FAILURES = ("error", "failed", "denied", "retried", "interrupted", "skipped")


@dataclass(frozen=True, eq=False)
class ToolCall:
    id: str | None
    name: str
    arguments: Any
    message_index: int
    """Parallel calls that were made in one message share this."""
    text: str | None = None
    """This is the action as written, if it was not one call in JSON. Then `name` is empty."""

    @property
    def action(self) -> str:
        return self.text or call_text(self.name, self.arguments)


@dataclass(frozen=True, eq=False)
class ToolReply:
    call_id: str | None
    name: str | None
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Utterance:
    """An utterance is text from the system, the user or the assistant."""

    role: str
    text: str


Event = ToolCall | ToolReply | Utterance


def text_call(text: str, message_index: int) -> ToolCall:
    return ToolCall(None, "", None, message_index, text)


def parse_call(logged: Any, message_index: int) -> ToolCall:
    """Parse a call that has a name and arguments, either itself or under `function`."""
    call = fold_keys(as_object(logged))
    inner = first_value(call, "function", "custom")
    function = fold_keys(inner) if isinstance(inner, dict) else call
    name = first_value(function, *_NAME_KEYS)
    if not isinstance(name, str):
        raise LogError(f"the call {excerpt(logged)} has no name")
    arguments = first_value(function, *_ARGUMENT_KEYS)
    # Arguments that are not JSON stay text: that is the agent's mistake, and the reply shows it.
    arguments = {} if arguments is None else decode_json(arguments)
    return ToolCall(first_id(call, *CALL_ID_KEYS, "id"), name, arguments, message_index)


def parse_reply(logged: Row) -> ToolReply:
    """Parse a tool's reply. If it has an error's message and no result, that is its text."""
    reply = fold_keys(logged)
    error = first_value(reply, "error", "errortext") or reply.get("iserror")
    match error:
        case {"message": str(message)} if message:
            error = message
        case str() if error.lower() in _FLAGS:
            error = _FLAGS[error.lower()]
    status = first_value(reply, "status", "outcome")
    is_error = bool(error) or status in _FAILURES
    text = result_text(first_value(reply, *_RESULT_KEYS))
    if not text and error and not isinstance(error, int):
        text = content_text(error)
    return ToolReply(
        first_id(reply, *CALL_ID_KEYS, "id"), first_id(reply, *_NAME_KEYS), text, is_error
    )
