"""Reads logs with a row for each call to a model's API, so that a chat takes several rows.

The rows of a chat are linked by `previous_response_id`, or else by the history that each repeats.
"""

import hashlib
import json

from maskworld_envs.traces.events import Event, ToolCall, ToolReply, Utterance
from maskworld_envs.traces.formats import chats, requests
from maskworld_envs.traces.formats.messages import parse_messages
from maskworld_envs.traces.rows import (
    Row,
    as_number,
    decode_json,
    first_id,
    first_value,
    normalize_row,
)
from maskworld_envs.traces.spans import bedrock
from maskworld_envs.traces.spans.span import ModelCall, Span, parse_time

_FORMATS = {
    "response": "OpenAI Responses",
    "chat.completion": "OpenAI chat",
    "message": "Anthropic Messages",
}
_EPISODE_COLUMNS = {"reward", "task_id", "ground_truth"}


def read_api_call(row: Row) -> tuple[str, Span] | None:
    """Return the format's name and the call, or None for a whole chat or any other row."""
    if row.get("schemaType") == "ModelInvocationLog":
        format_name, call_id, time = "Bedrock", row.get("requestId"), row.get("timestamp")
        row = bedrock.as_api_call(row)
        response = row["response"]
    else:
        match response := decode_json(row.get("response")) or row:
            case {"id": call_id, "object": str(kind)} | {"id": call_id, "type": str(kind)}:
                format_name = _FORMATS.get(kind, "")
            case {"responseId": call_id} | {"response_id": call_id, "candidates": _}:
                format_name = "Gemini"
            case {"ResponseMetadata": {"RequestId": call_id}}:
                format_name = "Bedrock"
            case _:
                return None
        time = first_value(response, "created_at", "created")
    if not format_name or not call_id or (request := chats.as_chat(normalize_row(row))) is None:
        return None
    outputs = chats.response_events(request)
    previous_id = first_id(response | request, "previous_response_id")
    ran_tools = any(isinstance(event, ToolReply) for event in outputs)
    if not previous_id and (ran_tools or _EPISODE_COLUMNS & row.keys()):
        return None
    inputs = parse_messages(request["messages"])
    call = ModelCall(
        inputs,
        outputs,
        system_prompt=requests.system_prompt(request) or requests.system_prompt(response),
        tools=requests.tool_definitions(request) or response.get("tools"),
        is_continuation=bool(previous_id),
    )
    return format_name, Span(
        trace_id=str(call_id),
        id=_digest([_content(event) for event in inputs + outputs]),  # A mock repeats its id.
        start=parse_time(time),
        session_id=_opening(inputs + outputs),
        previous_trace_id=previous_id,
        model_call=call,
        reward=as_number(row.get("reward")),
    )


def _opening(events: list[Event]) -> str | None:
    """Identify a chat by its first user turn and first call, which later requests repeat."""
    said = [e.text for e in events if isinstance(e, Utterance) and e.role == "user"]
    call = next((event for event in events if isinstance(event, ToolCall)), None)
    return _digest([*said[:1], call.id, call.action]) if call else None


def _content(event: Event) -> str:
    return event.action if isinstance(event, ToolCall) else event.text


def _digest(texts: list[str | None]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()
