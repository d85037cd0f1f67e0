"""A back end for a model behind an OpenAI-compatible server."""

import asyncio
import json
import logging
import math
import random
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from maskworld.errors import BackendError
from maskworld.wire import PredictReply
from maskworld_envs import Canvas, Hole
from maskworld_envs.core.text import fill, holes
from maskworld_server.backends import prompts
from maskworld_server.backends.backend import (
    Backend,
    DoesNotFitError,
    FillRequest,
    FillResult,
    Message,
    Span,
)
from maskworld_server.backends.endpoint import CHAT, Endpoint, NotFoundError, RefusedError
from maskworld_server.backends.infilling import fill_canvas
from maskworld_server.backends.remote_servers import (
    Capabilities,
    capabilities_of,
    refused_fields,
    wants_max_completion_tokens,
)
from maskworld_server.backends.seed_canvas import SeedCanvasWriter, Shape

_Fields = dict[str, Any]

_log = logging.getLogger("maskworld")
_MAX_TOKENS = 768
_MAX_TOKENS_WITH_REASONING = 8192
# Without bounds, a model may go on writing zeros until it reaches the token limit.
_NUMBER_BOUNDS: _Fields = {"minimum": -(10**15), "maximum": 10**15}
_TOO_LONG = re.compile(r"context (length|size|window)|maximum context|too (long|many tokens)", re.I)
_BLANKS_ONLY = "PREDICTION TARGET: a JSON object with the value of each numbered blank."


class _FieldsRefusedError(Exception):
    """The server refused fields by name. The next request goes without them."""


class RemoteBackend(Backend):
    """This back end adapts its requests to whatever the server turns out to support."""

    large = True

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        timeout: float = 45,
        short_prompt: bool = False,
    ) -> None:
        self._short_prompt = short_prompt
        self._endpoint = Endpoint(url, model, api_key)
        self.name, self._timeout, self._where = model, timeout, self._endpoint.where
        self._agentworld = "agentworld" in model.lower()
        if self._agentworld:  # It reasons first, and loops when it does so greedily.
            self.min_temperature = 0.6
        self._max_tokens = _MAX_TOKENS_WITH_REASONING if self._agentworld else _MAX_TOKENS
        self._limit_field = "max_tokens"  # Ollama and others know no other name.
        self._probing = asyncio.Lock()
        self._slots: asyncio.Semaphore | None = None  # The probe sets these two.
        self._server = Capabilities(frozenset())
        self._shape = Shape()
        self._warned: set[str] = set()

    async def fill(self, request: FillRequest) -> FillResult:
        async with self._guarded() as deadline:
            if request.temperature and "temperature" not in self._server.fields:
                self._warn("takes no temperature, so `temperature` has no effect")
            if request.block_size:
                self._warn("fixes its block size at launch, so `block_size` has no effect")
            if self._server.seed_canvas:
                try:
                    return await self._fill_with_pins(request, deadline)
                except NotFoundError as error:  # A gateway may pass on chat completions alone.
                    unpinned = await self._fill(request, deadline)
                    self._server = replace(self._server, seed_canvas=False)
                    self._warn(f"lacks a route that pinning needs, so nothing is pinned: {error}")
                    return unpinned
            return await self._fill(request, deadline)

    async def chat(
        self, chat: list[Message], max_tokens: int, temperature: float, schema: Any = None
    ) -> PredictReply:
        """Complete a chat. The reply follows `schema`, if the server supports structured output."""
        optional: _Fields = {
            "temperature": temperature,
            "chat_template_kwargs": prompts.NO_THINKING,
        }
        optional |= {"response_format": _structured(schema)} if schema else {}
        async with self._guarded() as deadline:
            return await self._chat(chat, max_tokens, optional, deadline)

    @asynccontextmanager
    async def _guarded(self) -> AsyncIterator[float]:
        """Wait for a slot, yield the deadline, and turn failures into the back end's errors."""
        try:
            async with asyncio.timeout(self._timeout):
                slots = await self._probe()
            async with slots:
                deadline = asyncio.get_running_loop().time() + self._timeout
                async with asyncio.timeout_at(deadline):
                    yield deadline
        except TimeoutError:
            message = f"{self._where} gave no answer in {self._timeout:g} s (--backend-timeout)"
            raise BackendError(message, retry_after=1) from None
        except RefusedError as refusal:
            kind = DoesNotFitError if _TOO_LONG.search(str(refusal)) else BackendError
            raise kind(f"{self._where} refused the request: {refusal}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise BackendError(f"{self._where} sent no chat completion ({error!r})") from None

    async def is_ready(self) -> bool:
        return await self._endpoint.is_up()

    async def close(self) -> None:
        await self._endpoint.close()

    async def _probe(self) -> asyncio.Semaphore:
        """Identify the server at the first request, since it may start after ours."""
        async with self._probing:
            if self._slots is None:
                deadline = asyncio.get_running_loop().time() + self._timeout
                served = await self._endpoint.models(deadline)
                first = served[0] if served else {}
                entry = next((m for m in served if m.get("id") == self.name), first)
                model = f"{self.name} {entry.get('root') or ''}"  # An alias hides the family.
                self._server = capabilities_of(str(entry.get("owned_by")), model)
                self._slots = asyncio.Semaphore(self._server.max_in_flight)
            return self._slots

    async def _fill_with_pins(self, request: FillRequest, deadline: float) -> FillResult:
        writer = SeedCanvasWriter(
            self._endpoint, self._shape, deadline, noise=random.Random(request.seed)
        )
        await writer.start(self._messages(request, schema=None))
        spans, cut_off = await fill_canvas(request.canvas, writer)
        return FillResult(
            "".join(span["text"] for span in spans),
            pinned_chars=sum(len(span["text"]) for span in spans if span["kind"] == "pinned"),
            confidence=writer.confidence,
            frames=[spans] if request.trace else [],
            cut_off=cut_off,
        )

    async def _fill(self, request: FillRequest, deadline: float) -> FillResult:
        fields, max_tokens = self._server.fields, self._max_tokens
        schema = (
            _blanks_schema(request.canvas, self._server.number_bounds)
            if "response_format" in fields and not (self._agentworld or self._short_prompt)
            else None
        )
        chat, optional = self._messages(request, schema), self._sampling(request, schema)
        try:
            reply = await self._complete(chat, max_tokens, optional, deadline)
        except _FieldsRefusedError:  # The prompt may have relied on a field that is now left out.
            return await self._fill(request, deadline)
        if max_tokens < _MAX_TOKENS_WITH_REASONING and _ran_out_while_reasoning(reply):
            self._max_tokens = _MAX_TOKENS_WITH_REASONING
            self._warn(f"reasons first, so it now gets up to {self._max_tokens} tokens")
            return await self._fill(request, deadline)

        choice = reply["choices"][0]
        text = prompts.read_answer(_text_of(choice), tagged=self._agentworld)
        if schema:
            text = _with_blanks(request.canvas, text)
        tokens = (choice.get("logprobs") or {}).get("content") or []
        return FillResult(
            text,
            pinned_chars=_anchored_chars(request.canvas, text),
            confidence=min((math.exp(min(0, token["logprob"])) for token in tokens), default=0.0),
            frames=[[Span(text=text, kind="generated")]] if request.trace else [],
            cut_off=choice.get("finish_reason") == "length",
        )

    async def _chat(
        self, chat: list[Message], max_tokens: int, optional: _Fields, deadline: float
    ) -> PredictReply:
        try:
            reply = await self._complete(chat, max_tokens, optional, deadline)
        except _FieldsRefusedError:
            return await self._chat(chat, max_tokens, optional, deadline)
        text = prompts.restored(_text_of(reply["choices"][0]))
        return PredictReply(generated_text=text, usage=reply.get("usage") or {})

    async def _complete(
        self, chat: list[Message], max_tokens: int, optional: _Fields, deadline: float
    ) -> Any:
        fields = self._server.fields
        body: _Fields = {"messages": chat, self._limit_field: max_tokens}
        if self._server.greedy_only:
            body["temperature"] = 0
        wanted = {field: value for field, value in optional.items() if field in fields}
        try:
            return await self._endpoint.post(CHAT, body | wanted, deadline)
        except RefusedError as refusal:
            if _TOO_LONG.search(str(refusal)):
                raise
            if "max_tokens" in body and wants_max_completion_tokens(str(refusal)):
                self._limit_field = "max_completion_tokens"
            elif unwanted := refused_fields(str(refusal), wanted):
                self._warn(f"refuses {', '.join(sorted(unwanted))}, which will not be sent again")
                self._server = replace(self._server, fields=self._server.fields - unwanted)
            else:
                raise
            raise _FieldsRefusedError from None

    def _messages(self, request: FillRequest, schema: Any) -> list[Message]:
        if self._agentworld:
            return prompts.agentworld_chat(request)
        if self._short_prompt:
            return prompts.short_chat(request)
        if schema:
            return prompts.sectioned_chat(request, _BLANKS_ONLY)
        return prompts.sectioned_chat(request)

    def _sampling(self, request: FillRequest, schema: Any) -> _Fields:
        """Return the optional fields that we would like to send."""
        optional: _Fields = {"temperature": request.temperature, "logprobs": True}
        if request.temperature:
            optional["seed"] = request.seed % 2**31
        if not self._agentworld:
            optional["chat_template_kwargs"] = prompts.NO_THINKING
        if schema:
            optional["response_format"] = _structured(schema)
        return optional

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s %s", self._where, message)


def _text_of(choice: _Fields) -> str:
    """Return a choice's text. Some servers send a list of parts, which includes the reasoning."""
    content = choice["message"].get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part.get("type") == "text")


def _anchored_chars(canvas: Canvas, text: str) -> int:
    """Count the characters of the anchors that the text repeats, in their order."""
    count = position = 0
    for part in canvas:
        if isinstance(part, str) and (found := text.find(part, position)) >= 0:
            count, position = count + len(part), found + len(part)
    return count


def _ran_out_while_reasoning(reply: _Fields) -> bool:
    """Tell whether reasoning, shown or hidden, used up the token limit."""
    choice = reply["choices"][0]
    message, details = (
        choice["message"],
        (reply.get("usage") or {}).get("completion_tokens_details"),
    )
    has_reasoned = (
        message.get("reasoning")
        or message.get("reasoning_content")
        or (details or {}).get("reasoning_tokens")
    )
    return choice.get("finish_reason") == "length" and bool(has_reasoned)


def _structured(schema: Any) -> _Fields:
    named = {"name": "answer", "schema": schema, "strict": True}
    return {"type": "json_schema", "json_schema": named}


def _blanks_schema(canvas: Canvas, number_bounds: bool) -> dict[str, Any] | None:
    """Return a schema that asks for the holes alone, if each of them is a whole JSON value."""
    for before, part, after in zip(("", *canvas), canvas, (*canvas[1:], ""), strict=False):
        quoted = str(before).endswith('"') and str(after).startswith('"')
        if isinstance(part, Hole) and (
            part.kind == "text" or (part.kind == "string" and not quoted)
        ):
            return None
    fields = {
        str(number): {"type": hole.kind}
        | (_NUMBER_BOUNDS if number_bounds and hole.kind in ("integer", "number") else {})
        for number, hole in enumerate(holes(canvas), start=1)
    }
    return {
        "type": "object",
        "properties": fields,
        "required": [*fields],
        "additionalProperties": False,
    }


def _with_blanks(canvas: Canvas, reply: str) -> str:
    """Fill the canvas with the reply's values. A reply of another shape is left for the check."""
    try:
        values = json.loads(reply)
        written = (
            json.dumps(values[str(n + 1)], ensure_ascii=False) for n in range(len(holes(canvas)))
        )
        return fill(canvas, [text.removeprefix('"').removesuffix('"') for text in written])
    except (ValueError, LookupError, TypeError):
        return reply
