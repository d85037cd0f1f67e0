"""Turns tools into Python methods, since TRL reads a schema from a signature and a docstring."""

import inspect
import json
from collections.abc import Callable
from typing import Any

from maskworld.errors import InvalidRequestError

_TYPES = {"integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


def tool_method(function: dict[str, Any], act: Callable[[Any, str], str]) -> Callable[..., str]:
    """Build a method for a tool in OpenAI's format. It calls `act(self, call_as_json)`."""
    name, schema = function["name"], function.get("parameters") or {}
    fields, required = schema.get("properties", {}), schema.get("required", ())

    def method(self: Any, /, **arguments: Any) -> str:
        return act(self, json.dumps({"name": name, "arguments": arguments}))

    types = {key: _TYPES.get(str(field.get("type")), str) for key, field in fields.items()}
    try:
        parameters = [
            inspect.Parameter(
                key,
                inspect.Parameter.KEYWORD_ONLY,
                default=inspect.Parameter.empty if key in required else None,
                annotation=kind,
            )
            for key, kind in types.items()
        ]
        receiver = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        signature = inspect.Signature([receiver, *parameters])
    except ValueError as error:
        raise InvalidRequestError(
            f"TRL cannot offer `{name}`: {error}; use `rollout_func`"
        ) from None
    lines = [_described(function, name)]
    if fields:
        lines.append("\nArgs:")
        lines += [f"    {key}: {_described(field, key)}" for key, field in fields.items()]
    method.__doc__ = "\n".join(lines)
    method.__name__, method.__annotations__ = name, types
    vars(method)["__signature__"] = signature
    return method


def _described(schema: dict[str, Any], name: str) -> str:
    text = " ".join(str(schema.get("description") or name).split())
    return f"{text} (choices: {json.dumps(schema['enum'])})" if "enum" in schema else text
