"""Defines the HTTP API's clients. Each call has a deadline, and a retry is never applied twice."""

import asyncio
import functools
import ssl
import time
import urllib.request
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import httpx

from maskworld import _calls, _embedded, wire
from maskworld._batching import AsyncBatcher, ThreadBatcher
from maskworld._calls import Call, Item, Reply, Result
from maskworld._retries import BatchRetryState, CallRetryState, RetryState, Value
from maskworld._transport import PlainHttp
from maskworld.errors import InvalidRequestError, ServerUnreachableError
from maskworld.server_process import Address

SteeringLike = wire.Steering | Mapping[str, Any]

DEFAULT_TIMEOUT = 60.0


class _Connection:
    """Holds the server's address and the retry logic that both clients share."""

    _http: httpx.Client | httpx.AsyncClient
    _owns_http: bool

    def __init__(self, url: str | None, api_key: str | None, timeout: float) -> None:
        self._is_embedded = _embedded.named_url(url) is None
        self._use(_embedded.find_server(url, api_key))
        if not timeout > 0:
            raise InvalidRequestError("`timeout` must be a positive number of seconds")
        self.timeout = timeout
        self._known_alive = False

    def _use(self, address: Address) -> None:
        if not address.url.startswith(("http://", "https://")):
            raise InvalidRequestError(
                f"the URL `{address.url}` must start with http:// or https://"
            )
        headers = {"Content-Type": "application/json"}
        if api_key := (address.api_key or "").strip():
            if not (api_key.isascii() and api_key.isprintable()):
                raise InvalidRequestError("the API key must be printable ASCII")
            headers["Authorization"] = f"Bearer {api_key}"
        own = httpx.Headers(headers | {"Accept-Encoding": "gzip", "User-Agent": "maskworld"})
        self._headers, self._own_headers, self.url = headers, own, address.url

    def _is_loopback(self) -> bool:
        return _parsed(self.url).host in ("127.0.0.1", "localhost", "::1")

    def _http_settings(self) -> dict[str, Any]:
        return {
            "verify": _tls_context(),
            "trust_env": not self._is_loopback(),
            "limits": httpx.Limits(max_connections=None, max_keepalive_connections=256),
        }

    def _begin(self, retries: RetryState[Any]) -> None:
        loss = _embedded.last_loss() if self._is_embedded else None
        retries.begin(self.url, self.timeout, known_alive=self._known_alive, loss=loss)

    def _build(self, call: Call[Any], timeout: float) -> httpx.Request:
        url = _parsed(self.url + call.path)
        if not self._owns_http:  # The caller's own client may add headers or a query.
            return self._http.build_request(
                call.method, url, content=call.body, headers=self._headers, timeout=timeout
            )
        return httpx.Request(
            call.method,
            url,
            content=call.body,
            headers=self._own_headers,
            cookies=self._http.cookies or None,
            extensions={"timeout": httpx.Timeout(timeout).as_dict()},
        )

    def _backoff(self, retries: RetryState[Any], error: httpx.HTTPError) -> float:
        """Return the seconds to wait before a retry. Restart the embedded server if it crashed."""
        lost = self._is_embedded and isinstance(error, httpx.TransportError)
        if not (lost and (loss := _embedded.loss_of(retries.url))):
            return retries.backoff(error)
        # Fail over only once, since this call may be what crashes the server.
        if retries.has_failed_over or not (retries.can_fail_over or _embedded.is_running()):
            raise ServerUnreachableError(f"{loss}; a reset starts a new server") from error
        self._use(_embedded.embedded_server())
        self._begin(retries)
        retries.has_failed_over = True
        return 0


@functools.lru_cache(64)
def _parsed(url: str) -> httpx.URL:
    return httpx.URL(url)


def _as_models(results: list[Result]) -> list[wire.BatchResult]:
    return wire.BatchReply.model_validate({"results": results}).results


@functools.cache
def _tls_context() -> ssl.SSLContext:
    """Build the TLS context once. It costs over fifty steps, and each environment has a client."""
    return httpx.create_ssl_context()


class Client(_Connection):
    """Calls a maskworld server. `url` defaults to MASKWORLD_URL, then to an embedded server.

    Threads may share a client. Their concurrent resets, steps and closes are merged into batches.
    """

    _http: httpx.Client

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        http: httpx.Client | None = None,
    ) -> None:
        super().__init__(url, api_key, timeout)
        self._owns_http = http is None
        self._http = http or self._new_http()
        self._batcher = ThreadBatcher(self._request)

    def reset(self, **settings: Any) -> wire.ResetReply:
        """Start an episode. The settings are the fields of `wire.ResetRequest`."""
        return self._send(_calls.reset(settings))

    def step(
        self,
        episode_id: str,
        action: str,
        *,
        step: int | None = None,
        steering: SteeringLike | None = None,
    ) -> wire.StepReply:
        """Take one action. `step` numbers it from 1, so that a repeat is not applied twice."""
        call = _calls.step(episode_id=episode_id, action=action, step=step, steering=steering)
        return self._send(call)

    def batch(self, requests: Iterable[Mapping[str, Any]]) -> list[wire.BatchResult]:
        """Send resets, steps and closes, each with its `op`. Failures return an `ErrorReply`."""
        return _as_models(self._batch(_calls.batch_items(requests)))

    def fork(self, episode_id: str, count: int = 1) -> list[str]:
        """Make `count` independent copies of the episode, and return their ids."""
        return self._send(_calls.fork(episode_id=episode_id, count=count)).episode_ids

    def transcript(self, episode_id: str) -> wire.Transcript:
        return self._send(_calls.transcript(episode_id))

    def state(self, episode_id: str) -> wire.StateReply:
        """Return the hidden state, and why a finished episode was lost. Keep it from the policy."""
        return self._send(_calls.state(episode_id))

    def close_episode(self, episode_id: str) -> None:
        self._send(_calls.close_episode(episode_id))

    def worlds(self) -> list[wire.WorldSummary]:
        return self._send(_calls.worlds()).worlds

    def close(self) -> None:
        """Close the connections. Episodes stay until they are closed or expire."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_http(self) -> httpx.Client:
        is_direct = self._is_loopback() or not urllib.request.getproxies()
        if is_direct and self.url.startswith("http://"):
            return PlainHttp()
        return httpx.Client(**self._http_settings())

    def _send(self, call: Call[Reply]) -> Reply:
        return self._run(CallRetryState(call))

    def _batch(self, items: Sequence[Item]) -> list[Result]:
        return self._run(BatchRetryState(items))

    def _run(self, retries: RetryState[Value]) -> Value:
        self._begin(retries)
        while True:
            try:
                answer = self._batcher.attempt(retries.call, retries.seconds_left)
                if (value := retries.read(answer)) is not None:
                    return value
            except httpx.HTTPError as error:
                time.sleep(self._backoff(retries, error))

    def _request(self, call: Call[Any], timeout: float) -> httpx.Response:
        response = self._http.send(self._build(call, timeout))
        self._known_alive = True
        return response


class AsyncClient(_Connection):
    """This is `Client` for asyncio. Coroutines should share one, so that their calls are merged."""

    _http: httpx.AsyncClient

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        http: httpx.AsyncClient | None = None,
    ) -> None:
        super().__init__(url, api_key, timeout)
        self._owns_http = http is None
        self._http = http or httpx.AsyncClient(**self._http_settings())
        self._batcher: AsyncBatcher | None = None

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
        return _as_models(await self._run(BatchRetryState(_calls.batch_items(requests))))

    async def fork(self, episode_id: str, count: int = 1) -> list[str]:
        return (await self._send(_calls.fork(episode_id=episode_id, count=count))).episode_ids

    async def transcript(self, episode_id: str) -> wire.Transcript:
        return await self._send(_calls.transcript(episode_id))

    async def state(self, episode_id: str) -> wire.StateReply:
        return await self._send(_calls.state(episode_id))

    async def close_episode(self, episode_id: str) -> None:
        await self._send(_calls.close_episode(episode_id))

    async def worlds(self) -> list[wire.WorldSummary]:
        return (await self._send(_calls.worlds())).worlds

    async def close(self) -> None:
        await self._http.aclose()
        if self._batcher and self._batcher.loop is asyncio.get_running_loop():
            await self._batcher.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, call: Call[Reply]) -> Reply:
        return await self._run(CallRetryState(call))

    async def _run(self, retries: RetryState[Value]) -> Value:
        if self._batcher is None or self._batcher.loop is not asyncio.get_running_loop():
            self._batcher = AsyncBatcher(self._request)
        batcher = self._batcher
        self._begin(retries)
        while True:
            try:
                answer = await batcher.attempt(retries.call, retries.seconds_left)
                if (value := retries.read(answer)) is not None:
                    return value
            except httpx.HTTPError as error:
                await asyncio.sleep(self._backoff(retries, error))

    async def _request(self, call: Call[Any], timeout: float) -> httpx.Response:
        response = await self._http.send(self._build(call, timeout))
        self._known_alive = True
        return response
