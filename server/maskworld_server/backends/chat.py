"""Serves a published chat checkpoint in our own engine."""

import asyncio
import re
from typing import Any

import jinja2

from maskworld_envs.text import fill
from maskworld_server.backends.backend import Answer, Question
from maskworld_server.backends.checkpoints import Checkpoint
from maskworld_server.backends.local import LocalBackend, readable
from maskworld_server.backends.prompts import Message, sectioned_chat
from maskworld_server.backends.subwords import SubwordCanvas, Subwords
from maskworld_server.engine.device import usable_threads
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import Request
from maskworld_server.engine.scheduler import Limits


class ChatBackend(LocalBackend):
    large = True

    def __init__(self, name: str, checkpoint: Checkpoint, limits: Limits) -> None:
        network, self._tokenizer = checkpoint.network, checkpoint.tokenizer
        super().__init__(
            name, [Engine(network, checkpoint.family.dialect, limits)], usable_threads()
        )
        stops = {*checkpoint.family.stop_ids, self._tokenizer.eos_token_id} - {None}
        self._subwords = Subwords(
            self._tokenizer, network.shape.vocab_size, sorted(stops), network.cos.device
        )
        self.render = ChatTemplate(self._tokenizer).render

    async def fill(self, question: Question) -> Answer:
        # A long tool list takes milliseconds to tokenise, which the event loop cannot spare.
        request, canvas = await asyncio.to_thread(self.request, question)
        completion = await self.complete(request)
        fillings, cut_off = canvas.read(completion.fillings)
        text = fill(question.canvas, fillings)
        frames = readable(completion.frames, self._subwords.decode)
        return Answer(
            text, len(text) - sum(map(len, fillings)), completion.confidence, frames, cut_off
        )

    def request(self, question: Question) -> tuple[Request, SubwordCanvas]:
        canvas = self._subwords.lay_out(question.canvas)
        request = Request(
            self._subwords.encode(self.render(sectioned_chat(question))),
            canvas.spans,
            block_size=question.block_size,
            temperature=question.temperature,
            seed=question.seed,
            trace=question.trace,
        )
        return request, canvas


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = (token.content for token in tokenizer.added_tokens_decoder.values())
        self._added_token = re.compile(
            "|".join(re.escape(t) for t in added if t.strip()[1:]) or "(?!)"
        )

    def render(self, chat: list[Message]) -> str:
        # Whatever shape this tokenizer's own tokens have, only the template may produce them.
        system, user = (
            self._added_token.sub(lambda hit: f"{hit[0][0]}\u200b{hit[0][1:]}", message["content"])
            for message in chat
        )
        try:
            return self._template([("system", system), ("user", user)])
        except jinja2.TemplateError:  # Some templates have no system role.
            return self._template([("user", f"{system}\n\n{user}")])

    def _template(self, turns: list[tuple[str, str]]) -> str:
        chat = [{"role": role, "content": content} for role, content in turns]
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        return str(self._tokenizer.apply_chat_template(chat, **options))
