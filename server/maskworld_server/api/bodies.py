"""Reads request bodies within the limits, and writes long replies a piece at a time."""

import json
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from fastapi.routing import APIRoute

from maskworld import wire
from maskworld_server.event_loop import pacing
from maskworld_server.event_loop.json_limits import check_width

_CHUNK_BYTES = 1 << 20


def parse(document: bytes) -> Any:
    check_width(body := json.loads(document))
    return body


class _FieldLimitRequest(Request):
    async def json(self) -> Any:
        return parse(await self.body())


class FieldLimitRoute(APIRoute):
    """This route refuses a JSON body with too many fields before FastAPI validates it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_checked(request: Request) -> Response:
            return await handle(_FieldLimitRequest(request.scope, request.receive))

        return handle_checked


def as_action(value: Any) -> str:
    """Encode `value` as JSON, but stop once the text is too long to be an action."""
    text = ""
    for piece in json.JSONEncoder().iterencode(value):
        text += piece
        if len(text) > wire.MAX_ACTION_CHARS:
            break
    return text


def array_response(start: bytes, items: Sequence[bytes], end: bytes) -> Response:
    """Return a response of `start`, the JSON `items` with commas between them, and `end`."""
    size = len(start) + sum(map(len, items)) + max(len(items) - 1, 0) + len(end)
    if size <= _CHUNK_BYTES:
        return Response(start + b",".join(items) + end, media_type="application/json")

    async def chunks() -> AsyncIterator[bytes]:
        chunk = bytearray(start)
        for index, item in enumerate(items):
            chunk += b"," + item if index else item
            if len(chunk) >= _CHUNK_BYTES:
                yield bytes(chunk)
                chunk.clear()
                await pacing.pause()
        yield bytes(chunk + end)

    headers = {"Content-Length": str(size)}
    return StreamingResponse(chunks(), headers=headers, media_type="application/json")
