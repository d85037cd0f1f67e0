"""Reads values out of rows, the JSON objects that a log file consists of."""

import json
import math
from typing import Any, TypeVar

Row = dict[str, Any]

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""Reading a row of the wrong shape raises one of these, and should raise a `LogError`."""
UNSTORABLE = "it holds half a surrogate pair, or is nested too deeply"
MESSAGE_KEYS = ("messages", "traj", "conversations", "conversation", "input", "contents")

_Value = TypeVar("_Value", str, list[Any], Row)
_TYPE_NAMES = {str: "text", list: "a list", dict: "an object"}


class LogError(ValueError):
    """A row cannot be read. The message gives the cause in the log's own terms."""


def load_json(text: str) -> Any:
    """Parse JSON, reading NaN and infinities as null: pandas writes NaN for a missing value."""
    return DECODER.decode(text)


def decode_json(value: Any) -> Any:
    """Parse a string that holds JSON, as tables store nested values. Return all else unchanged."""
    try:
        return load_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


def normalize_row(row: Any) -> Row:
    """Lower-case the keys, and drop the nulls with which tables pad their rows.

    A null `reward` stays, because an unknown reward differs from a log without rewards.
    """
    fields = {key.strip().lower(): value for key, value in as_object(row).items()}
    return {key: value for key, value in fields.items() if value is not None or key == "reward"}


def fold_key(key: str) -> str:
    """Write `traceId`, `traceID` and `trace_id` alike, as `traceid`."""
    return key.strip().lower().replace("_", "")


def fold_keys(row: Row) -> Row:
    return {fold_key(key): value for key, value in row.items() if value is not None}


def as_object(value: Any) -> Row:
    if not isinstance(decoded := decode_json(value), dict):
        raise LogError(f"{excerpt(value)} is no JSON object")
    return decoded


def typed_field(row: Row, key: str, kind: type[_Value]) -> _Value:
    """Return a field that must be text, a list or an object. A missing field is empty."""
    value = row.get(key) if kind is str else decode_json(row.get(key))
    if value is None or value == "":
        return kind()
    if not isinstance(value, kind):
        raise LogError(f"its `{key}` should be {_TYPE_NAMES[kind]}, but is {excerpt(value)}")
    return value


def object_list(row: Row, key: str) -> list[Row]:
    """Return a field that must be a list of objects. A missing field is empty."""
    items = [decode_json(item) for item in typed_field(row, key, list)]
    for item in items:
        if not isinstance(item, dict):
            raise LogError(f"its `{key}` should hold objects, but holds {excerpt(item)}")
    return items


def excerpt(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:40]


def content_text(content: Any) -> str:
    """Return the text of a message's content: a string, a list of parts, any JSON, or null."""
    match content:
        case str() | None:
            return content or ""
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return text
        case {"type": "text", "value": str(text)} | {"type": "text", "content": str(text)} if (
            len(content) == 2  # A tool's own data may have these keys among others.
        ):
            return text
        case [str() | {"type": "text" | "input_text" | "output_text"}, *_]:
            return "\n".join(map(content_text, content))
    return json.dumps(content, ensure_ascii=False)


def result_text(result: Any) -> str:
    """Return the text of a value that a tool returned. Here a list of strings is data."""
    match result:
        case [str(), *_]:
            return json.dumps(result, ensure_ascii=False)
        case [_, *_] if all(map(is_bedrock_text, result)):
            return "\n".join(content_text(part["text"]) for part in result)
    return content_text(result)


def is_bedrock_text(part: Any) -> bool:
    return isinstance(part, dict) and part.keys() == {"text"}


def first_value(row: Row, *keys: str) -> Any:
    """Return the value of the first of these keys that has one, skipping null and empty text."""
    return next((row[key] for key in keys if row.get(key) not in (None, "")), None)


def first_id(row: Row, *keys: str) -> str | None:
    value = first_value(row, *keys)
    return None if value is None else str(value)


def as_list(value: Any) -> list[Any]:
    """Return a list for a field that may hold one item, several or none."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def as_number(value: Any) -> float | None:
    number = decode_json(value)
    return float(number) if isinstance(number, int | float) and abs(number) < 1e308 else None


def _finite_or_none(number: str) -> float | None:
    return value if math.isfinite(value := float(number)) else None


DECODER = json.JSONDecoder(parse_float=_finite_or_none, parse_constant=_finite_or_none)
