"""Sends requests to an OpenAI-compatible API, with retries that obey `Retry-After`."""

import asyncio
import email.utils
import math
import random
import re
import time
from typing import Any

import httpx

from maskworld.errors import BackendError, InvalidRequestError

CHAT = "/chat/completions"
_MODELS = "/models"
_ABOVE_V1 = ("/tokenize", "/detokenize")
_MAX_ATTEMPTS = 3
_MAX_SHARED_PAUSE = 120
_MAX_CAUSE_CHARS = 500
_PROBE_SECONDS = 2
_RETRYABLE_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 529})
_NO_SUCH_PATH = (404, 405)


class RefusedError(Exception):
    """The server rejected the request itself, so a retry would not help."""


class NotFoundError(RefusedError):
    """The server has no such route or model."""


class Endpoint:
    """An endpoint is one model on a remote server. Deadlines are in the event loop's time."""

    def __init__(self, url: str, model: str, api_key: str | None) -> None:
        self._address = _parsed(url)
        self._model, self._prefixes = model, _prefixes(self._address)
        shown = self._address.copy_with(userinfo=b"", query=None)  # Either may hold a key.
        self.where = f"{model} at {shown}"
        self._http = httpx.AsyncClient(
            headers=_credentials(self._address, api_key.strip()) if api_key else {},
            limits=httpx.Limits(max_connections=None),
            timeout=None,
            trust_env=self._address.host not in ("127.0.0.1", "localhost", "::1"),
        )
        self._paused_until, self._pause_cause = 0.0, ""

    async def post(self, path: str, body: dict[str, Any], deadline: float) -> Any:
        request = {"model": self._model} | body
        return (await self._send(path, request, deadline, _RETRYABLE_STATUSES)).json()

    async def models(self, deadline: float) -> list[dict[str, Any]]:
        """List the served models, or none if the list is missing, forbidden or malformed."""
        try:
            listed = (await self._send(_MODELS, None, deadline, _RETRYABLE_STATUSES - {500})).json()
        except (RefusedError, ValueError):
            return []
        entries = listed.get("data") if isinstance(listed, dict) else listed
        if not isinstance(entries, list):
            return []
        return [entry for entry in entries if isinstance(entry, dict)]

    async def is_up(self) -> bool:
        try:
            status = (await self._request(_MODELS, None, _PROBE_SECONDS)).status_code
            if status in (401, 500):  # The model list alone may be closed, so try an empty chat.
                empty = {"model": self._model, "messages": []}
                status = (await self._request(CHAT, empty, _PROBE_SECONDS)).status_code
                return status not in (401, 403) and status < 500
        except httpx.HTTPError:
            return False
        return status < 500 or status == 501

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(
        self, path: str, body: Any, deadline: float, retryable: frozenset[int]
    ) -> httpx.Response:
        retry_after = None
        for attempt in range(_MAX_ATTEMPTS):
            if attempt and not retry_after:
                await asyncio.sleep(0.2 * 2**attempt * random.uniform(0.5, 1))
            await self._wait_out_pause(deadline)
            try:
                response = await self._request(path, body)
            except httpx.HTTPError as error:
                cause, retry_after = str(error) or type(error).__name__, None
                continue
            status = _status(response)
            if httpx.codes.is_success(status):
                return response
            cause = f"HTTP {status} {' '.join(response.text.split())[:_MAX_CAUSE_CHARS]}"
            if status not in retryable:
                raise NotFoundError(cause) if status in _NO_SUCH_PATH else RefusedError(cause)
            if retry_after := _retry_after(response.headers):
                self._pause(retry_after, cause, deadline)
        message = f"{self.where} failed {_MAX_ATTEMPTS} times: {cause}"
        raise BackendError(message, retry_after=retry_after or 1)

    def _pause(self, seconds: float, cause: str, deadline: float) -> None:
        """Pause all requests, since a rate limit applies to all of them together."""
        now = asyncio.get_running_loop().time()
        too_long = now + seconds >= deadline
        held = min(seconds, _MAX_SHARED_PAUSE) if too_long else seconds
        self._paused_until, self._pause_cause = max(self._paused_until, now + held), cause
        if too_long:
            raise self._retry_later(seconds)

    async def _wait_out_pause(self, deadline: float) -> None:
        while (left := self._paused_until - asyncio.get_running_loop().time()) > 0:
            if self._paused_until >= deadline:
                raise self._retry_later(left)
            await asyncio.sleep(left + random.uniform(0, min(left / 4, 1)))

    def _retry_later(self, seconds: float) -> BackendError:
        message = f"{self.where} asks for a wait of {math.ceil(seconds)} s: {self._pause_cause}"
        return BackendError(message, retry_after=seconds)

    async def _request(self, path: str, body: Any, timeout: float | None = None) -> httpx.Response:
        """Try each prefix until one has the path. The first completion settles the prefix."""
        method = "GET" if body is None else "POST"
        for prefix in self._prefixes:
            base = prefix.removesuffix("/v1") if path in _ABOVE_V1 else prefix
            url = self._address.copy_with(path=base + path)
            response = await self._http.request(method, url, json=body, timeout=timeout)
            if response.is_success and path == CHAT:
                self._prefixes = [prefix]
            if response.status_code not in _NO_SUCH_PATH:
                break
        return response


def _parsed(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url.strip())
    except httpx.InvalidURL as error:
        raise InvalidRequestError(f"the back end's URL is malformed: {error}") from None
    if address.scheme not in ("http", "https") or not address.host:
        raise InvalidRequestError("the back end's URL must start with http:// or https://")
    return address.copy_with(fragment=None)


def _prefixes(address: httpx.URL) -> list[str]:
    """List where the API may be. The URL's path is its base, or a proxy's mount point."""
    path = address.raw_path.decode().partition("?")[0].rstrip("/")
    base = path.removesuffix(CHAT)
    if not path:
        return ["/v1"]
    return [base] if base.endswith("/v1") else [base, f"{base}/v1"]


def _credentials(address: httpx.URL, key: str) -> dict[str, str]:
    headers = {"Authorization": f"Bearer {key}"}
    is_azure = "api-version" in address.params or "/openai/deployments/" in address.path
    is_entra_token = key.startswith("eyJ")
    return headers | {"api-key": key} if is_azure and not is_entra_token else headers


def _status(response: httpx.Response) -> int:
    """Return the real status. OpenRouter and vLLM may answer 200 with a failure in the body."""
    if not response.is_success or not re.search(rb'"(error|abort)"', response.content):
        return response.status_code
    try:
        body = response.json()
    except ValueError:
        return response.status_code
    match body:
        case {"error": {"code": int(code)}} | {"choices": [{"error": {"code": int(code)}}, *_]}:
            return code if httpx.codes.is_error(code) else 502
        case {"error": dict() | str()} if not body.get("choices"):
            return 502
        case {"choices": [{"finish_reason": "error" | "abort"}, *_]}:
            return 502
    return response.status_code


def _retry_after(headers: httpx.Headers) -> float | None:
    """Return the wait in seconds. Headers give it in milliseconds, in seconds or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        text = headers.get(name, "")
        try:
            seconds = float(text) * unit
        except ValueError:
            date = email.utils.parsedate_tz(text)
            seconds = email.utils.mktime_tz(date) - time.time() if date else 0
        if 0 < seconds < math.inf:
            return seconds
    return None
