"""Serves a small model, whose tokens are whole phrases and names (see `vocabulary.py`)."""

import json

import torch

from maskworld_envs import Hole
from maskworld_envs.core.text import fill
from maskworld_server.backends.backend import FillRequest, FillResult
from maskworld_server.backends.local import LocalBackend, readable
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.backends.vocabulary import END, FIRST_SLOT, MASK, PAD, Codebook
from maskworld_server.engine.device import usable_threads
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.folding import FoldedTransformer
from maskworld_server.engine.requests import Completion, DecodingConfig, Gap, Request

DECODING = DecodingConfig("prefix", shift=True, mask_id=MASK, block_size=12, in_order=True)
_MAX_WORKERS = 4  # The workers share the GIL.
_STOPS = frozenset({END})
_ROOM_BEYOND_PROMPT = 32  # A reply copies from its prompt, so it is seldom much longer.


class SmallBackend(LocalBackend[Engine]):
    def __init__(self, name: str, model: SmallModel, device: str, *, frozen: bool = False) -> None:
        """Start the engines. Pass `frozen` if the weights will not change, to allow folding."""
        network = model.network.to(device)
        if frozen and device == "cpu":
            network = FoldedTransformer(network)
        workers = min(usable_threads(), _MAX_WORKERS) if device == "cpu" else 1
        super().__init__(name, [Engine(network, DECODING) for _ in range(workers)], torch_threads=1)
        self.vocabulary = model.vocabulary
        blank = Codebook(self.vocabulary)
        texts = (blank.decode([token]) for token in range(len(self.vocabulary)))
        self._string_tokens = torch.tensor([_fits_in_string(text) for text in texts])
        self._string_tokens[PAD] = True

    async def fill(self, fill_request: FillRequest) -> FillResult:
        codebook = Codebook(self.vocabulary)
        return self.result(
            fill_request, codebook, await self.complete(self.request(fill_request, codebook))
        )

    def request(self, fill_request: FillRequest, codebook: Codebook) -> Request:
        """Encode the context and the canvas as a request to the engine."""
        prompt, positions = codebook.prompt(fill_request.context)
        canvas: list[list[int] | Gap] = []
        for part in fill_request.canvas:
            if not isinstance(part, Hole):
                canvas.append(codebook.encode([part]))
            elif part.size:
                canvas.append(Gap(part.size, allowed=self._allowed(part, codebook)))
            else:
                canvas.append(Gap(len(prompt) + _ROOM_BEYOND_PROMPT, _STOPS))
        canvas.append([END])
        return Request(
            prompt,
            canvas,
            positions,
            fill_request.block_size or _block_size(last_record=len(prompt) - positions[-1]),
            fill_request.temperature,
            fill_request.seed,
            fill_request.trace,
        )

    def result(
        self, fill_request: FillRequest, codebook: Codebook, completion: Completion
    ) -> FillResult:
        """Decode the engine's completion into the filled canvas."""
        fillings = [codebook.decode(tokens) for tokens in completion.fillings]
        text = fill(fill_request.canvas, fillings)
        return FillResult(
            text,
            pinned_chars=len(text) - sum(map(len, fillings)),
            confidence=completion.confidence,
            frames=readable(completion.frames, codebook.decode),
            passes=completion.passes,
            cut_off=fill_request.canvas[-1] == Hole() and completion.fillings[-1][-1] != END,
        )

    def _allowed(self, hole: Hole, codebook: Codebook) -> torch.Tensor | None:
        """Return a mask of the tokens that the hole allows, or None if it allows all."""
        if hole.kind == "text":
            return None
        allowed = self._string_tokens.clone()
        flags = torch.tensor([_fits_in_string(name) for name in codebook.slots], dtype=torch.bool)
        allowed[FIRST_SLOT : FIRST_SLOT + len(flags)] = flags
        return allowed


def _block_size(last_record: int) -> int:
    """Size one block to hold the reply, which is mostly the last record and a few phrases."""
    return min(max(last_record + 4, 8), 64)


def _fits_in_string(text: str) -> bool:
    try:
        json.loads(f'"{text}"')
    except ValueError:
        return False
    return text != "" and "\ufffd" not in text
