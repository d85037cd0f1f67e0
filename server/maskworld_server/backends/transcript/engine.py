"""Runs the network under the engine's scheduler, with its states in the paged cache.

The encoder is causal, and a token's features depend only on earlier tokens. So a page of states is
decided by the tokens up to its end, and the next step and every fork of an episode reuse it.
"""

import mmap
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from maskworld_server.backends.transcript.batches import Row, collate, pad
from maskworld_server.backends.transcript.decoding import ReplyRequest, ReplySequence
from maskworld_server.backends.transcript.features import WINDOW
from maskworld_server.backends.transcript.layers import (
    HEAD_WIDTH,
    KEY_WIDTH,
    Inputs,
    as_tensor,
    pick,
)
from maskworld_server.backends.transcript.network import Memory, Network
from maskworld_server.engine.engine import BaseEngine
from maskworld_server.engine.pages import PAGE_SIZE, PageTable, pages_for
from maskworld_server.engine.requests import DecodingConfig, Request
from maskworld_server.engine.scheduler import Job, Limits, Scheduler
from maskworld_server.engine.sequence import ModelInput, Proposal

MAX_PADDING = 512
"""This many tokens of padding cost about as much as another call of the network."""


class PagedMemory(Memory):
    """This keeps states in the engine's paged cache. Padding uses a spare page after the last."""

    def __init__(
        self,
        cache: dict[str, Tensor],
        page_count: int,
        rows: Sequence[Row],
        jobs: Sequence[Job],
        device: torch.device,
    ) -> None:
        self._cache, self._size = cache, (page_count + 1) * PAGE_SIZE
        lengths = [len(row.columns) for row in rows]
        used = [np.array(job.pages[: pages_for(n)]) for job, n in zip(jobs, lengths, strict=True)]
        pages = pad(used, page_count)
        slots = (pages[..., None] * PAGE_SIZE + np.arange(PAGE_SIZE)).reshape(len(rows), -1)
        fed = [own[row.first_fed : len(row.columns)] for row, own in zip(rows, slots, strict=True)]
        self._pages = as_tensor(pages, device).flatten()
        self._fed = as_tensor(pad(fed, self._size - 1), device).flatten()
        self.slots = as_tensor(slots[:, : max(lengths)], device)

    def store(self, name: str, states: Tensor) -> Tensor:
        if name not in self._cache:
            self._cache[name] = _zeros(self._size, states[0, 0])  # Masked slots must hold no NaNs.
        return self._cache[name].index_copy_(0, self._fed, states.flatten(0, 1))

    def whole(self, table: Tensor) -> Tensor:
        rows, length = self.slots.shape
        pages = table.view(-1, PAGE_SIZE, *table.shape[1:]).index_select(0, self._pages)
        return pages.view(rows, -1, *table.shape[1:])[:, :length]


class TranscriptEngine(BaseEngine):
    """This engine verifies a draft and denoises the next block in each pass."""

    def __init__(self, network: Network, config: DecodingConfig, limits: Limits) -> None:
        self._network, self._config, shape = network, config, network.shape
        per_layer = shape.width + 2 * shape.heads * HEAD_WIDTH
        token_bytes = 4 * (shape.layers * per_layer + shape.width + KEY_WIDTH)
        page_count = max(limits.cache_bytes // (token_bytes * PAGE_SIZE), pages_for(2 * WINDOW))
        self.scheduler = Scheduler(page_count, limits)
        self._cache: dict[str, Tensor] = {}

    def forget(self) -> None:
        """Empty the cache, after the weights have changed. No job may be running."""
        self.scheduler.pages = PageTable(self.scheduler.pages.count)

    def plan(self, request: Request) -> Job:
        assert isinstance(request, ReplyRequest)
        return Job(ReplySequence(request, self._config))

    def propose(self, batch: list[Job], model_inputs: list[ModelInput]) -> list[Proposal]:
        sequences = [job.sequence for job in batch if isinstance(job.sequence, ReplySequence)]
        rows = list(map(ReplySequence.row, sequences, model_inputs))
        proposals: dict[int, Proposal] = {}
        for part in _length_buckets(rows, batch):
            found = self._forward(
                [rows[n] for n in part], [sequences[n] for n in part], [batch[n] for n in part]
            )
            proposals.update(zip(part, found, strict=True))
        return [proposals[index] for index in range(len(batch))]

    def _forward(
        self, rows: list[Row], sequences: list[ReplySequence], jobs: list[Job]
    ) -> Iterator[Proposal]:
        """Encode each row with its draft, then denoise the block after the accepted tokens."""
        network, device = self._network, self._network.device
        inputs = Inputs.of(collate(rows), device)
        memory = PagedMemory(self._cache, self.scheduler.pages.count, rows, jobs, device)
        encoded = network.encode(inputs, memory)
        refusals = network.refusal_logits(
            pick(encoded.states, inputs.readouts[:, 0:1])[:, 0]
        ).sigmoid()
        next_token = network.next_token(inputs, encoded)
        kept = [
            [0 if job.chunk else sequence.verify(found)]
            for job, sequence, found in zip(jobs, sequences, next_token.cpu().numpy(), strict=True)
        ]
        blocks = [[sequence.block(network.shape.block_size)] for sequence in sequences]
        chosen, pins = torch.tensor(kept, device=device), torch.tensor(blocks, device=device)
        denoised = network.denoise(inputs, encoded, next_token, chosen, pins)
        for job, sequence, (refusal, objection), [found] in zip(
            jobs, sequences, refusals.tolist(), denoised.cpu().numpy(), strict=True
        ):
            if job.chunk:
                yield [], []
            elif sequence.is_refused(refusal):
                yield sequence.refuse(objection)
            else:
                yield sequence.propose(found)


def _zeros(count: int, like: Tensor) -> Tensor:
    """Return `count` rows of zeros. On a CPU they use no memory until they are written."""
    if like.device.type != "cpu":
        return like.new_zeros(count, *like.shape)
    zeros = mmap.mmap(-1, count * like.nbytes, access=mmap.ACCESS_COPY)
    return torch.frombuffer(zeros, dtype=like.dtype).view(count, *like.shape)


def _length_buckets(rows: Sequence[Row], jobs: Sequence[Job]) -> Iterator[list[int]]:
    """Split the rows into micro-batches of similar length, and yield their indices.

    A row that reads a page which an earlier row writes must run after it, so such rows come last
    and keep their order.
    """
    fed = [len(row.view_of) for row in rows]
    written: set[int] = set()
    free: list[int] = []
    waiting: list[int] = []
    for index, (row, job) in enumerate(zip(rows, jobs, strict=True)):
        (free if written.isdisjoint(job.pages) else waiting).append(index)
        written.update(job.pages[row.first_fed // PAGE_SIZE :])

    part: list[int] = []
    longest = total = 0
    for index in sorted(free, key=fed.__getitem__) + waiting:
        if max(longest, fed[index]) * (len(part) + 1) - total - fed[index] > MAX_PADDING:
            yield part
            part, longest, total = [], 0, 0
        part.append(index)
        longest, total = max(longest, fed[index]), total + fed[index]
    yield part
