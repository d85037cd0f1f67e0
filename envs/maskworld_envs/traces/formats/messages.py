"""Parses a list of chat messages into events.

Logs mix formats, so each message is looked at alone. OpenAI's Chat Completions format is the
default, and the other formats' modules read what differs from it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from maskworld_envs.traces.events import (
    CALL_ID_KEYS,
    Event,
    ToolCall,
    ToolReply,
    Utterance,
    parse_call,
    parse_reply,
)
from maskworld_envs.traces.formats import parts, responses, sharegpt
from maskworld_envs.traces.rows import (
    LogError,
    Row,
    as_list,
    content_text,
    decode_json,
    excerpt,
    first_id,
    first_value,
    fold_keys,
    normalize_row,
)

_ROLES = ("system", "user", "assistant", "tool", "function_call")
_CHAT_ID_KEYS = ("conversationid", "sessionid", "threadid", "chatid")
_ROLE_ALIASES = {
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "agent": "assistant",
    "developer": "system",
    "function": "tool",
    "observation": "tool",
    "ipython": "tool",
    "tool_response": "tool",
    "tool_result": "tool",
    "function_response": "tool",
    "tool_call": "function_call",
}


def parse_messages(messages: Sequence[Any]) -> list[Event]:
    events: list[Event] = []
    for index, message in enumerate(messages):
        events += list(_message_events(normalize_row(unwrap_message(message)), index, events))
    return events


def unwrap_message(logged: Any) -> Any:
    """Take a message out of the record that a framework or a coding agent's session puts it in."""
    match record := decode_json(logged):
        case {"lc": _, "id": [*_, str(class_name)], "kwargs": dict(fields)}:  # LangChain's `dumps`
            return {"type": class_name.removesuffix("Chunk").removesuffix("Message")} | fields
        case {"type": str(role), "data": {"content": _} as fields}:  # Its `messages_to_dict`
            return {"type": role} | fields
        case {"type": "response_item", "payload": dict(item)}:  # Codex
            return item
        case {"message": {"role": _} as message} if "role" not in record:  # Claude Code
            return message
        case {"kind": "request" | "response" as kind, "parts": list()}:  # Pydantic AI
            return record | {"role": "user" if kind == "request" else "assistant"}
    return record


def is_message(value: Any) -> bool:
    match message := unwrap_message(value):
        case {"role": _} | {"from": _, "value": _}:
            return True
        case {"type": str(role), "content": _} if role.lower() in ("human", "ai", "system", "tool"):
            return "subtype" not in message  # Claude Code's own notices look like LangChain's.
    return isinstance(message, dict) and responses.is_item(message)


def chat_id(message: Any) -> str | None:
    """Return the id of the chat that a message belongs to, in a table of many chats' messages."""
    return first_id(fold_keys(message), *_CHAT_ID_KEYS) if isinstance(message, dict) else None


def standard_role(written: str) -> str:
    role = written.strip().lower()
    return _ROLE_ALIASES.get(role, role)


def _message_events(message: Row, index: int, earlier: Sequence[Event]) -> Iterator[Event]:
    if responses.is_item(message):
        yield from responses.item_events(message, index)
        return
    role = _role(message, earlier)
    content = decode_json(message.get("parts")) or first_value(message, "content", "value")
    if "parts" not in message and "toolinvocations" in message:  # Vercel's AI SDK before 4.2
        content = [*as_list(message["toolinvocations"]), *as_list(content)]
    if not earlier and isinstance(instructions := message.get("instructions"), str):
        yield Utterance("system", instructions)  # Pydantic AI repeats them in every request.
    if role == "function_call":
        yield from sharegpt.function_calls(content, index)
        return

    events: list[Event] = [Utterance(role, content_text(content))]
    if (content_parts := parts.as_parts(content)) is not None:
        events = list(parts.part_events(role, content_parts, index))
    text = "\n".join(e.text for e in events if isinstance(e, Utterance) and e.role == role)
    if any(isinstance(event, ToolReply) for event in events):
        yield from events
    elif role == "tool":
        yield from _replies(message, text if "parts" in message else content_text(content), earlier)
    elif role == "user" and sharegpt.is_tagged_reply(text):
        yield from _replies(message, text, earlier)
    elif calls := _listed_calls(message):  # Some frameworks repeat them among the parts.
        yield Utterance(role, text)
        yield from (parse_call(call, index) for call in calls)
    else:
        yield from events
        if role == "assistant" and not any(isinstance(event, ToolCall) for event in events):
            yield from sharegpt.tagged_calls(text, index)


def _role(message: Row, earlier: Sequence[Event]) -> str:
    """Return the role. LangChain writes it under `type`, or puts a tool's name in its place."""
    written = first_value(message, "from", "role", "type")
    if not isinstance(written, str):
        raise LogError(f"the message {excerpt(message)} has no role")
    role = standard_role(written)
    if role not in _ROLES and any(isinstance(e, ToolCall) and e.name == written for e in earlier):
        return "tool"
    return role


def _listed_calls(message: Row) -> list[Any]:
    calls = first_value(message, "tool_calls", "toolcalls") or message.get("function_call")
    match message:
        case {"additional_kwargs": {"tool_calls": list(langchain_calls)}} if not calls:
            return langchain_calls
    # LangChain keeps calls whose arguments are not JSON apart, and they may be answered too.
    return as_list(decode_json(calls)) + as_list(message.get("invalid_tool_calls"))


def _replies(message: Row, text: str, earlier: Sequence[Event]) -> Iterator[ToolReply]:
    call_id = first_id(fold_keys(message), *CALL_ID_KEYS)
    if call_id is None and sharegpt.is_tagged_reply(text):
        yield from sharegpt.tagged_replies(text)
    elif replies := sharegpt.parallel_replies(text, earlier, alternates="from" in message):
        yield from replies
    else:
        reply = parse_reply(message | {"content": text})
        yield replace(reply, call_id=call_id or _id_if_of_a_call(message, earlier))


def _id_if_of_a_call(message: Row, earlier: Sequence[Event]) -> str | None:
    """Return a reply's plain `id` if it is a call's. In some logs it is the message's own."""
    own_id = first_id(message, "id")
    if own_id and any(isinstance(e, ToolCall) and e.id == own_id for e in reversed(earlier)):
        return own_id
    return None
