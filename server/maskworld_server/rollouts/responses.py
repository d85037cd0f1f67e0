"""Decides what a response from the policy's server means for the score.

The status and `finish_reason` decide first. An error's wording is read only where providers use
one status for several causes.
"""

import enum
import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from maskworld.chat import Message, Reply

_MAX_DETAIL_CHARS = 500
_BAD_REQUEST = (400, 413, 422)
# Together sends 403 for a long prompt, Bedrock 424 for a broken call, and Ollama 500 for one.
_AMBIGUOUS = (*_BAD_REQUEST, 403, 424, 451, 500, 502)
_TEMPORARY = (408, 409, 424, 425, 429, 498, 499)


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)


_ENDED_BY_BROKEN_CALL = _any_of("malformed", "unexpected_tool_call", "too_many_tool_calls")
_ENDED_BY_SERVER = _any_of("error", "abort", "cancel", "time_?out", "insufficient_system_resource")
_ENDED_BY_LIMIT = _any_of("length", r"max_\w*tokens", "context_window", "repetition")
_ENDED_BY_FILTER = _any_of(
    "content_filter", "safety", "sensitive", "recitation", "prohibited", "blocklist", "guardrail"
)

_BROKEN_CALL = _any_of(
    "failed_generation|tool_use_failed|output_parse_failed",  # Groq, Cerebras
    "failed to call a function|tool call validation failed",  # Groq, through a router
    "(error parsing|failed to parse) tool call|XML syntax error",  # Ollama, llama.cpp
    "failed to parse (input at pos|generated text)",  # llama.cpp, TGI
    "model (produced|generated) (invalid|output that does not match)",  # Bedrock, OpenAI, llama.cpp
    "HarmonyError|tokens remaining in message header|while expecting start token",  # vLLM
    "malformed_function_call|invalid[ _]tool[ _]generation",  # Gemini, Cohere
)
_OVERFLOW = _any_of(
    r"context_?(length|window)_?exceeded|exceeds? the (available )?context",  # OpenAI, llama.cpp
    r"max(imum)? (context|model|prompt|allowed input) length",  # vLLM, Mistral, DeepSeek, xAI
    r"than the (model's )?context length",  # SGLang, Together
    r"(prompt|input) (is )?too long",  # Anthropic, Bedrock, Ollama
    r"input token count.{0,40} exceeds",  # Gemini
    r"reduce the length of the messages",  # Groq
    r"`inputs` (tokens \+|must have less than)",  # TGI
)
_FILTER = _any_of(
    "content_(filter|policy)|(input|prompt) was flagged",  # Azure, OpenAI, OpenRouter
    "data_?inspection_?failed|content exists risk",  # Alibaba, DeepSeek
)
_ACCOUNT_OR_SETTING = _any_of(
    r"credit balance|insufficient[ _](balance|credit|funds)|billing[ _](hard|details|error)",
    r"budget.{0,20}exceeded|\bquota\b|(rate|usage|spend)[ _]limit",
    r"api[ _]key|(key|token) (has |is )?expired|location is not supported",
    r"model_not_found|model \S+ (does not exist|not found)|invalid model",
    r"decommissioned|model (has |was )?(unloaded|crashed)",
    r"unsupported[ _](param|value)|is unsupported|extra_forbidden|unknown (field|name|param)",
    r"must be passed back|thought.signature|roles must alternate",
)
_BUSY = _any_of("overloaded", "temporarily", "try again later", "timed out", "service unavailable")
_ABOUT_SIZE = _any_of(r"\b(tokens|length|context|too (long|large))\b")


class Cause(enum.Enum):
    OUTAGE = enum.auto()
    """The server or its upstream failed, and the same request may succeed later."""
    SETUP = enum.auto()
    """The key, the account, the model's name or a field is wrong, whatever the policy does."""
    OVERFLOW = enum.auto()
    """The chat is longer than the policy's context window."""
    FILTER = enum.auto()
    """The provider's content filter refuses the chat."""
    UNKNOWN = enum.auto()
    """The server refuses the request, in words that name none of the other causes."""


@dataclass(frozen=True)
class Failure:
    cause: Cause
    detail: str

    @property
    def is_about_size(self) -> bool:
        return self.cause is Cause.OVERFLOW or _ABOUT_SIZE.search(self.detail) is not None


class _Function(BaseModel):
    name: str | None = None


class _ToolCall(BaseModel):
    function: _Function


class _MessageShape(BaseModel):
    """This checks the fields that we read. The message itself is kept as it came."""

    content: str | list[dict[str, Any]] | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    message: Message | None = None
    finish_reason: str | None = None
    native_finish_reason: str | None = None


class _Usage(BaseModel):
    completion_tokens: int | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def classify(status: int, text: str, max_tokens: int | None) -> Reply | Failure:
    """Return the policy's reply, or why there is none. `max_tokens` is the request's limit."""
    try:
        # A policy can write half a surrogate pair, which no request or file could hold.
        body = json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        body = text
    if not 200 <= status < 300:
        return _from_error(status, body)
    # A router answers 200 once its upstream has started, and then reports a failure in the body.
    match body:
        case {"error": error} if error:
            return _from_error(_status_in(error), error)
        case {"choices": [{"error": error}, *_]} if error:
            return _from_error(_status_in(error), error)
    try:
        return _from_completion(_Completion.model_validate(body), max_tokens)
    except ValidationError:
        return Failure(Cause.OUTAGE, f"that is no chat completion: {_shortened(text)}")


def _from_completion(completion: _Completion, max_tokens: int | None) -> Reply | Failure:
    choice = completion.choices[0]
    message = choice.message or {}
    _MessageShape.model_validate(message)
    # A router's own reason is only its summary of the upstream's.
    reasons = [reason for reason in (choice.native_finish_reason, choice.finish_reason) if reason]
    for reason in reasons:
        if _ENDED_BY_BROKEN_CALL.search(reason):
            return Reply(message, is_broken=True)
        if _ENDED_BY_LIMIT.search(reason) or _ENDED_BY_FILTER.search(reason):
            return Reply(message, is_cut_off=True)
        if _ENDED_BY_SERVER.search(reason):
            return Failure(Cause.OUTAGE, f"the reply ended with `{_shortened(reason)}`")
    is_empty = not (message.get("content") or message.get("tool_calls"))
    never_finished = "finish_reason" in choice.model_fields_set and not reasons
    if choice.message is None or (is_empty and never_finished):
        return Failure(Cause.OUTAGE, "the reply is empty, and has no reason for it")
    # vLLM says `tool_calls` whenever it finds a call, even in a reply that the limit cut off.
    tokens = completion.usage.completion_tokens if completion.usage else None
    is_at_limit = max_tokens is not None and tokens == max_tokens
    return Reply(message, is_cut_off=is_at_limit and choice.finish_reason == "tool_calls")


def _from_error(status: int, body: Any) -> Reply | Failure:
    wording = body if isinstance(body, str) else json.dumps(_without_echo(body), ensure_ascii=False)
    if status in _AMBIGUOUS and _BROKEN_CALL.search(wording):
        return Reply({"content": _failed_generation(body)}, is_broken=True)
    return Failure(_cause(status, wording), f"HTTP {status} {_shortened(wording)}".strip())


def _cause(status: int, wording: str) -> Cause:
    if status in _AMBIGUOUS and _OVERFLOW.search(wording):
        return Cause.OVERFLOW
    if status in _TEMPORARY or status >= 500:
        return Cause.OUTAGE
    if status in _AMBIGUOUS and _FILTER.search(wording):
        return Cause.FILTER
    if status not in _BAD_REQUEST or _ACCOUNT_OR_SETTING.search(wording):
        return Cause.SETUP
    if _BUSY.search(wording):
        return Cause.OUTAGE
    return Cause.OVERFLOW if status == 413 else Cause.UNKNOWN


def _status_in(error: Any) -> int:
    match error:
        case {"code": int(code)} if 400 <= code < 600:
            return code
    return 502


def _without_echo(body: Any) -> Any:
    """Drop the parts of the request that a validation error quotes, as they are not its cause."""
    if isinstance(body, dict):
        return {key: _without_echo(value) for key, value in body.items() if key != "input"}
    return list(map(_without_echo, body)) if isinstance(body, list) else body


def _failed_generation(body: Any) -> str:
    match body:
        case {"failed_generation": str(text)} | {"error": {"failed_generation": str(text)}}:
            return text
    return ""


def _shortened(text: str) -> str:
    return " ".join(text.split())[:_MAX_DETAIL_CHARS]
