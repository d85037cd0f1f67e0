"""Reads the items of OpenAI's Responses API. Its `message` items read as any chat message does."""

from collections.abc import Iterator

from maskworld_envs.traces.events import Event, ToolCall, parse_call, parse_reply
from maskworld_envs.traces.rows import Row, first_id, first_value

_FUNCTION_CALLS = ("function_call", "custom_tool_call")
# The API defines these tools, and the user's code runs them. Their calls have no `name`.
_BUILT_IN_CALLS = ("shell_call", "local_shell_call", "apply_patch_call", "computer_call")
_ITEM_SUFFIXES = ("_call", "_output", "_request", "_response", "_tools", "_reference")
_OTHER_ITEMS = ("reasoning", "compaction", "compaction_trigger", "program")


def is_item(message: Row) -> bool:
    """Tell whether this is an item other than a message."""
    match message:
        case {"type": "function_call", "name": _} | {"type": "function_call_output" | "reasoning"}:
            return True
        case {"type": str(kind)} if not message.keys() & {"role", "from"}:
            return kind.endswith(_ITEM_SUFFIXES) or kind in _OTHER_ITEMS
    return False


def item_events(item: Row, index: int) -> Iterator[Event]:
    """Yield an item's events. Reasoning and OpenAI's hosted tools, such as search, give none."""
    kind, call_id = item["type"], first_id(item, "call_id", "id")
    if kind in _FUNCTION_CALLS:
        yield parse_call(item, index)
    elif kind in _BUILT_IN_CALLS:
        arguments = first_value(item, "action", "operation") or {}
        yield ToolCall(call_id, kind.removesuffix("_call"), arguments, index)
    elif kind == "mcp_call":
        yield parse_call(item, index)
        yield parse_reply(item)
    elif kind.removesuffix("_output") in (*_FUNCTION_CALLS, *_BUILT_IN_CALLS):
        yield parse_reply(item)
