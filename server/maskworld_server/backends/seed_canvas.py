"""Drives DiffusionGemma through vLLM, which holds chosen tokens fixed while it denoises a block.

vLLM seeds only a request's first block, so each request here is one block. It returns the model's
own prediction even at a pinned position, so only the free positions are read.
"""

import itertools
import math
import random
import re
from dataclasses import dataclass, field
from typing import Any

from maskworld_server.backends.backend import Message
from maskworld_server.backends.endpoint import Endpoint, RefusedError
from maskworld_server.backends.prompts import NO_THINKING, defused, restored

Slot = int | None
"""A slot is a position in a block. It holds a pinned token, or None where the model writes."""

# Unless the prompt ends with this, the model spends the start of its block on it.
_EMPTY_THOUGHT = "<|channel>thought\n<channel|>"
_STOPS = "<turn|><eos><pad>"


@dataclass
class Shape:
    """The served model's sizes start as the published model's, since no route states them."""

    block: int = 256
    vocabulary: int = 262_144

    def correct(self, refusal: str) -> None:
        """Take the sizes that vLLM names when it refuses a seed canvas."""
        if found := re.search(r"seed_canvas must hold exactly (\d+) ids", refusal):
            self.block = int(found[1])
        if found := re.search(r"seed_canvas ids must be in \[0, (\d+)\)", refusal):
            self.vocabulary = int(found[1])


@dataclass
class SeedCanvasWriter:
    """This writes the parts of one reply. `shape` is shared between replies."""

    endpoint: Endpoint
    shape: Shape
    deadline: float
    noise: random.Random
    confidence: float = 1.0
    """This is the lowest probability of any token that the model has written."""
    _prompt: list[int] = field(default_factory=list)
    _stops: list[int] = field(default_factory=list)

    async def start(self, chat: list[Message]) -> None:
        rendered = await self._tokenize(messages=chat, chat_template_kwargs=NO_THINKING)
        thought = await self._tokenize(prompt=_EMPTY_THOUGHT)
        self._prompt = rendered if rendered[-len(thought) :] == thought else rendered + thought
        self._stops = await self._tokenize(prompt=_STOPS)

    async def draft(self, before: str, length: int) -> tuple[str, bool]:
        """Continue the text for `length` tokens or more, and tell whether the reply ended."""
        tokens, ended = await self._write(before, length, after=[])
        return await self._decode(tokens), ended

    async def infill(self, before: str, length: int, after: list[str | int]) -> str:
        """Write up to `length` tokens between pins. A number in `after` is a later hole's width."""
        slots: list[Slot] = []
        for part in after:
            if len(slots) < self.shape.block:
                slots += [None] * part if isinstance(part, int) else await self._encode(part)
        end_of_turn, *_, pad = self._stops
        tokens, _ = await self._write(before, length, [*slots, end_of_turn], filler=pad)
        return await self._decode(tokens)

    async def _write(
        self, before: str, length: int, after: list[Slot], filler: Slot = None
    ) -> tuple[list[int], bool]:
        known = await self._encode(before)
        written: list[int] = []
        while len(written) < length:
            block, text = self.shape.block, known + written
            # Earlier text moves into the prompt, which leaves most of the block for what follows.
            earlier = max(0, len(text) - block // 4)
            pinned = text[earlier:]
            free = length - len(written) if after else block
            slots = [*pinned, *[None] * free, *after, *[filler] * block][:block]
            if (predicted := await self._denoise(text[:earlier], slots)) is None:
                continue
            for token, logprob in itertools.islice(predicted, len(pinned), len(pinned) + free):
                self.confidence = min(self.confidence, math.exp(min(0, logprob)))
                if token in self._stops:
                    return written, True
                written.append(token)
        return written, False

    async def _denoise(
        self, earlier: list[int], slots: list[Slot]
    ) -> list[tuple[int, float]] | None:
        """Return each position's token and log-probability, or None if our sizes were wrong."""
        sent = Shape(len(slots), self.shape.vocabulary)
        seed = [self.noise.randrange(sent.vocabulary) if slot is None else slot for slot in slots]
        body = {
            "prompt": self._prompt + earlier,
            "max_tokens": len(slots),
            "logprobs": 0,
            "return_token_ids": True,
            "vllm_xargs": {
                "diffusion_seed_canvas": seed,
                "diffusion_pinned": [at for at, slot in enumerate(slots) if slot is not None],
                "diffusion_read_only": 1,  # It returns the whole block, even past an end token.
            },
        }
        try:
            [choice] = (await self.endpoint.post("/completions", body, self.deadline))["choices"]
        except RefusedError as refusal:
            self.shape.correct(str(refusal))
            if self.shape == sent:
                raise
            return None
        if len(choice["token_ids"]) != len(slots):
            raise ValueError("the reply is not one whole block")
        return list(zip(choice["token_ids"], choice["logprobs"]["token_logprobs"], strict=True))

    async def _encode(self, text: str) -> list[int]:
        return await self._tokenize(prompt=defused(text)) if text else []

    async def _tokenize(self, **body: Any) -> list[int]:
        body["add_special_tokens"] = False
        return list((await self.endpoint.post("/tokenize", body, self.deadline))["tokens"])

    async def _decode(self, tokens: list[int]) -> str:
        reply = await self.endpoint.post("/detokenize", {"tokens": tokens}, self.deadline)
        return restored(reply["prompt"])
