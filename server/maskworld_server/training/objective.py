"""The block-diffusion objective, laid out exactly as the engine decodes.

A row is `[prompt | reply | masked blocks]`. The prompt attends both ways. The reply is causal,
which also trains plain next-token prediction. Each block sees the prompt, the reply before its
start, and itself. Logits are shifted: a position predicts the token after it.
"""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from maskworld_envs import Hole, Turn
from maskworld_server.backends.vocabulary import END, MASK, PAD, Codebook, Vocabulary
from maskworld_server.engine.transformer import Transformer, masked_attention

Objective = Literal["both", "autoregressive"]
BLOCK_SIZES = (4, 8, 8, 12, 12, 16, 16, 16, 16, 24, 32)
_VERDICT_WEIGHT = 6.0  # The first token says whether the action worked.
_FILLER_WEIGHT = 0.1


@dataclass(frozen=True)
class Example:
    prompt: list[int]
    positions: list[int]
    reply: list[int]
    pinned: list[bool]

    @classmethod
    def of(cls, turn: Turn[Any], vocabulary: Vocabulary) -> "Example":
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


def noised_row(example: Example, rng: random.Random, objective: Objective = "both") -> np.ndarray:
    """Six values a token: token, position, target, loss weight, and two that set its view.

    A token sees the first `horizon` tokens of the row, and those of its own `block`.
    """
    prompt, reply = example.prompt, example.reply
    origin = example.positions[-1] + 1
    cells = [
        (token, position, 0, 0.0, len(prompt), 0)
        for token, position in zip(prompt, example.positions, strict=True)
    ]
    cells[-1] = (prompt[-1], origin - 1, reply[0], _VERDICT_WEIGHT, len(prompt), 0)
    cells += [
        (reply[i], origin + i, reply[i + 1], 1.0, len(prompt) + i + 1, 0)
        for i in range(len(reply) - 1)
    ]
    if objective == "autoregressive":
        return np.array(cells, dtype=np.float32)

    size = rng.choice(BLOCK_SIZES)
    padded = reply + [END] * size
    if any(example.pinned) and rng.random() < 0.3:
        shown = example.pinned + [False] * size
    else:
        rate = rng.random() if rng.random() < 0.12 else 0
        shown = [rng.random() < rate for _ in padded]
    start = 0
    while start < len(reply) - 1:
        for i in range(start, start + size - 1):
            weight = 0.0 if shown[i + 1] else 1.0 if i + 1 < len(reply) else _FILLER_WEIGHT
            token = padded[i] if shown[i] and i > start else MASK
            cells.append((token, origin + i, padded[i + 1], weight, len(prompt) + start, start + 1))
        # The engine starts a block wherever the last one stopped being sure.
        start += size if rng.random() < 0.7 else rng.randint(1, size)
    return np.array(cells, dtype=np.float32)


def token_losses(network: Transformer, rows: list[np.ndarray]) -> Tensor:
    """Of each token that has a weight, times that weight."""
    padded = np.zeros((len(rows), max(map(len, rows)), 6), dtype=np.float32)
    padded[..., 4] = 1
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    table = torch.from_numpy(padded).to(network.cos.device)
    tokens, positions, targets, _, horizons, blocks = table.long().unbind(-1)
    weights = table[..., 3].flatten()

    earlier = torch.arange(tokens.size(1), device=tokens.device) < horizons[..., None]
    mask = earlier | ((blocks[:, None] == blocks[..., None]) & (blocks[..., None] > 0))
    wanted = weights.nonzero()[:, 0]
    logits = network(tokens, positions, lambda _, *qkv: masked_attention(mask, *qkv), wanted)
    losses = functional.cross_entropy(logits, targets.flatten()[wanted], reduction="none")
    return losses * weights[wanted]


def by_length(rows: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Groups that need little padding. Their gradients add up, so each batch stays a fair mix."""
    group: list[np.ndarray] = []
    for row in sorted(rows, key=len):
        if len(group) * len(row) - sum(map(len, group)) > 160:
            yield group
            group = []
        group.append(row)
    yield group
