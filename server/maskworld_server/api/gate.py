"""This ASGI middleware authenticates a request, limits its body's size and depth, and times it."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from maskworld.errors import MaskworldError, RequestTooLargeError
from maskworld_server.api.access import Access
from maskworld_server.api.failures import Failures
from maskworld_server.episodes.metrics import Metrics
from maskworld_server.event_loop.json_limits import check_nesting


class Gate:
    def __init__(self, app: ASGIApp, access: Access, max_body_bytes: int, metrics: Metrics) -> None:
        self._app, self._access, self._max_body_bytes = app, access, max_body_bytes
        self._metrics, self._failures = metrics, Failures(metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500
        if scope["path"].removeprefix(scope.get("root_path", "")) != "/":
            # `/mcp/` is `/mcp`. Many clients do not follow the redirect of a POST.
            scope["path"] = scope["path"].removesuffix("/")

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        app, unread = self._app, []
        try:
            self._access.admit(scope)
            if scope.get("method") == "POST":  # No other route reads a body.
                unread.append(await self._body(scope, receive))
        except MaskworldError as error:
            app = self._failures.response(error)

        async def replay_body() -> Message:
            return unread.pop() if unread else await receive()

        try:
            await app(scope, replay_body, send_and_record_status)
        finally:
            if scope["type"] == "http":
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.count_request(route, status, time.perf_counter() - started)

    async def _body(self, scope: Scope, receive: Receive) -> Message:
        declared = dict(scope["headers"]).get(b"content-length", b"")
        chunks, size, more = [], 0, True
        too_large = declared.isdigit() and int(declared) > self._max_body_bytes
        while more and not too_large:
            if (message := await receive())["type"] != "http.request":
                return message
            chunks.append(message.get("body", b""))
            size, more = size + len(chunks[-1]), message.get("more_body", False)
            too_large = size > self._max_body_bytes
        if too_large:
            raise RequestTooLargeError(
                f"a body may have {self._max_body_bytes} bytes at most; see --max-body-mb"
            )
        check_nesting(body := b"".join(chunks))
        return {"type": "http.request", "body": body}
