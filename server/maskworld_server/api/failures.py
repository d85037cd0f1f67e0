"""Counts every failure, and turns it into a reply of the form `{"error": {"code", "message"}}`."""

import math
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from maskworld import wire
from maskworld.errors import InvalidRequestError, MaskworldError
from maskworld_server.episodes.metrics import Metrics


class Failures:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def noted(self, cause: Exception) -> MaskworldError:
        """Count the failure, and return the error that the client is to get."""
        return self._metrics.count_failure(_translated(cause))

    def response(self, cause: Exception) -> Response:
        error, headers = self.noted(cause), dict(getattr(cause, "headers", None) or {})
        if error.retry_after is not None:
            headers["Retry-After"] = str(math.ceil(error.retry_after))
        if error.status == HTTPStatus.UNAUTHORIZED:
            headers["WWW-Authenticate"] = "Bearer"
        body = wire.ErrorReply(error=error.to_problem()).model_dump_json()
        return Response(body, error.status, headers, "application/json")

    def handle_for(self, app: FastAPI) -> None:
        async def handler(_: Request, cause: Exception) -> Response:
            return self.response(cause)

        for kind in (MaskworldError, RequestValidationError, HTTPException, Exception):
            app.add_exception_handler(kind, handler)


def _translated(cause: Exception) -> Exception:
    """Turn FastAPI's own exceptions into ours."""
    match cause:
        case RequestValidationError() if isinstance(cause.body, bytes):
            return InvalidRequestError("send a JSON body, with `Content-Type: application/json`")
        case RequestValidationError():
            return InvalidRequestError(wire.explain(cause))
        case HTTPException(__cause__=MaskworldError() as error):  # Raised as the body was read.
            return error
        case HTTPException():
            error = MaskworldError(cause.detail)
            error.status, error.code = cause.status_code, HTTPStatus(cause.status_code).name.lower()
            return error
    return cause
