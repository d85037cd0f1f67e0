"""Reads LangSmith's runs, as its SDK, its API and its bulk export give them."""

from typing import Any

from maskworld_envs.traces.events import parse_reply
from maskworld_envs.traces.formats.messages import is_message, unwrap_message
from maskworld_envs.traces.rows import (
    Row,
    decode_json,
    first_id,
    first_value,
    fold_keys,
    object_list,
    typed_field,
)
from maskworld_envs.traces.spans.attributes import Attributes
from maskworld_envs.traces.spans.conventions import describe_span
from maskworld_envs.traces.spans.span import REWARD_SCORES, Span, parse_time


def read_row(run: Row) -> list[Span]:
    """Return no spans if the row is not LangSmith's. Its keys have been through `fold_keys`."""
    if not {"id", "runtype"} <= run.keys():
        return []
    span = Span(
        trace_id=str(first_value(run, "traceid", "id")),
        id=str(run["id"]),
        parent_id=first_id(run, "parentrunid"),
        start=parse_time(run.get("starttime")),
    )
    extra = typed_field(run, "extra", dict)
    inputs, outputs = typed_field(run, "inputs", dict), typed_field(run, "outputs", dict)
    feedback = Attributes(typed_field(run, "feedbackstats", dict))
    metadata = typed_field(extra, "metadata", dict)
    attributes = {  # The run's own `session_id` is its project's.
        "session.id": first_value(metadata, "thread_id", "session_id", "conversation_id"),
        "reward": feedback.get(*(f"{name}.avg" for name in REWARD_SCORES)),
    }
    error = first_id(run, "error")
    if run["runtype"] == "tool":
        result = outputs.get("output") if len(outputs) == 1 else outputs or None
        call_id = extra.get("tool_call_id")
        if is_message(result):
            reply = parse_reply(unwrap_message(result))
            result, call_id = reply.text, reply.call_id
            error = reply.text if reply.is_error else error
        attributes |= _payload("TOOL", inputs, result) | {"tool.id": call_id}
        error = error and error.partition("Traceback")[0].strip()
    elif run["runtype"] == "llm":
        match decode_json(inputs.get("messages")):
            case [list(messages)]:  # LangChain logs a batch of one chat.
                inputs = inputs | {"messages": messages}
        request = typed_field(extra, "invocation_params", dict) | inputs
        attributes |= _payload("LLM", request, outputs.get("messages", outputs))
    elif span.parent_id is None and "messages" in outputs:  # LangGraph returns the whole chat.
        attributes |= _payload("LLM", outputs, None)
    else:
        attributes |= _payload("CHAIN", inputs.get("input"), outputs.get("output"))
    describe_span(span, str(run.get("name", "")), Attributes(attributes), (), error)
    inherited = {"traceid": span.trace_id, "parentrunid": span.id}
    children = (inherited | fold_keys(child) for child in object_list(run, "childruns"))
    return [span, *(inner for child in children for inner in read_row(child))]


def _payload(kind: str, request: Any, response: Any) -> Row:
    return {"openinference.span.kind": kind, "input.value": request, "output.value": response}
