"""Turns a record of Bedrock's invocation log into a request with its response."""

from collections import defaultdict
from typing import Any

from maskworld_envs.traces.rows import LogError, Row, decode_json, typed_field


def as_api_call(record: Row) -> Row:
    logged_input = typed_field(record, "input", dict)
    if not (request := typed_field(logged_input, "inputBodyJson", dict)):
        path = logged_input.get("inputBodyS3Path")
        raise LogError("its request is " + ("in a separate file in S3" if path else "not logged"))
    if "messages" not in request:
        raise LogError("its request has no `messages`")
    response = decode_json(typed_field(record, "output", dict).get("outputBodyJson"))
    if not isinstance(response, dict):
        response = _streamed_message(response if isinstance(response, list) else [])
    return {"request": request, "response": response}


def _streamed_message(chunks: list[Any]) -> Row:
    """Join the chunks of Converse's stream, or of Anthropic's, into the assistant's message."""
    calls: dict[int, Row] = {}
    texts: defaultdict[int, str] = defaultdict(str)
    for chunk in chunks:
        match chunk:
            case {"contentBlockStart": dict(inner)} | {"contentBlockDelta": dict(inner)}:
                chunk = inner | {"index": inner.get("contentBlockIndex", 0)}
        match chunk:
            case {"index": int(index), "start": {"toolUse": dict(call)}} | {
                "index": int(index),
                "content_block": {"type": "tool_use"} as call,
            }:
                calls[index] = call
            case {
                "index": int(index),
                "delta": {"text": str(text)}
                | {"partial_json": str(text)}
                | {"toolUse": {"input": str(text)}},
            }:
                texts[index] += text
    parts = [
        {"toolUse": calls[index] | {"input": texts[index]}} if index in calls else texts[index]
        for index in sorted({*calls, *texts})
    ]
    return {"role": "assistant", "content": parts}
