"""Finds the messages, the system prompt and the tools in a logged API request and its response."""

import re
from typing import Any

from maskworld_envs.traces.formats.messages import is_message
from maskworld_envs.traces.formats.parts import as_parts, parts_text
from maskworld_envs.traces.rows import (
    MESSAGE_KEYS,
    LogError,
    Row,
    content_text,
    decode_json,
    first_value,
    fold_key,
    fold_keys,
)
from maskworld_envs.traces.tool_definitions import listed_tools

_SYSTEM_KEYS = ("system", "instructions", "systeminstruction", "systemprompt")
_SETTINGS_KEYS = ("config", "info", "metadata")
_TOOLS_KEY = re.compile(r"(tool|function)s?(defs|definitions|schemas|specs|config|list)$|tools$")


def request_messages(request: Row) -> list[Any] | None:
    for key in MESSAGE_KEYS:
        match messages := decode_json(request.get(key)):
            case list():
                return messages
            case {"role": list()} | {"from": list()}:  # A list for each field, as in `datasets`.
                if len({len(v) if isinstance(v, list) else -1 for v in messages.values()}) > 1:
                    raise LogError(f"the columns of its `{key}` differ in length")
                rows = zip(*messages.values(), strict=True)
                return [dict(zip(messages, values, strict=True)) for values in rows]
    return None


def response_messages(response: Any) -> list[Any]:
    """Return what the model wrote in any provider's response, or nothing if this is none."""
    match response := decode_json(response):
        case list():
            return [message for item in response for message in response_messages(item)]
        case dict() if is_message(response):
            return [response]
        case (
            {"output": list() | dict() as inner}
            | {"choices": [inner, *_]}
            | {"candidates": [inner, *_]}
            | {"generations": [inner, *_]}
            | {"message": dict() as inner}
            | {"content": dict() as inner}
        ):
            return response_messages(inner)
    return []


def system_prompt(request: Row) -> str:
    # Gemini's SDK keeps it under `config`.
    config = request.get("config") if "contents" in request else None
    fields = fold_keys(config | request if isinstance(config, dict) else request)
    match prompt := first_value(fields, *_SYSTEM_KEYS):
        case {"parts": list(parts)}:
            prompt = parts
    prompt_parts = as_parts(prompt)
    return content_text(prompt) if prompt_parts is None else parts_text(prompt_parts)


def tool_definitions(request: Row) -> Any:
    """Return the request's `tools`, or else the definitions under any key with a name like it."""
    if tools := decode_json(request.get("tools") or request.get("functions")):
        return tools
    settings = (decode_json(request.get(key)) for key in _SETTINGS_KEYS)
    for fields in (request, *(found for found in settings if isinstance(found, dict))):
        for key, value in fields.items():
            if _TOOLS_KEY.search(fold_key(key)) and (tools := listed_tools(value)):
                return tools
    return None
