"""One forward pass over many drafts, through the KV cache. All the tensors live here."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from maskworld_server.engine.draft import Feed
from maskworld_server.engine.pages import PAGE_SIZE, pages_for
from maskworld_server.engine.transformer import Transformer, masked_attention

_TOLERABLE_PADDING = 12_000
"""Query-key pairs that cost about as much as one more attention call."""


class _Group(NamedTuple):
    """Feeds of like length, padded so that they attend in one call."""

    queries: Tensor
    keys: Tensor
    mask: Tensor


class Runner:
    def __init__(self, network: Transformer, cache_bytes: int) -> None:
        self.network = network
        shape, like = network.shape, network.cos
        token_shape = (2 * shape.num_key_value_heads, shape.head_dim)
        token_bytes = shape.num_hidden_layers * int(np.prod(token_shape)) * like.element_size()
        self.page_count = max(1, cache_bytes // (token_bytes * PAGE_SIZE))
        # Never read before it is written, so the system commits only the pages that get used.
        self._cache = like.new_empty(
            shape.num_hidden_layers, self.page_count * PAGE_SIZE, *token_shape
        )

    @torch.inference_mode()
    def forward(self, feeds: Sequence[Feed], pages: Sequence[list[int]]) -> Tensor:
        """Logits for every readout. The tokens are packed end to end; only attention is padded."""
        lengths = np.array([len(feed.tokens) for feed in feeds])
        offsets = np.array([feed.offset for feed in feeds])
        starts = lengths.cumsum() - lengths
        totals = offsets + lengths
        width = pages_for(int(totals.max()))
        table = np.array([row[:width] + row[:1] * (width - len(row)) for row in pages])
        slots = (table[:, :, None] * PAGE_SIZE + np.arange(PAGE_SIZE)).reshape(len(feeds), -1)

        owner = np.repeat(np.arange(len(feeds)), lengths)
        column = np.arange(len(owner)) - starts[owner]
        written = self._tensor(slots[owner, offsets[owner] + column])
        horizons = _joined(feed.horizons for feed in feeds)

        groups: list[_Group] = []
        padded_starts = np.empty_like(starts)
        padded = 0
        for rows in _like_sized(lengths, totals):
            # Padding repeats a row's last query and key; the mask hides the keys.
            queries = np.minimum(np.arange(lengths[rows].max()), lengths[rows, None] - 1)
            keys = np.minimum(np.arange(totals[rows].max()), totals[rows, None] - 1)
            queries += starts[rows, None]
            hidden = np.arange(keys.shape[1]) >= horizons[queries][:, :, None]
            mask = self._tensor(np.where(hidden, np.float32("-inf"), np.float32(0)))
            key_slots = self._tensor(slots[rows[:, None], keys])
            groups.append(_Group(self._tensor(queries), key_slots, mask.to(self._cache.dtype)))
            padded_starts[rows] = padded + np.arange(len(rows)) * queries.shape[1]
            padded += queries.size
        unpadded = self._tensor(padded_starts[owner] + column)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            cache = self._cache[layer]
            cache.index_copy_(0, written, torch.cat((key, value), 1))
            mixed = [
                masked_attention(
                    group.mask, _rows(query, group.queries), *_rows(cache, group.keys).chunk(2, 2)
                ).flatten(0, 1)
                for group in groups
            ]
            return (torch.cat(mixed) if len(mixed) > 1 else mixed[0]).index_select(0, unpadded)

        readouts = _joined(feed.readouts for feed in feeds)
        readouts += np.repeat(starts, [len(feed.readouts) for feed in feeds])
        tokens = self._tensor(_joined(feed.tokens for feed in feeds))
        positions = self._tensor(_joined(feed.positions for feed in feeds))
        logits: Tensor = self.network(tokens, positions, attend, self._tensor(readouts))
        return logits

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._cache.device, non_blocking=True)


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    return torch.unflatten(table.index_select(0, indices.flatten()), 0, indices.shape)


def _joined(lists: Iterable[list[int]]) -> np.ndarray:
    return np.fromiter(itertools.chain.from_iterable(lists), np.int64)


def _like_sized(lengths: np.ndarray, totals: np.ndarray) -> Iterator[np.ndarray]:
    """Row numbers, in groups whose padding stays tolerable."""
    rows: list[int] = []
    used = widest = 0
    for length, total, row in sorted(zip(lengths.tolist(), totals.tolist(), itertools.count())):
        if len(rows) * length * max(widest, total) - used > _TOLERABLE_PADDING:
            yield np.array(rows)
            rows, used, widest = [], 0, 0
        rows.append(row)
        used, widest = used + length * total, max(widest, total)
    yield np.array(rows)
