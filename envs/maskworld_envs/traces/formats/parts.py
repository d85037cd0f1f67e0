"""Reads content that is a list of parts: Anthropic's blocks, and their like in other APIs."""

import itertools
from collections.abc import Iterator
from typing import Any

from maskworld_envs.traces.events import Event, Utterance, parse_call, parse_reply
from maskworld_envs.traces.rows import (
    Row,
    decode_json,
    first_value,
    is_bedrock_text,
    object_list,
    result_text,
)

ANTHROPIC_TOOL_BLOCKS = ("tool_use", "tool_result", "mcp_tool_use", "mcp_tool_result")

_CALLS = ("tool_use", "mcp_tool_use", "tool_call", "tool-call")
_REPLIES = ("tool_result", "mcp_tool_result", "tool_call_response", "tool-result", "tool-return")
_ANSWERED_STATES = ("result", "output-available", "output-error")


def as_parts(content: Any) -> list[Any] | None:
    """Return the content's parts, or None for plain text. A table stores parts as JSON text."""
    if isinstance(content, list):
        return content
    if not isinstance(content, str) or not content.lstrip().startswith("["):
        return None
    match parts := decode_json(content):
        case [{"type": "text", "text": _} | {"type": "thinking", "thinking": _}, *_]:
            return list(parts)
        case [dict(), *_] if any(map(_is_tool_part, parts)) or all(map(is_bedrock_text, parts)):
            return list(parts)
    return None


def part_events(role: str, parts: list[Any], index: int) -> Iterator[Event]:
    """Yield the parts' events, joining adjacent texts into one utterance.

    Reasoning, media and the tools that the provider runs itself give no event.
    """
    parsed = [found for part in parts for found in _parse_part(part, index)]
    for is_text, group in itertools.groupby(parsed, lambda found: isinstance(found, str)):
        if is_text:
            yield Utterance(role, "\n".join(map(str, group)))
        else:
            yield from (event for event in group if not isinstance(event, str))


def parts_text(parts: list[Any]) -> str:
    return "\n".join(e.text for e in part_events("", parts, 0) if isinstance(e, Utterance))


def _is_tool_part(part: Any) -> bool:
    match part:
        case {"toolUse": _} | {"toolResult": _} | {"type": _, "toolCallId": _}:
            return True
    return isinstance(part, dict) and part.get("type") in ANTHROPIC_TOOL_BLOCKS


def _parse_part(part: Any, index: int) -> Iterator[Event | str]:
    match part:
        case str():
            yield part
        case {"part_kind": kind} if "type" not in part:  # Pydantic AI
            yield from _parse_part(part | {"type": kind}, index)
        case {"thought": True} | {"providerExecuted": True}:
            pass
        case {"type": "reasoning" | "reasoning_text" | "thinking"}:
            pass
        # Vercel's UI messages hold a call and its reply in one part.
        case {"toolInvocation": dict(inner)} | ({"toolCallId": _, "state": _} as inner):
            yield from _invocation_events(inner, index)
        # Calls
        case {"function_call": dict(call)} | {"functionCall": dict(call)} | {"toolUse": dict(call)}:
            yield parse_call(call, index)
        case {"type": kind} if kind in _CALLS:
            yield parse_call(part.get("value", part), index)  # LLaMA-Factory has a `value`.
        # Replies
        case {"function_response": dict(reply)} | {"functionResponse": dict(reply)}:
            yield parse_reply(reply)
        case {"toolResult": dict(reply)}:
            blocks = (first_value(block, "text", "json") for block in object_list(reply, "content"))
            yield parse_reply(reply | {"content": "\n".join(map(result_text, blocks))})
        case {"type": "tool-result", "output": {"type": str(kind), "value": value}}:
            yield parse_reply(part | {"output": value, "isError": kind.startswith("error")})
        case {"type": "retry-prompt", "tool_name": str()}:
            yield parse_reply(part | {"is_error": True})
        case {"type": kind} if kind in _REPLIES:
            yield parse_reply(part)
        # Text
        case {"type": "system-prompt", "content": str(text)}:
            yield Utterance("system", text)
        case {"type": "user-prompt", "content": list(items)}:
            yield parts_text(items)
        case (
            {"text": str(text)}
            | {"type": "text", "value": str(text)}
            | {"type": "text" | "user-prompt", "content": str(text)}
            | {"type": "refusal", "refusal": str(text)}
        ):
            yield text


def _invocation_events(part: Row, index: int) -> Iterator[Event]:
    """Since version 5 of the AI SDK, the part's type names the tool, as in `tool-search`."""
    part = {"toolName": str(part.get("type")).removeprefix("tool-")} | part
    yield parse_call(part, index)
    if part.get("state") in _ANSWERED_STATES:
        yield parse_reply(part)
