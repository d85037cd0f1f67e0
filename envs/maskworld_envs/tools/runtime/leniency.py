"""Reads a call's arguments as leniently as AppWorld's HTTP APIs do."""

import contextlib
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from maskworld.actions import ToolCall
from maskworld_envs.tools.schemas.normalising import Schema

_TOKEN = "access_token"
_LAX = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)
_CONVERTERS: dict[str, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int, config=_LAX),
    "number": TypeAdapter(float, config=_LAX),
    "boolean": TypeAdapter(bool, config=_LAX),
    "string": TypeAdapter(str, config=_LAX),
}


def read_leniently(call: ToolCall, schema: Schema) -> ToolCall:
    """Drop the unknown arguments, and convert between text and numbers as `schema` asks.

    A missing access token becomes an empty one, so the call is unauthorised, and not malformed.
    """
    fields = schema["properties"]
    arguments = {
        name: _converted(value, fields.get(name, {}).get("type"))
        for name, value in call.arguments.items()
        if name in fields or schema.get("additionalProperties")
    }
    if _TOKEN in fields and arguments.get(_TOKEN) is None:
        arguments[_TOKEN] = ""
    return ToolCall(call.name, arguments)


def _converted(value: Any, kind: Any) -> Any:
    """Return the value as that JSON type if it can be read so, and otherwise unchanged."""
    if isinstance(kind, str) and isinstance(value, str) != (kind == "string"):
        with contextlib.suppress(KeyError, ValidationError):
            return _CONVERTERS[kind].validate_python(value)
    return value
