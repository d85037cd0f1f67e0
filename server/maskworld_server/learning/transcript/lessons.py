"""Turns episodes into the arrays of one training step."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskworld_envs.learned.transcript.tokenizer import OBJECTION, REPLY
from maskworld_server.backends.transcript.batches import Array, Batch, collate, pad
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.features import Column
from maskworld_server.learning.transcript.rows import TrainingData, TrainingRow

BLOCKS_PER_TOKEN = 0.08
FIRST_BLOCK_ODDS = 8.0
"""A block is this many times likelier to start at a reply's first token than at another."""
PINNED_BLOCK_RATE = 0.35
MAX_MASKED_START = 3


class Lesson(NamedTuple):
    """A lesson is a batch with what the network should predict of it."""

    batch: Batch
    targets: Array  # B, Q
    weights: Array  # B, Q
    markers: Array  # B, M
    verdicts: Array  # B, M
    spans: Array  # B, blocks, block size: indices of readouts
    pinned: Array  # B, blocks, block size
    masked: Array  # B, blocks, block size: what lies past the reply's end is neither
    reply_tokens: int


def make_lesson(
    data: TrainingData, episodes: Sequence[TokenEpisode], block_size: int, seed: str
) -> Lesson:
    rng = random.Random(seed)
    examples = [data.example(episode, rng) for episode in episodes]
    generator = np.random.default_rng(rng.getrandbits(64))
    targets = pad([example.targets for example in examples])
    count = max(1, round(BLOCKS_PER_TOKEN * targets.shape[1]))
    blocks = (_draw_blocks(example, count, block_size, generator) for example in examples)
    spans, inside = map(np.stack, zip(*blocks, strict=True))
    pinned = inside & _draw_pins(len(examples), count, block_size, generator)
    return Lesson(
        collate([example.row for example in examples]),
        targets,
        pad([example.weights for example in examples]),
        pad([example.markers for example in examples]),
        pad([example.verdicts for example in examples]),
        spans,
        pinned,
        inside & ~pinned,
        sum(len(example.targets) for example in examples),
    )


def _draw_blocks(
    example: TrainingRow, count: int, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Sample blocks. Return their positions as readout indices, and which stay in the reply."""
    row = example.row
    is_first = np.isin(row.columns[row.readouts, Column.TOKEN], (REPLY, OBJECTION))
    odds = np.where(is_first, FIRST_BLOCK_ODDS, 1.0)
    starts = rng.choice(len(odds), count, replace=count > len(odds), p=odds / odds.sum(dtype=float))
    spans = starts[:, None] + np.arange(size)
    clipped = np.minimum(spans, len(odds) - 1)
    steps = row.view_of[row.readouts[clipped]]
    return clipped, (spans == clipped) & (steps == steps[:, :1])


def _draw_pins(rows: int, count: int, size: int, rng: np.random.Generator) -> Array:
    """Choose the tokens to pin. Some blocks show all or part of what follows a masked start."""
    shape = (rows, count, 1)
    rates = np.minimum(2 * rng.random(shape), 1) * (rng.random(shape) < PINNED_BLOCK_RATE)
    after_start = np.arange(size) >= rng.integers(1, MAX_MASKED_START + 1, shape)
    pins: Array = after_start & (rng.random((rows, count, size)) < rates)
    return pins
