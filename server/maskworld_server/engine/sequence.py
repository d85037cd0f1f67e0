"""A sequence is one request's canvas while it is being filled. It uses no tensors."""

import random
from collections.abc import Iterable
from typing import NamedTuple

from maskworld_server.engine.requests import MASKED, Cell, Completion, DecodingConfig, Gap, Request

Proposal = tuple[list[int], list[float]]
"""A proposal has a token and its confidence for each open position of the block."""


class ModelInput(NamedTuple):
    """This is one sequence's share of a forward pass."""

    offset: int
    """This many tokens come before these, with their keys and values cached."""
    tokens: list[int]
    positions: list[int]
    horizons: list[int]
    """Each token attends to this many tokens, counted from the start of the sequence."""
    logit_indices: list[int]
    """For each open position of the block, this indexes the token whose logits predict it."""
    gaps: list[Gap]
    draws: list[float]
    """Each open position is sampled with one of these uniform numbers. Greedy decoding has none."""
    temperature: float


class Sequence:
    def __init__(self, request: Request, decoding: DecodingConfig) -> None:
        self.request, self.decoding = request, decoding
        causal = decoding.attention == "causal"
        self.block_size = 1 if causal else request.block_size or decoding.block_size
        self.tokens = list(request.prompt)
        self.owners: list[Gap | None] = [None] * len(self.tokens)
        self.fillings: dict[Gap, list[int]] = {}
        for span in request.canvas:
            if isinstance(span, Gap):
                span = Gap(span.width, span.stops, span.allowed)  # Told apart by identity.
                self.fillings[span] = []
                self.tokens += [MASKED] * span.width
                self.owners += [span] * span.width
            else:
                self.tokens += span
                self.owners += [None] * len(span)

        # Fixed blocks are counted from this index. Other blocks start at the first open position.
        self._block_origin = {"aligned": 0, "semicausal": len(request.prompt)}.get(
            decoding.attention
        )
        self.capacity = len(self.tokens) + self.block_size
        self.positions = list(request.positions or range(len(request.prompt)))
        origin = self.positions[-1] + 1
        self.positions += range(origin, origin + self.capacity - len(self.positions))
        self.cached = 0
        self.confidence = 1.0
        self.passes = 0
        self.frames: list[list[Cell]] = []
        self._rng = random.Random(request.seed) if request.temperature > 0 else None
        self._open: list[int] = []
        self._draws: list[float] = []
        self._find_block(len(request.prompt))
        self._record()

    @property
    def done(self) -> bool:
        return not self._open

    @property
    def block_end(self) -> int:
        """The next pass needs room in the cache for this many tokens."""
        return self._end

    def horizons(self, begin: int, end: int) -> list[int]:
        """Return how many tokens each finished token in the range attends to."""
        size, prompt = self.block_size, len(self.request.prompt)
        if self.decoding.attention == "aligned":
            return [index - index % size + size for index in range(begin, end)]
        if self.decoding.attention == "prefix" and begin < prompt:
            return [*[prompt] * (min(prompt, end) - begin), *range(prompt + 1, end + 1)]
        return list(range(begin + 1, end + 1))

    @property
    def uncached(self) -> int:
        """Return how many finished tokens the next pass has to compute before the block."""
        return self._start - self.cached

    def prefill(self, count: int) -> ModelInput:
        """Return about `count` uncached tokens and no block, as one chunk of a long prefill."""
        begin = self.cached
        [end] = self.horizons(begin + count - 1, begin + count)
        tokens, positions = self.tokens[begin:end], self.positions[begin:end]
        return ModelInput(begin, tokens, positions, self.horizons(begin, end), [], [], [], 0.0)

    def next_input(self) -> ModelInput:
        """Return the finished tokens that are not cached yet, followed by the open block."""
        decoding, start = self.decoding, self._start
        offset = min(self.cached, self._open[0] - decoding.shift)
        # With a shift, the block's last position predicts nothing inside the block.
        stop = self._end - 1 if decoding.shift and decoding.attention != "aligned" else self._end
        block = self.tokens[start:stop]
        block += [MASKED] * (stop - start - len(block))
        positions = self.positions[start:stop]
        if decoding.attention == "reordered":
            order = sorted(range(len(block)), key=lambda index: block[index] == MASKED)
            block, positions = [block[i] for i in order], [positions[i] for i in order]
            horizons = list(range(start + 1, stop + 1))
            logit_indices = [start - offset + order.index(index - start) for index in self._open]
        else:
            horizons = [stop] * len(block)
            logit_indices = [index - decoding.shift - offset for index in self._open]

        mask_id, owners = decoding.mask_id or 0, self.owners
        return ModelInput(
            offset,
            self.tokens[offset:start] + [mask_id if token == MASKED else token for token in block],
            self.positions[offset:start] + positions,
            self.horizons(offset, start) + horizons,
            logit_indices,
            [gap for index in self._open if (gap := owners[index])],
            self._draws,
            self.request.temperature,
        )

    def reveal(self, tokens: list[int], confidences: Iterable[float]) -> None:
        """Keep the proposals that pass the threshold, and the leftmost one in any case."""
        threshold, in_order = self.decoding.threshold, self.decoding.in_order
        for index, token, confidence in zip(self._open, tokens, confidences, strict=True):
            if confidence < threshold and index != self._open[0]:
                if in_order:
                    break
                continue
            self.confidence = min(self.confidence, confidence)
            gap = self.owners[index]
            assert gap is not None
            if token in gap.stops:
                self._end_gap(gap, index, token)
                break  # What follows has moved, so its proposals are void.
            self.tokens[index] = token
        self.passes += 1
        self.cached = self._start
        self._find_block(self._start)
        self._record()

    def completion(self) -> Completion:
        written: dict[Gap, list[int]] = {gap: [] for gap in self.fillings}
        prompt = len(self.request.prompt)
        for token, gap in zip(self.tokens[prompt:], self.owners[prompt:], strict=True):
            if gap:
                written[gap].append(token)
        fillings = [written[gap] + stop for gap, stop in self.fillings.items()]
        return Completion(fillings, self.confidence, self.passes, self.frames)

    def _end_gap(self, gap: Gap, index: int, stop_token: int) -> None:
        end = self.owners.index(gap) + self.owners.count(gap)
        del self.tokens[index:end], self.owners[index:end]
        self.fillings[gap] = [stop_token]

    def _find_block(self, after: int) -> None:
        try:
            first = self.tokens.index(MASKED, after)
        except ValueError:
            self._open, self._start, self._end = [], len(self.tokens), len(self.tokens)
            return
        origin = self._block_origin
        start = first if origin is None else first - (first - origin) % self.block_size
        self._end = start + self.block_size
        self._start = start - 1 if self.decoding.attention == "sliding" else start
        block = self.tokens[first : self._end]
        self._open = [index for index, token in enumerate(block, first) if token == MASKED]
        # Drawn here, so that a pass that has to be repeated samples the same tokens.
        self._draws = [self._rng.random() for _ in self._open] if self._rng else []

    def _record(self) -> None:
        if self.request.trace:
            cells = list(zip(self.tokens, self.owners, strict=True))
            frame = [
                Cell(token, gap is None)
                for index, (token, gap) in enumerate(cells)
                # An open-ended gap has no length yet, so it is shown as far as the block goes.
                if index >= len(self.request.prompt)
                and not (index >= self._end and gap and gap.stops)
            ]
            self.frames.append(frame)
