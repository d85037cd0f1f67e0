"""Lenient comparisons for expressions. They take any value, since a policy may send any."""

import contextlib
import datetime
import math
import re
from functools import lru_cache
from typing import Any

from maskworld_envs.tools.state import as_text

_MAX_SCALAR_LENGTH = 64
_MAX_QUERY_LENGTH = 1000
_EPOCH = datetime.datetime(1970, 1, 1)
_EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s.]{1,64}\.[^@\s]{1,190}")


def contains(text: Any, part: Any) -> bool:
    """Whether `part` occurs in `text`, ignoring case."""
    return text is not None and _folded(part)[:_MAX_QUERY_LENGTH] in _folded(text)


def has_words(values: list[Any], query: Any) -> bool:
    """Whether each word of `query` is a substring of one of `values`, ignoring case."""
    text = " ".join(_folded(value) for value in values if value is not None)
    return all(word in text for word in _folded(query)[:_MAX_QUERY_LENGTH].split())


def is_email(value: Any) -> bool:
    """Whether the value is an email address, or several with commas between them."""
    return isinstance(value, str) and all(_EMAIL.fullmatch(s.strip()) for s in value.split(","))


def number(value: Any) -> float | None:
    """Return the value as a number, or null if it is neither a number nor the text of one."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            return float(value) if math.isfinite(float(value)) else None
    return None


def timestamp(value: Any) -> float | None:
    """Return an ISO 8601 date or time as seconds since 1970, or null for any other value."""
    return _seconds(value) if isinstance(value, str) and len(value) < _MAX_SCALAR_LENGTH else None


def at_most(first: Any, second: Any) -> bool:
    """Whether `first <= second`. It is false unless both are numbers or both are times."""
    difference = _difference(first, second)
    return difference is not None and difference <= 0


def below(first: Any, second: Any) -> bool:
    """Whether `first < second`. It is false unless both are numbers or both are times."""
    difference = _difference(first, second)
    return difference is not None and difference < 0


def same_items(first: Any, second: Any) -> bool:
    """Whether both are lists, and hold the same items in any order."""
    if not isinstance(first, list) or not isinstance(second, list):
        return False
    return sorted(map(as_text, first)) == sorted(map(as_text, second))


def has_fields(record: Any, fields: dict[str, Any], ignore_case: bool = False) -> bool:
    """Whether `record` has these values. With `ignore_case`, `90` also equals `"90"`."""
    if not isinstance(record, dict):
        return False
    if not ignore_case:
        return all(record.get(name) == value for name, value in fields.items())
    return all(_loose(record.get(name)) == _loose(value) for name, value in fields.items())


def _difference(first: Any, second: Any) -> float | None:
    for read in (timestamp, number):
        if (one := read(first)) is not None and (other := read(second)) is not None:
            return one - other
    return None


@lru_cache(16384)
def _seconds(text: str) -> float | None:
    try:
        moment = datetime.datetime.fromisoformat(text) if text[4:5] == "-" else None
    except ValueError:
        return None
    if moment is None:
        return None
    return moment.timestamp() if moment.tzinfo else (moment - _EPOCH).total_seconds()


def _folded(value: Any) -> str:
    return as_text(value).casefold()


def _loose(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _loose(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_loose, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value is None else _folded(value)
