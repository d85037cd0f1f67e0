"""Asks a model behind an OpenAI-compatible server."""

import asyncio
import json
import logging
import math
import random
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx

from maskworld.errors import BackendError, InvalidRequestError
from maskworld.wire import PredictReply
from maskworld_envs import Canvas, Hole
from maskworld_envs.text import fill, holes
from maskworld_server.backends import prompts
from maskworld_server.backends.backend import (
    Answer,
    Backend,
    DoesNotFitError,
    Message,
    Question,
    Span,
)
from maskworld_server.backends.engines import honoured

_Fields = dict[str, Any]

_log = logging.getLogger("maskworld")
_ATTEMPTS = 3
_MOST_AT_ONCE = 128
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_TOO_LONG = re.compile(r"context (length|size|window)|maximum context|too (long|many tokens)", re.I)
_BLANKS_ONLY = "PREDICTION TARGET: a JSON object with the value of each numbered blank."
_NO_THINKING = {"enable_thinking": False}


class _RefusedError(Exception):
    """The engine turned the request itself down, so sending it again is no use."""


class _FieldsDroppedError(Exception):
    """The engine refused optional fields by name. The next request goes without them."""


class RemoteBackend(Backend):
    large = True

    def __init__(
        self, url: str, model: str, *, api_key: str | None = None, timeout: float = 45
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise InvalidRequestError("the back end's URL must start with http:// or https://")
        address = httpx.URL(url.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1"))
        self.name, self._timeout = model, timeout
        self._where = f"{model} at {address.copy_with(userinfo=b'')}"
        self._agentworld = "agentworld" in model.lower()
        if self._agentworld:  # It reasons first, and loops when it does so greedily.
            self.least_temperature = 0.6
        self._http = httpx.AsyncClient(
            base_url=f"{str(address).rstrip('/')}/v1/",
            headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
            limits=httpx.Limits(max_connections=None),
            timeout=None,
            trust_env=address.host not in ("127.0.0.1", "localhost", "::1"),
        )
        self._turns = asyncio.Semaphore(_MOST_AT_ONCE)
        self._asking = asyncio.Lock()
        self._honoured: frozenset[str] | None = None
        self._warned: set[str] = set()

    async def fill(self, question: Question) -> Answer:
        async with self._guarded():
            return await self._fill(question)

    async def chat(
        self, chat: list[Message], max_tokens: int, temperature: float, schema: Any = None
    ) -> PredictReply:
        """In the shape of `schema`, where the engine can do that."""
        optional: _Fields = {"temperature": temperature, "chat_template_kwargs": _NO_THINKING}
        optional |= {"response_format": _structured(schema)} if schema else {}
        async with self._guarded():
            return await self._chat({"messages": chat, "max_tokens": max_tokens}, optional)

    @asynccontextmanager
    async def _guarded(self) -> AsyncIterator[None]:
        try:
            async with self._turns, asyncio.timeout(self._timeout):
                yield
        except TimeoutError:
            message = f"{self._where} gave no answer in {self._timeout:g} s (--backend-timeout)"
            raise BackendError(message, retry_after=1) from None
        except _RefusedError as refusal:
            kind = DoesNotFitError if _TOO_LONG.search(str(refusal)) else BackendError
            raise kind(f"{self._where} refused the request: {refusal}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise BackendError(f"{self._where} sent no chat completion ({error!r})") from None

    async def is_ready(self) -> bool:
        try:
            return (await self._http.get("models", timeout=2)).status_code in (200, 404)
        except httpx.HTTPError:
            return False

    async def close(self) -> None:
        await self._http.aclose()

    async def _fill(self, question: Question) -> Answer:
        fields = await self._optional_fields()
        schema = (
            _blanks_schema(question.canvas)
            if "response_format" in fields and not self._agentworld
            else None
        )
        try:
            reply = await self._complete(*self._body(question, schema, fields))
        except _FieldsDroppedError:  # The prompt may have relied on them.
            return await self._fill(question)

        choice = reply["choices"][0]
        text = prompts.read_answer(choice["message"].get("content") or "", tagged=self._agentworld)
        pinned = len(fill(question.canvas, ("" for _ in question.canvas)))
        if schema:
            text = _with_blanks(question.canvas, text)
        tokens = (choice.get("logprobs") or {}).get("content") or []
        return Answer(
            text,
            pinned_chars=min(pinned, len(text)),  # Anchors that the prompt states count as pinned.
            confidence=min((math.exp(min(0, token["logprob"])) for token in tokens), default=0.0),
            frames=[[Span(text=text, kind="generated")]] * question.trace,
            cut_off=choice.get("finish_reason") == "length",
        )

    async def _chat(self, body: _Fields, optional: _Fields) -> PredictReply:
        try:
            reply = await self._complete(body, optional)
        except _FieldsDroppedError:
            return await self._chat(body, optional)
        text = prompts.restored(reply["choices"][0]["message"].get("content") or "")
        return PredictReply(generated_text=text, usage=reply.get("usage") or {})

    async def _complete(self, body: _Fields, optional: _Fields) -> Any:
        fields = await self._optional_fields()
        wanted = {field: value for field, value in optional.items() if field in fields}
        try:
            return await self._send(
                "POST", "chat/completions", {"model": self.name} | body | wanted
            )
        except _RefusedError as refusal:
            if not (unwanted := {field for field in wanted if field in str(refusal)}):
                raise
            self._warn(f"refuses {', '.join(sorted(unwanted))}, which will not be sent again")
            self._honoured = fields - unwanted
            raise _FieldsDroppedError from None

    def _body(
        self, question: Question, schema: Any, fields: frozenset[str]
    ) -> tuple[_Fields, _Fields]:
        """What must be sent, and what may be."""
        optional: dict[str, Any] = {"temperature": question.temperature, "logprobs": True}
        optional |= {"seed": question.seed % 2**31} if question.temperature else {}
        if self._agentworld:
            chat = prompts.agentworld_chat(question)
        else:
            chat = prompts.sectioned_chat(question, *[_BLANKS_ONLY] * bool(schema))
            optional["chat_template_kwargs"] = _NO_THINKING
        if schema:
            optional["response_format"] = _structured(schema)
        if question.temperature and "temperature" not in fields:
            self._warn("takes no temperature, so its wording will not vary with the seed")
        if question.block_size:
            self._warn("fixes its block size at launch, so `block_size` has no effect")
        return {"messages": chat, "max_tokens": 8192 if self._agentworld else 768}, optional

    async def _optional_fields(self) -> frozenset[str]:
        """Asked at the first step, since the engine may well start after this server."""
        async with self._asking:
            if self._honoured is None:
                try:
                    served = (await self._send("GET", "models"))["data"]
                except _RefusedError:
                    served = []
                entry: Any = next((m for m in served if m.get("id") == self.name), [*served, {}][0])
                model = f"{self.name} {entry.get('root') or ''}"  # An alias hides the family.
                self._honoured = honoured(str(entry.get("owned_by")), model)
            return self._honoured

    async def _send(self, method: str, path: str, body: Any = None) -> Any:
        for attempt in range(_ATTEMPTS):
            if attempt:
                await asyncio.sleep(0.2 * 2**attempt * random.uniform(0.5, 1))
            try:
                response = await self._http.request(method, path, json=body)
            except httpx.HTTPError as error:
                cause = str(error) or type(error).__name__
                continue
            if response.is_success:
                return response.json()
            cause = f"HTTP {response.status_code} {response.text[:300]}"
            if response.status_code not in _PASSING_STATUSES:
                raise _RefusedError(cause)
        raise BackendError(f"{self._where} failed {_ATTEMPTS} times: {cause}", retry_after=1)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s %s", self._where, message)


def _structured(schema: Any) -> _Fields:
    named = {"name": "answer", "schema": schema, "strict": True}
    return {"type": "json_schema", "json_schema": named}


def _blanks_schema(canvas: Canvas) -> dict[str, Any] | None:
    """Where each hole is a whole JSON value, a schema that asks for the holes alone."""
    for before, part, after in zip(("", *canvas), canvas, (*canvas[1:], ""), strict=False):
        quoted = str(before).endswith('"') and str(after).startswith('"')
        if isinstance(part, Hole) and (
            part.kind == "text" or (part.kind == "string" and not quoted)
        ):
            return None
    fields = {str(n): {"type": hole.kind} for n, hole in enumerate(holes(canvas), start=1)}
    return {
        "type": "object",
        "properties": fields,
        "required": [*fields],
        "additionalProperties": False,
    }


def _with_blanks(canvas: Canvas, reply: str) -> str:
    """The canvas with the reply's values. A reply of another shape is left for the check."""
    try:
        values = json.loads(reply)
        written = (
            json.dumps(values[str(n + 1)], ensure_ascii=False) for n in range(len(holes(canvas)))
        )
        return fill(canvas, [text.removeprefix('"').removesuffix('"') for text in written])
    except (ValueError, LookupError, TypeError):
        return reply
