"""Reads a row that holds a chat, or an API request with its response."""

from typing import Any

from maskworld_envs.traces.accounting import find_calls
from maskworld_envs.traces.chat import Chat
from maskworld_envs.traces.events import Event, Utterance, parse_call
from maskworld_envs.traces.formats import requests, responses, sharegpt
from maskworld_envs.traces.formats.messages import is_message, parse_messages, unwrap_message
from maskworld_envs.traces.formats.parts import ANTHROPIC_TOOL_BLOCKS, as_parts
from maskworld_envs.traces.formats.predictions import read_mdlm_row
from maskworld_envs.traces.rows import (
    MALFORMED,
    Row,
    as_list,
    as_number,
    content_text,
    decode_json,
    first_value,
    fold_keys,
    normalize_row,
)
from maskworld_envs.traces.trace import GroundTruth, Trace, call_text

_REQUEST_KEYS = ("request", "responses_create_params", "body", "params")
_FORMATS_BY_PART_KEY = {
    "partkind": "Pydantic AI",
    "functioncall": "Gemini",
    "tooluse": "Bedrock",
    "toolcallid": "Vercel AI SDK",
    "toolinvocation": "Vercel AI SDK",
}


def as_chat(row: Row) -> Row | None:
    """Give a chat one shape: the request's fields at the top, and its `messages` as a list."""
    nested = (decode_json(row.get(key)) for key in _REQUEST_KEYS)
    for request in (row, *(normalize_row(r) for r in nested if isinstance(r, dict))):
        messages = requests.request_messages(request)
        if messages is None and isinstance(request.get("input"), str) and _output_items(row):
            messages = [{"role": "user", "content": request["input"]}]
        if messages is not None:
            messages = _automatic_history(row) or messages
            # Under any other key, a single exchange is an ordinary conversation.
            may_be_prediction = "messages" in row or "traj" in row
            return row | request | {"messages": messages, "may_be_prediction": may_be_prediction}
    return None


def as_chat_under_any_key(row: Row) -> Row | None:
    """As a last resort, take a row's only list of messages, or its `prompt` and `completion`."""
    if is_message(row):
        return None
    columns = {
        key: column
        for key, column in zip(row, map(decode_json, row.values()), strict=True)
        if isinstance(column, list) and column and is_message(column[0])
    }
    if {"prompt", "completion"} <= columns.keys():
        messages = columns["prompt"] + columns["completion"]
    elif len(columns) == 1:
        [messages] = columns.values()
    else:
        return None
    return row | {"messages": messages, "may_be_prediction": False}


def chat_format(chat: Row) -> str:
    """Name the format that the chat's messages are in."""
    for message in map(unwrap_message, [*chat["messages"], *_output_items(chat)]):
        if not isinstance(message, dict):
            continue
        if message.get("from"):
            return "ShareGPT"
        if "stop_reason" in message:
            return "Anthropic Messages"
        if responses.is_item(message) or message.get("type") == "message":
            return "OpenAI Responses"
        if message.get("toolInvocations"):
            return "Vercel AI SDK"
        for part in as_parts(message.get("parts") or message.get("content")) or ():
            keys = fold_keys(part).keys() if isinstance(part, dict) else set()
            if names := [name for key, name in _FORMATS_BY_PART_KEY.items() if key in keys]:
                return names[0]
            if keys and part.get("type") in ANTHROPIC_TOOL_BLOCKS:
                return "Anthropic Messages"
    return "OpenAI chat"


def read_chat(row: Row, trace_id: str, unknown_keys: set[str]) -> Chat | Trace:
    """Read a row that `as_chat` returned. Roles that it ignores go into `unknown_keys`."""
    chat = Chat(
        id=trace_id,
        events=parse_messages(row["messages"]),
        tools=requests.tool_definitions(row),
        system_prompt=requests.system_prompt(row),
        task_id=first_value(row, "task_id", "example_id"),
        ground_truth=parse_ground_truth(decode_json(row.get("ground_truth"))),
        reward=as_number(row.get("reward")),
        is_graded="reward" in row,
    )
    roles = {event.role for event in chat.events if isinstance(event, Utterance)}
    unknown_keys.update(f"role={role}" for role in roles - {"system", "user", "assistant"})
    if (
        row["may_be_prediction"]
        and _is_one_exchange(chat)
        and not any(find_calls(row["messages"][-1]))
    ):
        [request], [answer] = chat.texts("user"), chat.texts("assistant")
        return read_mdlm_row(chat.rules, request, answer, trace_id)
    chat.tools = chat.tools or sharegpt.tagged_tools(chat.rules)
    match decode_json(row.get("info")):
        case {"task": {"instruction": str(brief), "actions": list(actions)} as task}:  # tau-bench
            chat.brief = brief
            chat.ground_truth = parse_ground_truth(actions, task.get("outputs"))
    response = response_events(row)
    if response and response != chat.events[-len(response) :]:  # Some logs hold the answer twice.
        chat.events += response
    return chat


def response_events(row: Row) -> list[Event]:
    return parse_messages(_output_items(row) or requests.response_messages(row.get("response")))


def parse_ground_truth(calls: Any, outputs: Any = None) -> GroundTruth | None:
    """Return None unless `calls` is a list of calls, since such a column may hold anything."""
    if not isinstance(calls, list):
        return None
    try:
        parsed = [parse_call(call, 0) for call in calls]
    except MALFORMED:
        return None
    return GroundTruth(
        actions=[call_text(call.name, call.arguments) for call in parsed],
        outputs=[content_text(output) for output in as_list(outputs)],
    )


def _automatic_history(row: Row) -> list[Any]:
    """Return the history in a Gemini response, which alone has the calls that its SDK ran."""
    match decode_json(row.get("response")):
        case dict(response):
            return as_list(fold_keys(response).get("automaticfunctioncallinghistory"))
    return []


def _output_items(row: Row) -> list[Any]:
    """Return the `output` of a Responses call, which is the row or is under `response`."""
    match decode_json(row.get("response")), decode_json(row.get("output")):
        case ({"output": list(items)}, _) | (_, list(items)):
            return requests.response_messages(items)
    return []


def _is_one_exchange(chat: Chat) -> bool:
    is_only_text = not chat.tools and all(isinstance(event, Utterance) for event in chat.events)
    return is_only_text and len(chat.texts("user")) == len(chat.texts("assistant")) == 1
