"""A policy behind an OpenAI-compatible chat API."""

import asyncio
import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from maskworld.errors import BackendError, InvalidRequestError
from maskworld_server.backends.endpoint import Endpoint, RefusedError
from maskworld_server.rollouts.config import RolloutConfig

Message = dict[str, Any]

MAX_BACKOFF_SECONDS = 60
# How OpenAI, vLLM, SGLang, llama.cpp and Anthropic say that a chat no longer fits.
_CONTEXT_OVERFLOW = re.compile(r"context[ _](length|size|window)|prompt is too long", re.I)


class ContextOverflowError(Exception):
    """The chat is longer than the policy's context window."""


class Function(BaseModel):
    name: str
    arguments: str | dict[str, Any] | None = None


class ToolCall(BaseModel):
    id: str | None = None
    function: Function


class Reply(BaseModel):
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(str(part.get("text", "")) for part in self.content)
        return self.content or ""


class _Choice(BaseModel):
    message: Reply


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class Policy:
    def __init__(self, config: RolloutConfig) -> None:
        self._config = config
        self._endpoint = Endpoint(config.policy_url, config.policy_model, config.policy_api_key)
        self._has_answered = False

    async def reply(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        """Retries an outage with exponential backoff, and then raises `BackendError`."""
        body = self._config.request_fields() | {"messages": messages}
        if tools:
            body["tools"] = tools
        for retry in range(self._config.retries):
            try:
                return await self._request(body)
            except BackendError as error:
                # A policy that has never answered is more likely a wrong URL than an outage.
                if error.retry_after is None or not self._has_answered:
                    raise
                await asyncio.sleep(min(max(2**retry, error.retry_after), MAX_BACKOFF_SECONDS))
        return await self._request(body)

    async def aclose(self) -> None:
        await self._endpoint.close()

    async def _request(self, body: dict[str, Any]) -> Reply:
        where, seconds = self._endpoint.where, self._config.timeout
        deadline = asyncio.get_running_loop().time() + seconds
        try:
            async with asyncio.timeout_at(deadline):
                completion = await self._endpoint.complete(body, deadline)
            reply = _Completion.model_validate(completion).choices[0].message
        except TimeoutError:
            raise BackendError(f"{where} gave no reply in {seconds:g} s", retry_after=1) from None
        except RefusedError as error:
            if _CONTEXT_OVERFLOW.search(str(error)):
                raise ContextOverflowError(str(error)) from None
            kind = BackendError if self._has_answered else InvalidRequestError
            raise kind(f"{where} refused the request: {error}") from None
        except (ValidationError, ValueError):
            raise BackendError(f"{where} did not send a chat completion", retry_after=1) from None
        self._has_answered = True
        return reply
