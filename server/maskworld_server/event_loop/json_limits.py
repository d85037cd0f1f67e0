"""Refuses JSON that is so deep or so wide that parsing or validating it would stall the loop."""

from typing import Any

from maskworld import wire
from maskworld.errors import InvalidRequestError

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NO_BRACKETS = bytes(set(range(256)) - set(b"{}[]"))
_MAX_FIELDS = 20_000  # More than fit in an action, which OpenEnv may send as an object.
_VALIDATED_PARTS = ("data", "task", "steering", "faults")


def check_nesting(document: bytes) -> None:
    """Reject deeply nested JSON before a recursive parser sees it."""
    unescaped = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    outside_strings = b"".join(unescaped.split(b'"')[::2])
    brackets = outside_strings.translate(_AS_SQUARE, _NO_BRACKETS)
    for _ in range(wire.MAX_NESTING):  # Each round removes the innermost level.
        if len(brackets) == len(brackets := brackets.replace(b"[]", b"")):
            break
    if b"[]" in brackets or b"[" * wire.MAX_NESTING in brackets:
        raise InvalidRequestError(f"JSON may nest {wire.MAX_NESTING} levels deep at most")


def check_width(request: Any) -> None:
    """Reject a request with too many fields, since validation would describe every mistake."""
    parts, count = [request], 0
    while parts:
        if isinstance(part := parts.pop(), dict | list):
            count += len(part)
            if count > _MAX_FIELDS:
                raise InvalidRequestError(f"the request has over {_MAX_FIELDS} fields")
            parts += part if isinstance(part, list) else map(part.get, _VALIDATED_PARTS)
