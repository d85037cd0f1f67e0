"""Serves a published chat checkpoint in our own engine."""

import asyncio
import secrets

from maskworld.wire import PredictReply
from maskworld_envs.core.text import fill
from maskworld_server.backends.backend import FillRequest, FillResult, Message
from maskworld_server.backends.chat_template import ChatTemplate
from maskworld_server.backends.checkpoints import Checkpoint
from maskworld_server.backends.local import LocalBackend, readable
from maskworld_server.backends.prompts import CHATS
from maskworld_server.backends.subwords import SubwordCanvas, Subwords
from maskworld_server.engine.device import usable_threads
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import Gap, Request
from maskworld_server.engine.scheduler import Limits


class ChatBackend(LocalBackend[Engine]):
    large = True

    def __init__(self, name: str, checkpoint: Checkpoint, limits: Limits) -> None:
        family, network, tokenizer = checkpoint.family, checkpoint.network, checkpoint.tokenizer
        super().__init__(name, [Engine(network, family.decoding, limits)], usable_threads())
        self._stops = frozenset(family.stop_ids)
        self._subwords = Subwords(
            tokenizer, network.shape.vocab_size, family.stop_ids, network.cos.device
        )
        self._chat_for = CHATS[family.prompt]
        self.render = ChatTemplate(tokenizer, disables_thinking=family.disables_thinking).render

    async def fill(self, fill_request: FillRequest) -> FillResult:
        # A long tool list takes milliseconds to tokenise, which the event loop cannot spare.
        request, canvas = await asyncio.to_thread(self.request, fill_request)
        completion = await self.complete(request)
        fillings, cut_off = canvas.read(completion.fillings)
        text = fill(fill_request.canvas, fillings)
        frames = readable(completion.frames, self._subwords.decode)
        pinned = len(text) - sum(map(len, fillings))
        return FillResult(text, pinned, completion.confidence, frames, cut_off, completion.passes)

    async def chat(self, chat: list[Message], max_tokens: int, temperature: float) -> PredictReply:
        prompt = await asyncio.to_thread(lambda: self._subwords.encode(self.render(chat)))
        gap, seed = Gap(max_tokens, self._stops), secrets.randbits(31)
        completion = await self.complete(Request(prompt, [gap], temperature=temperature, seed=seed))
        [tokens] = completion.fillings
        text = self._subwords.decode([token for token in tokens if token not in self._stops])
        usage = {"prompt_tokens": len(prompt), "completion_tokens": len(tokens)}
        return PredictReply(generated_text=text, usage=usage)

    def request(self, fill_request: FillRequest) -> tuple[Request, SubwordCanvas]:
        canvas = self._subwords.lay_out(fill_request.canvas)
        request = Request(
            self._subwords.encode(self.render(self._chat_for(fill_request))),
            canvas.spans,
            block_size=fill_request.block_size,
            temperature=fill_request.temperature,
            seed=fill_request.seed,
            trace=fill_request.trace,
        )
        return request, canvas
