"""Computes the log-probabilities of an answer's masked tokens, in the blocks that decoded it."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from maskworld_server.backends.vocabulary import MASK
from maskworld_server.engine.transformer import Transformer
from maskworld_server.learning.rl.objectives import Masking, Objective
from maskworld_server.learning.rows import Row, RowBuilder, by_length
from maskworld_server.learning.small.objective import EncodedTurn, token_losses


class Decoded(NamedTuple):
    """A prompt with the model's answer, and the block size that the answer was written at."""

    turn: EncodedTurn
    block_size: int


class BlockLikelihoods:
    """The `Likelihoods` of a small model's answers."""

    def __init__(
        self, answers: Sequence[Decoded], objective: Objective, rng: random.Random
    ) -> None:
        lengths = [example.pinned.count(False) for example, _ in answers]
        self.lengths = torch.tensor(lengths)
        self._width, rows, slots = max(lengths), [], {}
        for number, ((example, size), length) in enumerate(zip(answers, lengths, strict=True)):
            for masking in objective.maskings(length, rng):
                row, scored = _row(example, size, masking, rng)
                rows.append(row)
                slots[id(row)] = [number * self._width + token for token in scored]
        self._groups = list(by_length(rows))
        self._slots = [slot for group in self._groups for row in group for slot in slots[id(row)]]

    def __call__(self, network: Transformer) -> Tensor:
        terms = -torch.cat([token_losses(network, group) for group in self._groups])
        table = terms.new_zeros(len(self.lengths) * self._width)
        slots = torch.tensor(self._slots, device=terms.device)
        return table.index_add(0, slots, terms).view(-1, self._width)


def _row(
    example: EncodedTurn, size: int, masking: Masking, rng: random.Random
) -> tuple[Row, list[int]]:
    """Build a row like `noised_row`'s, and list which of the model's own tokens it scores."""
    prompt, reply, origin = example.prompt, example.reply, example.positions[-1] + 1
    own = [at for at, pinned in enumerate(example.pinned) if not pinned]
    weights = dict(zip(own, masking.weights, strict=True))
    row, scored = RowBuilder(), []

    def add(token: int, position: int, predicts: int | None, prefix: int, span: int) -> None:
        if predicts is not None and (weight := weights.get(predicts)):
            row.add(
                token, position, prefix=prefix, span=span, target=reply[predicts], weight=weight
            )
            scored.append(own.index(predicts))
        else:
            row.add(token, position, prefix=prefix, span=span)

    for token, position in zip(prompt[:-1], example.positions, strict=False):
        add(MASK if rng.random() < masking.prompt_rate else token, position, None, len(prompt), 0)
    # A block's first token is predicted from the clean text before it.
    last_start = (len(reply) - 1) // size * size
    for at, token in enumerate([prompt[-1], *reply[:last_start]]):
        add(token, origin + at - 1, None if at % size else at, len(prompt) + at, 0)
    for start in range(0, len(reply) - 1, size):
        row.start_block()
        for at in range(start, start + size - 1):
            shown = start < at < len(reply) and not weights.get(at)
            add(reply[at] if shown else MASK, origin + at, at + 1, len(prompt) + start, size - 1)
    return row.build(), scored
