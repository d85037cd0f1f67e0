"""Converts a policy's output into action text that the server accepts."""

import json
from collections.abc import Mapping
from typing import Any

from maskworld import wire
from maskworld.errors import InvalidRequestError


def action_text(action: str | bytes | Mapping[str, Any]) -> str:
    """Return the action as valid Unicode text. Replace an overlong one with an invalid command.

    It is never truncated, since a prefix could be a valid action that the policy did not mean.
    """
    if not isinstance(action, str):
        if isinstance(action, Mapping):
            action = json.dumps(action)
        elif isinstance(action, bytes | bytearray):
            action = action.decode(errors="replace")
        else:
            raise InvalidRequestError(f"an action must be a string, not {type(action).__name__}")
    if len(action) > wire.MAX_ACTION_CHARS:
        return f"(overlong: {len(action)} characters, limit {wire.MAX_ACTION_CHARS})"
    # Non-ASCII text may hold a lone surrogate, which cannot be encoded.
    return action if action.isascii() else action.encode(errors="replace").decode()
