"""Reads tool use that is written as text: ShareGPT's turns, and Hermes-style tags in any chat."""

import ast
import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from maskworld.actions import final_answer
from maskworld_envs.traces.events import Event, ToolCall, ToolReply, parse_call, text_call
from maskworld_envs.traces.rows import (
    MALFORMED,
    as_list,
    decode_json,
    first_id,
    load_json,
    result_text,
)
from maskworld_envs.traces.tool_definitions import listed_tools

_REPLY_KEYS = {"name", "content", "tool_call_id"}


def function_calls(content: Any, index: int) -> list[ToolCall]:
    """Parse a `function_call` turn, which holds JSON or tags that reasoning may precede."""
    calls = decode_json(content)
    if isinstance(calls, str):
        if tagged := tagged_calls(calls, index):
            return tagged
        calls = _decode(final_answer(calls))
    return [_call(call, index) for call in as_list(calls)]


def tagged_calls(text: str, index: int) -> list[ToolCall]:
    """Parse the calls in `<tool_call>` tags, except those that the model only thought about."""
    if "<tool_call>" not in text:
        return []
    return [_call(_decode(part), index) for part in _tag_contents(final_answer(text), "tool_call")]


def tagged_tools(system_prompt: str) -> list[dict[str, Any]]:
    """Parse a prompt's last `<tools>` tag, which holds a list or one definition on each line."""
    for listed in _tag_contents(system_prompt, "tools")[-1:]:
        for definitions in (_decode(listed), list(filter(str.strip, listed.splitlines()))):
            if tools := listed_tools(definitions):  # A prompt may list its tools in prose.
                return tools
    return []


def is_tagged_reply(text: str) -> bool:
    return text.lstrip().startswith("<tool_response>")


def tagged_replies(text: str) -> Iterator[ToolReply]:
    for part in _tag_contents(text, "tool_response"):
        yield _named_reply(decode_json(part)) or ToolReply(None, None, part)


def parallel_replies(text: str, earlier: Sequence[Event], *, alternates: bool) -> list[ToolReply]:
    """Split an observation that lists the replies to parallel calls. One reply gives nothing.

    A format whose roles must alternate, as ShareGPT's do, has no other way to write several
    replies. In any other, a list is split only if its items name the tools that were called.
    """
    if not earlier or not isinstance(last := earlier[-1], ToolCall):
        return []
    calls = [
        e for e in earlier if isinstance(e, ToolCall) and e.message_index == last.message_index
    ]
    parts = decode_json(text)
    if len(calls) < 2 or not isinstance(parts, list) or len(parts) != len(calls):
        return []
    named = [reply for part in parts if (reply := _named_reply(part))]
    if Counter(reply.name for reply in named) == Counter(call.name for call in calls):
        return named
    return [ToolReply(None, None, result_text(part)) for part in parts] if alternates else []


def _named_reply(value: Any) -> ToolReply | None:
    match value:
        case {"name": str(name), "content": content} if value.keys() <= _REPLY_KEYS:
            return ToolReply(first_id(value, "tool_call_id"), name, result_text(content))
    return None


def _call(logged: Any, index: int) -> ToolCall:
    return text_call(logged, index) if isinstance(logged, str) else parse_call(logged, index)


def _decode(text: str) -> Any:
    """Parse JSON, or the `repr` of a dict or a list, which many data sets have in its place."""
    if isinstance(value := decode_json(text), str) and text.startswith(("{'", "[{'")):
        with contextlib.suppress(SyntaxError, MemoryError, *MALFORMED):
            return load_json(json.dumps(ast.literal_eval(text)))
    return value


def _tag_contents(text: str, tag: str) -> list[str]:
    return [part.partition(f"</{tag}>")[0].strip() for part in text.split(f"<{tag}>")[1:]]
