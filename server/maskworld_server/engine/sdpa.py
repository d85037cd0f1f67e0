"""Runs a forward pass on any device with torch's SDPA, on keys gathered from the cache."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from maskworld_server.engine.layout import SHARED, Group, lay_out
from maskworld_server.engine.sequence import ModelInput
from maskworld_server.engine.transformer import Transformer, masked_attention


class _MaskedGroup(NamedTuple):
    """This is a layout's `Group` on the device, with flat indices and an attention mask."""

    mask: Tensor
    queries: Tensor
    slots: Tensor

    def attend(self, query: Tensor, cache: Tensor) -> Tensor:
        rows, query_count, key_count = self.mask.shape
        query = query.index_select(0, self.queries).view(rows, query_count, *query.shape[1:])
        cached = cache.index_select(0, self.slots).view(rows, key_count, *cache.shape[1:])
        return masked_attention(self.mask, query, *cached.chunk(2, 2)).flatten(0, 1)


class SdpaForward:
    def __init__(self, network: Transformer, cache: Tensor) -> None:
        self._network, self._cache = network, cache

    def __call__(self, model_inputs: Sequence[ModelInput], pages: Sequence[list[int]]) -> Tensor:
        layout = lay_out(model_inputs, pages)
        arrays = [*layout[:-1], *itertools.chain.from_iterable(layout.groups)]
        tokens, positions, written, unpadded, logit_indices, *rest = self._on_device(arrays)
        size = len(Group._fields)
        groups = [self._with_mask(*rest[at : at + size]) for at in range(0, len(rest), size)]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            cache = self._cache[layer]
            cache.index_copy_(0, written, torch.cat((key, value), 1))
            mixed = [group.attend(query, cache) for group in groups]
            return (torch.cat(mixed) if len(mixed) > 1 else mixed[0]).index_select(0, unpadded)

        logits: Tensor = self._network(tokens, positions, attend, logit_indices)
        return logits

    def _on_device(self, arrays: list[np.ndarray]) -> list[Tensor]:
        """Move all the arrays to the device in a single copy."""
        packed = torch.from_numpy(np.concatenate([array.ravel() for array in arrays]))
        packed = packed.to(self._cache.device, non_blocking=True)
        parts = torch.split(packed, [math.prod(array.shape) for array in arrays])
        return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]

    def _with_mask(self, *group: Tensor) -> _MaskedGroup:
        queries, horizons, query_owners, slots, ranks, key_owners = group
        owners = key_owners[:, None]
        foreign = (owners != query_owners[..., None]) & (owners != SHARED)
        hidden = foreign | (ranks[:, None] >= horizons[..., None])
        mask = self._cache.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
        return _MaskedGroup(mask, queries.flatten(), slots.flatten())
