"""Every failure leaves as `{"error": {"code", "message"}}`."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from maskworld import wire
from maskworld.errors import InvalidRequestError, MaskworldError

_log = logging.getLogger("maskworld")


def as_error(cause: Exception) -> MaskworldError:
    match cause:
        case MaskworldError():
            return cause
        case RequestValidationError() if isinstance(cause.body, bytes):
            return InvalidRequestError("send a JSON body, with `Content-Type: application/json`")
        case RequestValidationError():
            return InvalidRequestError(wire.explain(cause))
        case HTTPException():
            error = MaskworldError(cause.detail)
            error.status, error.code = cause.status_code, HTTPStatus(cause.status_code).name.lower()
            return error
    _log.error("A request failed", exc_info=cause)
    return MaskworldError("the server failed; its log has the cause")


def error_response(cause: Exception) -> Response:
    error = as_error(cause)
    body = wire.ErrorReply(error=error.to_problem()).model_dump_json()
    return Response(body, error.status, getattr(cause, "headers", None), "application/json")


def handle_failures(app: FastAPI) -> None:
    async def handler(_: Request, cause: Exception) -> Response:
        return error_response(cause)

    for kind in (MaskworldError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, handler)
