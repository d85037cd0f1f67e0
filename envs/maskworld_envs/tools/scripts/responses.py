"""Turns a call's reply into what a script gets: a value, or an HTTP error in AppWorld's form."""

from typing import Any

from pydantic_core import from_json

from maskworld.wire import INJECTED_FAULT
from maskworld_envs.tools.state import as_json

_STATUS_LINE = "Response status code is "
_UNPROCESSABLE = 422
_STATUS_CODES = {
    "bad_credentials": 401,
    "unauthorized": 401,
    "expired_token": 401,
    "not_found": 409,
    "duplicate": 409,
    "rate_limit": 429,
    "server_error": 500,
    "slip": 503,
    "timeout": 504,
    "lost_reply": 504,
}


def parsed_reply(reply: str) -> Any:
    """Return the reply's JSON value, or else its text."""
    try:
        return from_json(reply, allow_inf_nan=False)
    except ValueError:
        return reply


def http_error(reply: str, reason: str) -> str:
    """Return the reply of a call that failed for `reason`, as a status code and a message.

    An unknown API has the message alone, since no request is made for it.
    """
    if reply.startswith(_STATUS_LINE):
        return reply
    match parsed_reply(reply):
        case {"error": {"message": str(message)}}:
            pass
        case _:
            message = reply
    code = reason.removeprefix(INJECTED_FAULT).partition(":")[0]
    if code == "unknown_tool":
        return message
    status = _STATUS_CODES.get(code, _UNPROCESSABLE)
    return f'{_STATUS_LINE}{status}:\n{{"message":{as_json(message)}}}'
