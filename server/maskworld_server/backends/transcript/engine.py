"""Runs the network under the engine's scheduler, with its states in the paged cache.

The encoder is causal, and a token's features depend only on earlier tokens. So a page of states is
decided by the tokens up to its end, and the next step and every fork of an episode reuse it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from maskworld_server.backends.transcript.batches import Array
from maskworld_server.backends.transcript.decoding import ReplyRequest, ReplySequence
from maskworld_server.backends.transcript.features import WINDOW
from maskworld_server.backends.transcript.folded import FoldedDenoiser, FoldedEncoder
from maskworld_server.backends.transcript.layers import HEAD_WIDTH, KEY_WIDTH, as_tensor
from maskworld_server.backends.transcript.network import Network
from maskworld_server.backends.transcript.packing import PackedPass, StateCache
from maskworld_server.backends.transcript.pointer import Pointer, refusal_chances
from maskworld_server.engine.engine import BaseEngine
from maskworld_server.engine.pages import PAGE_SIZE, PageTable, pages_for
from maskworld_server.engine.requests import DecodingConfig, Request
from maskworld_server.engine.scheduler import Job, Limits, Scheduler
from maskworld_server.engine.sequence import ModelInput, Proposal


class _Block(NamedTuple):
    """A block that the denoiser is to fill follows the pointer's query number `query`."""

    row: int
    sequence: ReplySequence
    pointer: Pointer
    query: int
    next_token: Array


class TranscriptEngine(BaseEngine):
    """This engine verifies a draft and denoises the next block in each pass."""

    def __init__(self, network: Network, config: DecodingConfig, limits: Limits) -> None:
        self._network, self._config, shape = network, config, network.shape
        per_layer = shape.width + 2 * shape.heads * HEAD_WIDTH
        token_bytes = 4 * (shape.layers * per_layer + shape.width + KEY_WIDTH)
        page_count = max(limits.cache_bytes // (token_bytes * PAGE_SIZE), pages_for(2 * WINDOW))
        self.scheduler = Scheduler(page_count, limits)
        self._cache = StateCache(page_count * PAGE_SIZE)
        self._encoder, self._denoiser = FoldedEncoder(network), FoldedDenoiser(network)

    def forget(self) -> None:
        """Empty the cache and copy the weights anew, after they change. No job may be running."""
        self.scheduler.pages = PageTable(self.scheduler.pages.count)
        self._encoder, self._denoiser = FoldedEncoder(self._network), FoldedDenoiser(self._network)

    def plan(self, request: Request) -> Job:
        assert isinstance(request, ReplyRequest)
        return Job(ReplySequence(request, self._config))

    def propose(self, batch: list[Job], model_inputs: list[ModelInput]) -> list[Proposal]:
        """Encode each row with its draft, then denoise the block after the accepted tokens."""
        sequences = [job.sequence for job in batch if isinstance(job.sequence, ReplySequence)]
        rows = list(map(ReplySequence.row, sequences, model_inputs))
        packed = PackedPass(rows, [job.pages for job in batch], self._cache, self._network.device)
        states, keys = self._encoder(packed)
        proposals: list[Proposal] = [([], []) for _ in batch]
        if not (decoding := [number for number, job in enumerate(batch) if not job.chunk]):
            return proposals

        readouts = [packed.slots_of(n, rows[n].readouts + rows[n].first_fed) for n in decoding]
        outputs = self._encoder.head(_rows_of(states, readouts))
        blocks = []
        for number in decoding:
            sequence, row = sequences[number], rows[number]
            output, outputs = outputs[: len(row.readouts)], outputs[len(row.readouts) :]
            refusal, objection = refusal_chances(output)
            if sequence.is_refused(refusal):
                proposals[number] = sequence.refuse(objection)
                continue
            pointer = Pointer(row, packed.read(keys, number), self._network.shape.vocabulary_size)
            next_tokens = pointer.next_tokens(output)
            kept = sequence.verify(next_tokens)
            if sequence.needs_denoiser(next_tokens[kept]):
                blocks.append(_Block(number, sequence, pointer, kept, next_tokens[kept]))
            else:
                proposals[number] = sequence.propose(next_tokens[kept : kept + 1])
        for block, probabilities in zip(blocks, self._denoise(blocks, packed, states), strict=True):
            proposals[block.row] = block.sequence.propose(probabilities)
        return proposals

    def _denoise(self, blocks: list[_Block], packed: PackedPass, table: Tensor) -> Iterator[Array]:
        """Yield the probabilities of each block's positions, given the encoder's last states."""
        if not blocks:
            return
        denoiser, size = self._denoiser, self._network.shape.block_size
        slots = [packed.slots_of(b.row, b.pointer.denoiser_reads(b.query, size)) for b in blocks]
        last = _rows_of(table, [own[:1] for own in slots])
        drafts = _rows_of(table, [own[1:] for own in slots])
        has_pins = any(block.sequence.has_pins for block in blocks)
        states = denoiser(last, drafts, [b.sequence.block(size) for b in blocks if has_pins])
        outputs = denoiser.head(states).reshape(len(blocks), size, -1)
        for number, (block, output) in enumerate(zip(blocks, outputs, strict=True)):
            probabilities = block.pointer.block(output, block.query, len(block.next_token))
            probabilities[0] = block.next_token
            if block.sequence.has_pins:
                probabilities[0] = denoiser.steered(block.next_token, states[number * size])
            yield probabilities


def _rows_of(table: Tensor, slots: list[Array]) -> Tensor:
    return table.index_select(0, as_tensor(np.concatenate(slots), table.device))
