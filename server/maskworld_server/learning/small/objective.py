"""The small models' block-diffusion objective, with the attention pattern that they decode under.

A row is `[prompt | reply | masked blocks]`. The prompt attends both ways. The reply is causal,
which also trains plain next-token prediction. Each block sees the prompt, the reply before its
start, and itself. Logits are shifted: a position predicts the token after it.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from torch import Tensor
from torch.nn import functional

from maskworld_envs import Hole, Turn
from maskworld_server.backends.vocabulary import END, MASK, PAD, Codebook, Vocabulary
from maskworld_server.engine.transformer import Transformer, masked_attention
from maskworld_server.learning.rows import Row, RowBuilder, collate

Objective = Literal["both", "autoregressive"]
BLOCK_SIZES = (4, 8, 8, 12, 12, 16, 16, 16, 16, 24, 32)
"""Each row draws its block size from these, so a repeated size is likelier."""
VERDICT_WEIGHT = 6.0  # The first token says whether the action worked.
FILLER_WEIGHT = 0.1  # This weighs the END tokens that pad the last block.
PINNED_SHARE = 0.3  # This share of the rows that have anchors leaves them unmasked.
PARTLY_MASKED_SHARE = 0.12  # This share of the other rows is partly masked, and the rest fully.
WHOLE_BLOCK_SHARE = 0.7


@dataclass(frozen=True)
class EncodedTurn:
    prompt: list[int]
    positions: list[int]
    """These are the position ids of the prompt's tokens."""
    reply: list[int]
    pinned: list[bool]
    """This says, for each token of the reply, whether it is part of an anchor."""

    @classmethod
    def of(cls, turn: Turn[Any], vocabulary: Vocabulary) -> "EncodedTurn":
        assert turn.context is not None
        codebook = Codebook(vocabulary)
        prompt, positions = codebook.prompt(turn.context)
        wording = iter(turn.wording)
        reply: list[int] = []
        pinned: list[bool] = []
        for part in turn.canvas:
            is_hole = isinstance(part, Hole)
            tokens = codebook.encode(
                next(wording) if isinstance(part, Hole) else [part], new_slots=False
            )
            if isinstance(part, Hole) and part.size:
                tokens += [PAD] * (part.size - len(tokens))
            reply += tokens
            pinned += [not is_hole] * len(tokens)
        return cls(prompt, positions, [*reply, END], [*pinned, any(pinned)])


def noised_row(example: EncodedTurn, rng: random.Random, objective: Objective = "both") -> Row:
    prompt, reply, row = example.prompt, example.reply, RowBuilder()
    origin = example.positions[-1] + 1
    for token, position in zip(prompt[:-1], example.positions[:-1], strict=True):
        row.add(token, position, prefix=len(prompt))
    for at, token in enumerate([prompt[-1], *reply[:-1]]):
        weight = VERDICT_WEIGHT if at == 0 else 1.0
        row.add(token, origin + at - 1, prefix=len(prompt) + at, target=reply[at], weight=weight)
    if objective != "autoregressive":
        _add_noised_blocks(row, example, rng)
    return row.build()


def _add_noised_blocks(row: RowBuilder, example: EncodedTurn, rng: random.Random) -> None:
    reply, origin, size = example.reply, example.positions[-1] + 1, rng.choice(BLOCK_SIZES)
    padded = reply + [END] * size
    if any(example.pinned) and rng.random() < PINNED_SHARE:
        shown = example.pinned + [False] * size
    else:
        rate = rng.random() if rng.random() < PARTLY_MASKED_SHARE else 0
        shown = [rng.random() < rate for _ in padded]
    start = 0
    while start < len(reply) - 1:
        row.start_block()
        for at in range(start, start + size - 1):
            weight = 1.0 if at + 1 < len(reply) else FILLER_WEIGHT
            row.add(
                padded[at] if shown[at] and at > start else MASK,
                origin + at,
                prefix=len(example.prompt) + start,
                span=size - 1,
                target=padded[at + 1],
                weight=0.0 if shown[at + 1] else weight,
            )
        # Decoding starts a block at the first masked token, which may lie in the previous block.
        start += size if rng.random() < WHOLE_BLOCK_SHARE else rng.randint(1, size)


def token_losses(network: Transformer, rows: Sequence[Row]) -> Tensor:
    """Return the weighted cross-entropy of each token that has a weight, in row order."""
    batch = collate(rows, network.cos.device)
    logits = network(
        batch.tokens,
        batch.positions,
        lambda _, *qkv: masked_attention(batch.attention_mask, *qkv),
        batch.logit_indices,
    )
    return functional.cross_entropy(logits, batch.targets, reduction="none") * batch.weights
