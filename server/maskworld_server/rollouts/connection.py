"""Sets up the `openai` client for any server, and keeps it from using `OPENAI_*` variables."""

import asyncio
import base64
from typing import Any

import httpx2
import openai

from maskworld.chat import Reply
from maskworld.errors import InvalidRequestError
from maskworld_server.rollouts.config import RolloutConfig
from maskworld_server.rollouts.responses import Cause, Failure, classify

_CHAT = "/chat/completions"
_CONNECT_SECONDS = 10
_MIN_SECRET_CHARS = 8
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


class Connection:
    """This sends chat requests. The `openai` package retries outages, and obeys `Retry-After`."""

    def __init__(self, config: RolloutConfig) -> None:
        url = _parsed(config.policy_url)
        path = url.path.rstrip("/").removesuffix(_CHAT) if url.path.strip("/") else "/v1"
        base_url = url.copy_with(path=path, userinfo=b"", query=None, fragment=None)
        self.where = f"{config.policy_model} at {base_url}"

        self._key = (config.policy_api_key or "").strip()
        self._credentials = _credentials(url, self._key)
        self._timeout = config.timeout
        self._fields: dict[str, Any] = {"model": config.policy_model} | config.request_fields()
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            default_query=dict(url.params),
            api_key="unused",
            timeout=httpx2.Timeout(config.timeout, connect=min(config.timeout, _CONNECT_SECONDS)),
            http_client=openai.DefaultAsyncHttpxClient(
                event_hooks={"request": [self._set_headers], "response": [self._steer_retries]},
                follow_redirects=False,
                limits=httpx2.Limits(max_connections=None),
                trust_env=url.host not in _LOOPBACK,
            ),
        )

    async def complete(self, chat: dict[str, Any], retries: int) -> Reply | Failure:
        try:
            response = await self._client.post(
                _CHAT,
                body=self._fields | chat,
                cast_to=httpx2.Response,
                options={"max_retries": retries},
            )
        except openai.APIStatusError as error:
            response = error.response
        except openai.APITimeoutError:
            return Failure(Cause.OUTAGE, f"it timed out (--timeout is {self._timeout:g} s)")
        except openai.APIConnectionError as error:
            return Failure(Cause.OUTAGE, str(error.__cause__ or "") or str(error))
        outcome: Reply | Failure = response.extensions["outcome"]
        if isinstance(outcome, Failure) and len(self._key) >= _MIN_SECRET_CHARS:
            # Some servers quote the key, and the report is meant to be shared.
            return Failure(outcome.cause, outcome.detail.replace(self._key, "[key]"))
        return outcome

    async def aclose(self) -> None:
        await self._client.close()

    async def _set_headers(self, request: httpx2.Request) -> None:
        """Replace every header, since the package adds some from variables meant for OpenAI."""
        request.headers = httpx2.Headers(
            {
                "Host": request.url.netloc.decode(),
                "User-Agent": "maskworld",
                "Accept": "application/json",
                "Content-Type": "application/json",
                "Content-Length": str(len(request.content)),
                **self._credentials,
            }
        )

    async def _steer_retries(self, response: httpx2.Response) -> None:
        """Classify the response, and have the package retry it exactly if it is an outage.

        By status alone, it would miss a failure inside a 200. It would also retry the 500 that
        some servers send for a broken call, which would give the policy a second chance.
        """
        try:
            async with asyncio.timeout(self._timeout):  # Routers send blanks while they wait.
                await response.aread()
        except TimeoutError:
            raise httpx2.ReadTimeout("the body did not end", request=response.request) from None
        limit = self._fields.get("max_completion_tokens") or self._fields.get("max_tokens")
        outcome = classify(response.status_code, response.text, limit)
        response.extensions["outcome"] = outcome
        is_outage = isinstance(outcome, Failure) and outcome.cause is Cause.OUTAGE
        response.headers["x-should-retry"] = "true" if is_outage else "false"
        if is_outage and response.is_success:
            response.status_code = 502


def _parsed(text: str) -> httpx2.URL:
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL as error:
        raise InvalidRequestError(f"--policy-url is malformed: {error}") from None
    if url.scheme not in ("http", "https") or not url.host:
        raise InvalidRequestError("--policy-url must start with http:// or https://")
    return url


def _credentials(url: httpx2.URL, key: str) -> dict[str, str]:
    if not (key.isascii() and key.isprintable()):
        raise InvalidRequestError("--policy-api-key has a character that no header can hold")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    is_azure = "api-version" in url.params or "/openai/deployments/" in url.path
    is_entra_token = key.startswith("eyJ")
    if key and is_azure and not is_entra_token:
        headers["api-key"] = key
    if url.userinfo:
        login = base64.b64encode(f"{url.username}:{url.password}".encode())
        headers["Authorization"] = f"Basic {login.decode()}"
    return headers
