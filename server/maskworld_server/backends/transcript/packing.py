"""Packs the uncached tokens of a serving pass into one run with no padding.

The rows of a pass differ widely in how many tokens they feed, and in how many they have cached. So
the dense layers take all fed tokens at once, and each row attends to its own pages of the cache.
"""

import itertools
import mmap
from collections.abc import Sequence, Sized

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from maskworld_server.backends.transcript.batches import (
    EDGES,
    TAPS,
    Array,
    Row,
    pad,
    token_features,
)
from maskworld_server.backends.transcript.features import (
    MAX_ACTION_OFFSET,
    Column,
    StepRelation,
)
from maskworld_server.backends.transcript.layers import NEVER, as_tensor
from maskworld_server.backends.transcript.network import ATTENTION_SCALE
from maskworld_server.engine.pages import PAGE_SIZE, pages_for

_IN_PAGE, _TAP_DISTANCES = np.arange(PAGE_SIZE), np.arange(1, TAPS + 1)
_RELATED_BIAS = np.array(
    [0 if relation >= StepRelation.PRESENT else NEVER for relation in StepRelation], np.float32
)


class StateCache:
    """This holds a table for each kind of state, with a row for each slot of each page."""

    def __init__(self, slots: int) -> None:
        self._slots, self._tables = slots, dict[str, Tensor]()

    def write(self, name: str, slots: Tensor, states: Tensor) -> Tensor:
        if name not in self._tables:
            self._tables[name] = _reserve(self._slots, states[0])
        return self._tables[name].index_copy_(0, slots, states)


class PackedPass:
    """This holds the encoder's input, and knows where each token's states lie in the cache.

    Each layer stores all rows' states before any row reads, so rows may share a page that is new.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        pages: Sequence[list[int]],
        cache: StateCache,
        device: torch.device,
    ) -> None:
        self._cache, self._counts = cache, [len(row.view_of) for row in rows]
        used = [own[: pages_for(len(row.columns))] for row, own in zip(rows, pages, strict=True)]
        self._slots = (np.concatenate(used)[:, None] * PAGE_SIZE + _IN_PAGE).ravel()
        self._origins = [PAGE_SIZE * start for start in _starts(used)]
        """Each row's slots start at this index of `_slots`."""
        slots = as_tensor(self._slots, device)
        self._row_slots = [
            slots[origin : origin + len(row.columns)]
            for origin, row in zip(self._origins, rows, strict=True)
        ]

        fed = np.concatenate([row.columns[row.first_fed :] for row in rows])
        positions = fed[:, Column.POSITION, None]
        taps = positions - _TAP_DISTANCES
        taps *= taps >= fed[:, Column.STEP_START, None]
        origins = np.repeat(self._origins, self._counts)[:, None]
        self._written = as_tensor(self._slots[origins + positions].ravel(), device)
        self.taps = as_tensor(self._slots[origins + taps], device)
        self.edges = as_tensor(self._slots[origins + fed[:, EDGES]].ravel(), device)
        self.tokens = fed[:, Column.TOKEN]
        self.positions = as_tensor(positions[..., None, None], device)

        self.views = [view for row in rows for view in row.views]
        first_views = np.repeat(_starts([row.views for row in rows]), self._counts)
        self.view_of = np.concatenate([row.view_of for row in rows]) + first_views
        self.in_reply = fed[:, Column.OFFSET, None] > MAX_ACTION_OFFSET
        features = token_features(fed, self.views, self.view_of, self.in_reply)
        self.features = as_tensor(features.astype(np.float32), device)

        step_biases = _RELATED_BIAS[pad([view.step_relations for view in self.views])]
        step_biases = step_biases[self.view_of] * self.in_reply
        spans = itertools.pairwise(itertools.accumulate(self._counts, initial=0))
        self._masks = [
            as_tensor(_masks(row, step_biases[start:end]), device).unbind()
            for row, (start, end) in zip(rows, spans, strict=True)
        ]

    def slots_of(self, row: int, positions: Array | list[int]) -> Array:
        slots: Array = self._slots[self._origins[row] :].take(positions)
        return slots

    def read(self, table: Tensor, row: int) -> Tensor:
        """Return what a table of the cache holds for each of a row's tokens."""
        return table.index_select(0, self._row_slots[row])

    def store(self, name: str, states: Tensor) -> Tensor:
        """Store the fed tokens' states, and return the cache's table of that name."""
        return self._cache.write(name, self._written, states)

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Store the fed keys and values (N, heads, width), and attend within each row."""
        table = self.store(f"attention {layer}", torch.stack((key, value), 1).unsqueeze(2))
        queries = query.transpose(0, 1).unsqueeze(0).split_with_sizes(self._counts, 2)
        attended = []
        for own, slots, masks in zip(queries, self._row_slots, self._masks, strict=True):
            keys, values = table.index_select(0, slots).permute(1, 2, 3, 0, 4).unbind()
            attended.append(
                functional.scaled_dot_product_attention(
                    own, keys, values, masks[layer % 2], scale=ATTENTION_SCALE
                )
            )
        return torch.cat(attended, 2).transpose(1, 2).reshape(query.size(0), -1)


def _starts(parts: Sequence[Sized]) -> list[int]:
    """Return the index at which each part starts, if they are concatenated."""
    return list(itertools.accumulate(map(len, parts[:-1]), initial=0))


def _masks(row: Row, step_biases: Array) -> Array:
    """Return the row's causal mask, and the mask that also hides unrelated steps from a reply."""
    masks = np.zeros((2, len(step_biases), len(row.columns)), np.float32)
    step_biases.take(row.columns[:, Column.STEP], axis=1, out=masks[1], mode="clip")
    masks[1, :, 0] = 0
    fed = np.arange(len(step_biases))
    np.copyto(masks[..., row.first_fed :], NEVER, where=fed[:, None] < fed)
    return masks


def _reserve(count: int, like: Tensor) -> Tensor:
    """Return a table of `count` rows. On a CPU they use no memory until they are written."""
    if like.device.type != "cpu":
        return like.new_empty(count, *like.shape)
    memory = mmap.mmap(-1, count * like.nbytes, access=mmap.ACCESS_COPY)
    return torch.frombuffer(memory, dtype=like.dtype).view(count, *like.shape)
