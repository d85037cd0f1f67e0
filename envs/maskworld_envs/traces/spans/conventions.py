"""Finds model calls and tool runs in a span's attributes.

It knows OpenTelemetry's GenAI conventions in their three generations (indexed attributes, events,
and `gen_ai.input.messages`), OpenInference, Google's ADK and Vercel's AI SDK.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from maskworld_envs.traces.events import Event, ToolCall, ToolReply, Utterance
from maskworld_envs.traces.formats import requests
from maskworld_envs.traces.formats.messages import is_message, parse_messages
from maskworld_envs.traces.rows import (
    MALFORMED,
    Row,
    as_list,
    as_number,
    as_object,
    content_text,
    decode_json,
    result_text,
)
from maskworld_envs.traces.spans.attributes import Attributes
from maskworld_envs.traces.spans.span import ModelCall, Span, ToolRun

SpanEvents = Sequence[tuple[str, Row]]

_SESSION = ("gen_ai.conversation.id", "session.id", "gcp.vertex.agent.session_id")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_TOOL_CALL_ID = ("gen_ai.tool.call.id", "tool_call.id", "tool.id", "ai.toolCall.id")
_TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "tool_arguments",
    "input.value",
    "traceloop.entity.input",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "tool_response",
    "output.value",
    "traceloop.entity.output",
)
_ADK_MERGED_CALLS = "(merged tools)"  # A summary of parallel calls, which have their own spans.


def describe_span(
    span: Span, name: str, attributes: Attributes, events: SpanEvents, error: str | None
) -> None:
    """Fill in what the attributes and events say. `error` is the message of a span that failed."""
    if (session_id := attributes.get(*_SESSION)) not in (None, ""):
        span.session_id = str(session_id)
    span.reward = as_number(attributes.get("reward"))
    for event_name, fields in events:
        if event_name == "gen_ai.client.inference.operation.details":
            attributes = attributes.with_defaults(fields)

    kind = str(attributes.get("openinference.span.kind", "traceloop.span.kind")).upper()
    operation = attributes.get("gen_ai.operation.name")
    if (
        kind == "TOOL"
        or operation == "execute_tool"
        or (not operation and attributes.get(*_TOOL_NAME))
    ):
        span.tool_run = _tool_run(name, attributes, events, error)
        return
    span.model_call = _model_call(attributes, events, is_llm=kind == "LLM")
    for role, key in (("user", "input.value"), ("assistant", "output.value")):
        if kind != "LLM" and isinstance(text := decode_json(attributes.get(key)), str):
            span.texts[role] = text


def _tool_run(
    span_name: str, attributes: Attributes, events: SpanEvents, error: str | None
) -> ToolRun | None:
    name = attributes.get(*_TOOL_NAME, "traceloop.entity.name")
    name = str(name or span_name.removeprefix("execute_tool "))
    result = attributes.get(*_TOOL_RESULT)
    if result is None and error is not None:
        exceptions = (fields.get("exception.message") for _, fields in events)
        result = next(filter(None, exceptions), error)
    if result is None or name == _ADK_MERGED_CALLS:
        return None
    if isinstance(unquoted := decode_json(result), str):
        result = unquoted
    call_id = attributes.get(*_TOOL_CALL_ID)
    call_id = None if call_id is None else str(call_id)
    match arguments := decode_json(attributes.get(*_TOOL_ARGUMENTS)):
        case {"args": [], "kwargs": dict(keywords)}:  # From a decorator, such as `@observe`.
            arguments = keywords
    run = ToolRun(
        ToolCall(call_id, name, arguments, 0),
        ToolReply(call_id, name, result_text(result), is_error=error is not None),
    )
    match decode_json(attributes.get("tool.parameters", "gen_ai.tool.json_schema")):
        case {"properties": dict()} as schema:
            description = attributes.get("tool.description", "gen_ai.tool.description")
            run.definition = {"name": name, "description": description, "parameters": schema}
    return run


def _model_call(attributes: Attributes, events: SpanEvents, *, is_llm: bool) -> ModelCall | None:
    """Read a model call. Of the conventions that hold its messages, use the most complete."""
    request = attributes.get("gcp.vertex.agent.llm_request")
    response = attributes.get("gcp.vertex.agent.llm_response")
    if is_llm:  # Other spans use these two for anything.
        request = request or attributes.get("input.value")
        response = response or attributes.get("output.value")
    request, response = _as_request(request), decode_json(response)

    inputs = _fullest(
        decode_json(attributes.get("gen_ai.input.messages", "ai.prompt.messages")),
        requests.request_messages(request),
        _indexed_messages(attributes.items("llm.input_messages")),
        _indexed_messages(attributes.items("gen_ai.prompt")),
        [_event_message(name, fields) for name, fields in events if _is_input_event(name)],
    )
    outputs = _fullest(
        decode_json(attributes.get("gen_ai.output.messages")),
        requests.response_messages(response),
        _indexed_messages(attributes.items("llm.output_messages")),
        _indexed_messages(attributes.items("gen_ai.completion")),
        [_event_message(name, fields) for name, fields in events if name == "gen_ai.choice"],
        _vercel_output(attributes),
        [{"role": "assistant", "content": response}] if isinstance(response, str) else [],
    )
    tools = _tools(attributes)
    if not inputs and not outputs and not tools:  # Log records may hold the messages.
        return None

    # The Responses API echoes the system prompt and the tools.
    echo = response if isinstance(response, dict) else {}
    system = {"system": decode_json(attributes.get("gen_ai.system_instructions"))}
    prompts = (requests.system_prompt(source) for source in (system, request, echo))
    return ModelCall(
        inputs,
        outputs,
        system_prompt=next(filter(None, prompts), ""),
        tools=tools or requests.tool_definitions(request) or echo.get("tools"),
        is_continuation=bool(
            request.get("previous_response_id") or echo.get("previous_response_id")
        ),
    )


def _as_request(logged: Any) -> Row:
    """Return a request, which may have been logged whole or as just its messages."""
    match request := decode_json(logged):
        case dict() if not is_message(request):
            return request
        case dict():
            return {"messages": [request]}
        case list():
            # Langfuse's LangChain handler appends the tool definitions as `tool` messages.
            tools = [item["content"] for item in request if _is_definition(item)]
            return {"messages": [m for m in request if not _is_definition(m)], "tools": tools}
    return {}


def _is_definition(message: Any) -> bool:
    match message:
        case {"role": "tool", "content": {"function": {"name": _}} | {"input_schema": _}}:
            return "tool_call_id" not in message
    return False


def _fullest(*candidates: Any) -> list[Event]:
    parsed: list[list[Event]] = [[]]
    for messages in candidates:
        try:
            parsed.append(parse_messages(as_list(messages)))
        except MALFORMED:
            continue  # Such as a framework's objects, logged as their `repr`.
    return max(parsed, key=_content_count)


def _content_count(events: list[Event]) -> int:
    return sum(
        not isinstance(e, Utterance) or (bool(e.text) and e.role != "system") for e in events
    )


def _indexed_messages(messages: Iterable[Attributes]) -> list[Row]:
    """Rebuild OpenInference's `message.*` and the oldest GenAI attributes as OpenAI messages."""
    return [
        {
            "role": message.get("message.role", "role") or "assistant",
            "content": message.get("message.content", "content") or _indexed_text(message),
            "name": message.get("message.name", "name"),
            "tool_call_id": message.get("message.tool_call_id", "tool_call_id"),
            "tool_calls": [
                {
                    "id": call.get("tool_call.id", "id"),
                    "name": call.get("tool_call.function.name", "function.name", "name"),
                    "arguments": call.get(
                        "tool_call.function.arguments", "function.arguments", "arguments"
                    ),
                }
                for call in message.items("message.tool_calls") or message.items("tool_calls")
            ],
        }
        for message in messages
    ]


def _indexed_text(message: Attributes) -> str:
    parts = message.items("message.contents")
    texts = (
        p.get("message_content.text") for p in parts if p.get("message_content.type") != "reasoning"
    )
    return "\n".join(map(content_text, filter(None, texts)))


def _is_input_event(name: str) -> bool:
    return name.startswith("gen_ai.") and name.endswith(".message")


def _event_message(name: str, fields: Row) -> Row:
    """Return the message in an event such as `gen_ai.user.message` or `gen_ai.choice`."""
    body = as_object(fields.get("gen_ai.event.content") or fields)
    if isinstance(content := body.get("content"), dict) and "parts" in content:  # Google's ADK
        return {"role": "assistant" if name == "gen_ai.choice" else "user"} | content
    if name != "gen_ai.choice":
        return {"role": name.split(".")[1]} | body
    if isinstance(message := decode_json(body.get("message")), dict):
        return {"role": "assistant"} | message
    return {"role": "assistant", "content": message}


def _vercel_output(attributes: Attributes) -> list[Row]:
    calls = as_list(decode_json(attributes.get("ai.response.toolCalls")))
    text = attributes.get("ai.response.text")
    return [{"role": "assistant", "content": text, "tool_calls": calls}] if text or calls else []


def _tools(attributes: Attributes) -> Any:
    return (
        decode_json(attributes.get("gen_ai.tool.definitions", "ai.prompt.tools"))
        or [tool.get("tool.json_schema") for tool in attributes.items("llm.tools")]
        or [
            {key: function.get(key) for key in ("name", "description", "parameters")}
            for function in attributes.items("llm.request.functions")
        ]
    )
