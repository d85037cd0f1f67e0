"""Builds, packs, buckets and collates training rows, for every objective.

A block-diffusion row holds the clean text once, followed by noised copies of its blocks, so that
one forward pass trains them all. An objective decides which tokens are masked and weighted, and
what each may attend to. It says so through `RowBuilder`, and `collate` makes the attention mask.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MAX_BUCKET_PADDING = 160

# A token attends to two ranges of its row: a prefix of the clean text, and part of its own block.
_RANGE_FIELDS = ("prefix_start", "prefix_end", "block_start", "block_end")
_TOKEN = np.dtype(
    [(name, np.int64) for name in ("token", "position", "target", *_RANGE_FIELDS)]
    + [("weight", np.float32)],
    align=True,
)

Row = NDArray[np.void]
"""A row is a structured array with one record for each input token."""


class RowBuilder:
    def __init__(self) -> None:
        self._tokens: list[tuple[float, ...]] = []
        self._block_start = 0

    def start_block(self) -> None:
        self._block_start = len(self._tokens)

    def add(
        self,
        token: int,
        position: int,
        *,
        prefix: int,
        span: int = 0,
        target: int = 0,
        weight: float = 0.0,
    ) -> None:
        """Append an input. Its logits are scored against `target`, unless `weight` is 0.

        It attends to the first `prefix` tokens of the row, and the first `span` of its block.
        """
        start = self._block_start
        self._tokens.append((token, position, target, 0, prefix, start, start + span, weight))

    def build(self) -> Row:
        return np.array(self._tokens, dtype=_TOKEN)


@dataclass(frozen=True)
class Batch:
    tokens: Tensor
    positions: Tensor
    attention_mask: Tensor
    """Its shape is `[row, query, key]`."""
    logit_indices: Tensor
    """These index the flattened tokens that have a nonzero loss weight."""
    targets: Tensor
    weights: Tensor


def collate(rows: Sequence[Row], device: torch.device) -> Batch:
    """Pad the rows to one length."""
    padded = np.zeros((len(rows), max(map(len, rows))), dtype=_TOKEN)
    padded["prefix_end"] = 1  # Padding that attended to nothing would give NaNs.
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row

    def column(name: str) -> Tensor:
        return torch.from_numpy(padded[name].copy()).to(device)

    def in_range(start: str, end: str) -> Tensor:
        keys = torch.arange(padded.shape[1], device=device)
        return (column(start)[..., None] <= keys) & (keys < column(end)[..., None])

    mask = in_range("prefix_start", "prefix_end") | in_range("block_start", "block_end")
    targets, weights = column("target").flatten(), column("weight").flatten()
    logit_indices = weights.nonzero()[:, 0]
    return Batch(
        column("token"),
        column("position"),
        mask,
        logit_indices,
        targets[logit_indices],
        weights[logit_indices],
    )


def by_length(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Bucket the rows by length into micro-batches that need little padding."""
    bucket: list[Row] = []
    for row in sorted(rows, key=len):
        if len(bucket) * len(row) - sum(map(len, bucket)) > MAX_BUCKET_PADDING:
            yield bucket
            bucket = []
        bucket.append(row)
    yield bucket


def packed(rows: Iterable[Row], max_tokens: int) -> Iterator[Row]:
    """Pack short rows into longer ones, within which no row attends to another."""
    pack: list[Row] = []
    length = 0
    for row in rows:
        if pack and length + len(row) > max_tokens:
            yield np.concatenate(pack)
            pack, length = [], 0
        pack.append(shifted := row.copy())
        for name in _RANGE_FIELDS:
            shifted[name] += length
        length += len(row)
    yield np.concatenate(pack)
