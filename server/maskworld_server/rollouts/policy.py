"""A policy behind an OpenAI-compatible API, whose own failures are kept apart from its server's."""

import re
from typing import Any

from maskworld.chat import Message, Reply
from maskworld.errors import BackendError, InvalidRequestError
from maskworld_server.rollouts.config import RolloutConfig
from maskworld_server.rollouts.connection import Connection
from maskworld_server.rollouts.log import StopReason
from maskworld_server.rollouts.responses import Cause, Failure

# A server that has never answered is more likely a wrong URL than an outage.
_RETRIES_BEFORE_FIRST_REPLY = 2
_STANDARD_FIELDS = frozenset({"role", "content", "tool_calls"})
_OPENING_MESSAGES = 2


class ChatRefusedError(Exception):
    """The server works, but will not go on with this chat. The policy has lost the attempt."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.stop_reason: StopReason = "context_length" if failure.is_about_size else "refused"


class Policy:
    def __init__(self, config: RolloutConfig) -> None:
        self._connection = Connection(config)
        self._retries = config.retries
        self._output_only_fields: set[str] = set()
        self.has_answered = False

    async def reply(self, messages: list[Message], tools: list[dict[str, Any]]) -> Reply:
        """Return the policy's next message.

        A loss raises `ChatRefusedError`, an outage raises `BackendError`, and a setting with which
        the run cannot work raises `InvalidRequestError`.
        """
        outcome = await self._request(messages, tools, without=self._output_only_fields)
        if isinstance(outcome, Failure) and (named := _fields_named(outcome, messages)):
            # Some providers refuse a field that they wrote themselves, such as the reasoning.
            outcome = await self._request(messages, tools, without=self._output_only_fields | named)
            if isinstance(outcome, Reply):
                self._output_only_fields |= named
        if isinstance(outcome, Reply):
            self.has_answered = True
            return outcome
        raise await self._error_for(outcome, messages, tools)

    async def aclose(self) -> None:
        await self._connection.aclose()

    async def _error_for(
        self, failure: Failure, messages: list[Message], tools: list[dict[str, Any]]
    ) -> Exception:
        where, cause = self._connection.where, failure.cause
        is_opening = len(messages) == _OPENING_MESSAGES
        if cause is Cause.OUTAGE:
            return BackendError(f"{where} failed: {failure.detail}")
        if cause is Cause.OVERFLOW and is_opening:
            return InvalidRequestError(
                f"the opening alone overflows the policy's context window: {failure.detail}"
            )
        if cause in (Cause.OVERFLOW, Cause.FILTER):
            return ChatRefusedError(failure)
        if cause is Cause.UNKNOWN and not is_opening:
            # The server took the opening before. If it still does, the fault lies in the chat.
            control = await self._request(messages[:_OPENING_MESSAGES], tools, without=set())
            if isinstance(control, Reply):
                return ChatRefusedError(failure)
        kind = BackendError if self.has_answered else InvalidRequestError
        return kind(f"{where} refused the request: {failure.detail}")

    async def _request(
        self, messages: list[Message], tools: list[dict[str, Any]], *, without: set[str]
    ) -> Reply | Failure:
        chat = {"messages": [_as_sent(message, without) for message in messages]}
        retries = self._retries
        if not self.has_answered:
            retries = min(retries, _RETRIES_BEFORE_FIRST_REPLY)
        return await self._connection.complete(chat | {"tools": tools} if tools else chat, retries)


def _as_sent(message: Message, without: set[str]) -> Message:
    sent = {name: value for name, value in message.items() if name not in without}
    is_blank = not str(message["content"] or "").strip() and "tool_calls" not in message
    # Mistral, Gemini and Anthropic refuse a chat that has an empty message.
    return sent | {"content": "(empty)"} if is_blank else sent


def _fields_named(failure: Failure, messages: list[Message]) -> set[str]:
    """Return the provider's own fields, in the policy's messages, that a refusal mentions."""
    if failure.cause not in (Cause.SETUP, Cause.UNKNOWN):
        return set()
    fields = {name for message in messages if message["role"] == "assistant" for name in message}
    return (fields - _STANDARD_FIELDS) & set(re.findall(r"\w+", failure.detail))
