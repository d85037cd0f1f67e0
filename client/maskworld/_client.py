"""Clients of the HTTP API. A call has a deadline, and a retry is never applied twice."""

import asyncio
import functools
import ssl
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self

import httpx

from maskworld import _calls, wire
from maskworld._attempts import Attempts
from maskworld._calls import Call, Reply
from maskworld._embedded import find_server
from maskworld.errors import InvalidRequestError

SteeringLike = wire.Steering | Mapping[str, Any]
DEFAULT_TIMEOUT = 60.0


class _Connection:
    def __init__(self, url: str | None, api_key: str | None, timeout: float) -> None:
        self.url, api_key = find_server(url, api_key)
        if not self.url.startswith(("http://", "https://")):
            raise InvalidRequestError(f"the URL `{self.url}` must start with http:// or https://")
        if not timeout > 0:
            raise InvalidRequestError("`timeout` must be a positive number of seconds")
        self.timeout = timeout
        self._known_alive = False
        self._headers = {"Content-Type": "application/json"}
        if api_key := (api_key or "").strip():
            if not (api_key.isascii() and api_key.isprintable()):
                raise InvalidRequestError("the API key must be printable ASCII")
            self._headers["Authorization"] = f"Bearer {api_key}"

    def _http_settings(self) -> dict[str, Any]:
        return {
            "verify": _tls_context(),
            "trust_env": httpx.URL(self.url).host not in ("127.0.0.1", "localhost", "::1"),
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=256),
        }

    def _attempts(self, call: Call[Reply]) -> Attempts[Reply]:
        return Attempts(call, self.url, self.timeout, known_alive=self._known_alive)

    def _request(self, attempts: Attempts[Reply]) -> dict[str, Any]:
        return {
            "method": attempts.call.method,
            "url": self.url + attempts.call.path,
            "content": attempts.call.body,
            "headers": self._headers,
            "timeout": attempts.seconds_left,
        }


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Built once: it takes longer than fifty steps, and each environment has its own client."""
    return httpx.create_ssl_context()


class Client(_Connection):
    """`url` defaults to MASKWORLD_URL, then to an embedded server. Threads may share a client."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        http: httpx.Client | None = None,
    ) -> None:
        super().__init__(url, api_key, timeout)
        self._http = http or httpx.Client(**self._http_settings())

    def reset(self, **settings: Any) -> wire.ResetReply:
        """Starts an episode. The settings are the fields of `wire.ResetRequest`."""
        return self._send(_calls.reset(settings))

    def step(
        self,
        episode_id: str,
        action: str,
        *,
        step: int | None = None,
        steering: SteeringLike | None = None,
    ) -> wire.StepReply:
        call = _calls.step(episode_id=episode_id, action=action, step=step, steering=steering)
        return self._send(call)

    def batch(self, requests: Iterable[Mapping[str, Any]]) -> list[wire.BatchResult]:
        """Resets, steps and closes, each with its `op`. A failed one gives a `wire.ErrorReply`."""
        return self._send(_calls.batch(requests)).results

    def fork(self, episode_id: str, count: int = 1) -> list[str]:
        return self._send(_calls.fork(episode_id=episode_id, count=count)).episode_ids

    def transcript(self, episode_id: str) -> wire.Transcript:
        return self._send(_calls.transcript(episode_id))

    def close_episode(self, episode_id: str) -> None:
        self._send(_calls.close_episode(episode_id))

    def worlds(self) -> list[wire.WorldSummary]:
        return self._send(_calls.worlds()).worlds

    def close(self) -> None:
        """Closes the connections. Episodes stay until they are closed or expire."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call[Reply]) -> Reply:
        attempts = self._attempts(call)
        while True:
            try:
                response = self._http.request(**self._request(attempts))
                self._known_alive = True
                return attempts.read(response)
            except httpx.HTTPError as error:
                time.sleep(attempts.pause_after(error))


class AsyncClient(_Connection):
    """`Client`, awaited."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        super().__init__(url, api_key, timeout)
        self._http = http or httpx.AsyncClient(**self._http_settings())

    async def reset(self, **settings: Any) -> wire.ResetReply:
        return await self._send(_calls.reset(settings))

    async def step(
        self,
        episode_id: str,
        action: str,
        *,
        step: int | None = None,
        steering: SteeringLike | None = None,
    ) -> wire.StepReply:
        call = _calls.step(episode_id=episode_id, action=action, step=step, steering=steering)
        return await self._send(call)

    async def batch(self, requests: Iterable[Mapping[str, Any]]) -> list[wire.BatchResult]:
        return (await self._send(_calls.batch(requests))).results

    async def fork(self, episode_id: str, count: int = 1) -> list[str]:
        return (await self._send(_calls.fork(episode_id=episode_id, count=count))).episode_ids

    async def transcript(self, episode_id: str) -> wire.Transcript:
        return await self._send(_calls.transcript(episode_id))

    async def close_episode(self, episode_id: str) -> None:
        await self._send(_calls.close_episode(episode_id))

    async def worlds(self) -> list[wire.WorldSummary]:
        return (await self._send(_calls.worlds())).worlds

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, call: Call[Reply]) -> Reply:
        attempts = self._attempts(call)
        while True:
            try:
                response = await self._http.request(**self._request(attempts))
                self._known_alive = True
                return attempts.read(response)
            except httpx.HTTPError as error:
                await asyncio.sleep(attempts.pause_after(error))
