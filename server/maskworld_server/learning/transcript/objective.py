"""The transcript model's loss, which covers refusals, next tokens and masked blocks."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from maskworld_envs.learned.transcript.tokenizer import REPLY
from maskworld_server.backends.transcript.batches import Array, collate, pad
from maskworld_server.backends.transcript.features import Column
from maskworld_server.backends.transcript.layers import Inputs, pick
from maskworld_server.backends.transcript.network import Memory, Network
from maskworld_server.engine.requests import MASKED
from maskworld_server.learning.transcript.rows import TrainingRow

REFUSAL_WEIGHT = 2.0
DENOISER_WEIGHT = 0.4
BLOCKS_PER_TOKEN = 0.08
FIRST_BLOCK_ODDS = 8.0
"""A block is this many times likelier to start at a reply's first token than at another."""
PINNED_BLOCK_RATE = 0.35
MAX_MASKED_START = 3


def loss(network: Network, examples: Sequence[TrainingRow], rng: np.random.Generator) -> Tensor:
    """Return the weighted sum of the three losses, divided by the number of reply tokens."""
    inputs = Inputs.of(collate([example.row for example in examples]))
    encoded = network.encode(inputs, Memory(*inputs.tokens.shape))
    targets = _tensor([example.targets for example in examples])
    weights = torch.from_numpy(pad([example.weights for example in examples]))

    refused = _tensor([example.refused for example in examples], MASKED)
    states = pick(encoded.states, _tensor([example.markers for example in examples]))
    refusals = functional.binary_cross_entropy_with_logits(
        network.refusal_logits(states),
        refused.float(),
        (refused != MASKED).float(),
        reduction="sum",
    )
    next_token = network.next_token(inputs, encoded)

    size = network.shape.block_size
    count = max(1, round(BLOCKS_PER_TOKEN * targets.size(1)))
    blocks = (_draw_blocks(example, count, size, rng) for example in examples)
    spans, inside = (torch.from_numpy(np.stack(part)) for part in zip(*blocks, strict=True))
    block_targets, block_weights = (
        values.gather(1, spans.flatten(1)).view_as(spans) for values in (targets, weights)
    )
    pinned = inside & torch.from_numpy(_draw_pins(len(examples), count, size, rng))
    denoised = network.denoise(
        inputs, encoded, next_token, spans[..., 0], block_targets.where(pinned, MASKED)
    )
    total = (
        REFUSAL_WEIGHT * refusals
        + _cross_entropy(next_token, targets, weights)
        + DENOISER_WEIGHT
        * _cross_entropy(denoised, block_targets, block_weights * (inside & ~pinned))
    )
    return total / sum(len(example.targets) for example in examples)


def _draw_blocks(
    example: TrainingRow, count: int, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Sample blocks. Return their positions as readout indices, and which stay in the reply."""
    columns = example.row.columns[example.row.readouts]
    odds = np.where(columns[:, Column.TOKEN] == REPLY, FIRST_BLOCK_ODDS, 1.0)
    starts = rng.choice(len(odds), count, replace=count > len(odds), p=odds / odds.sum(dtype=float))
    spans = starts[:, None] + np.arange(size)
    clipped = np.minimum(spans, len(odds) - 1)
    steps = columns[clipped, Column.STEP]
    return clipped, (spans == clipped) & (steps == steps[:, :1])


def _draw_pins(rows: int, count: int, size: int, rng: np.random.Generator) -> Array:
    """Choose the tokens to pin. Some blocks show all or part of what follows a masked start."""
    shape = (rows, count, 1)
    rates = np.minimum(2 * rng.random(shape), 1) * (rng.random(shape) < PINNED_BLOCK_RATE)
    after_start = np.arange(size) >= rng.integers(1, MAX_MASKED_START + 1, shape)
    pins: Array = after_start & (rng.random((rows, count, size)) < rates)
    return pins


def _cross_entropy(probabilities: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    # A rare word that has not occurred earlier has no column. Its weight is 0, so clamping is safe.
    columns = targets.clamp(max=probabilities.size(-1) - 1)[..., None]
    return -((probabilities.gather(-1, columns)[..., 0] + 1e-9).log() * weights).sum()


def _tensor(arrays: Sequence[Array], padding: int = 0) -> Tensor:
    return torch.from_numpy(pad(arrays, padding)).long()
