"""One forward pass over many drafts, through the KV cache. All the tensors live here."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from maskworld_server.engine.draft import Feed
from maskworld_server.engine.graphs import GraphCache, Shapes
from maskworld_server.engine.layout import SHARED, Group, lay_out
from maskworld_server.engine.pages import PAGE_SIZE
from maskworld_server.engine.transformer import Transformer, masked_attention

_MOST_BUCKETED_TOKENS = 1024
"""Beyond this a pass keeps a GPU busy for longer than Python takes to launch it."""


class Runner:
    def __init__(self, network: Transformer, cache_bytes: int, *, bucketed: bool = False) -> None:
        self.network, self._bucketed = network, bucketed
        shape, like = network.shape, network.cos
        per_token = (2 * shape.num_key_value_heads, shape.head_dim)
        token_bytes = shape.num_hidden_layers * per_token[0] * per_token[1] * like.element_size()
        self.page_count = max(1, cache_bytes // (token_bytes * PAGE_SIZE))
        # Never read before it is written, so the system commits only the pages that get used.
        self._cache = like.new_empty(
            shape.num_hidden_layers, self.page_count * PAGE_SIZE, *per_token
        )
        self.graphs = GraphCache(self._run) if bucketed and like.is_cuda else None
        self.passes = self.tokens = 0

    @torch.inference_mode()
    def forward(self, feeds: Sequence[Feed], pages: Sequence[list[int]]) -> Tensor:
        """Logits for every readout. The device gets one copy, and nothing here waits for it."""
        tokens = sum(len(feed.tokens) for feed in feeds)
        self.passes, self.tokens = self.passes + 1, self.tokens + tokens
        bucketed = self._bucketed and tokens <= _MOST_BUCKETED_TOKENS
        layout = lay_out(feeds, pages, bucketed=bucketed)
        arrays = [*layout[:-1], *itertools.chain.from_iterable(layout.groups)]
        packed = torch.from_numpy(np.concatenate([array.ravel() for array in arrays]))
        shapes = tuple(array.shape for array in arrays)
        run = self.graphs.run if self.graphs and bucketed else self._run
        logits = run(packed.to(self._cache.device, non_blocking=True), shapes)
        return logits[: sum(len(feed.readouts) for feed in feeds)]

    def _run(self, packed: Tensor, shapes: Shapes) -> Tensor:
        flat = torch.split(packed, [int(np.prod(shape)) for shape in shapes])
        tensors = [tensor.view(shape) for tensor, shape in zip(flat, shapes, strict=True)]
        tokens, positions, written, unpadded, readouts, *rest = tensors
        size = len(Group._fields)
        groups = [self._with_mask(*rest[at : at + size]) for at in range(0, len(rest), size)]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            cache = self._cache[layer]
            cache.index_copy_(0, written, torch.cat((key, value), 1))
            mixed = [
                masked_attention(
                    mask, _rows(query, queries), *_rows(cache, slots).chunk(2, 2)
                ).flatten(0, 1)
                for mask, queries, slots in groups
            ]
            return (torch.cat(mixed) if len(mixed) > 1 else mixed[0]).index_select(0, unpadded)

        logits: Tensor = self.network(tokens, positions, attend, readouts)
        return logits

    def _with_mask(self, *group: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        queries, horizons, query_owners, slots, ranks, key_owners = group
        owners = key_owners[:, None]
        foreign = (owners != query_owners[..., None]) & (owners != SHARED)
        hidden = foreign | (ranks[:, None] >= horizons[..., None])
        return self._cache.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf), queries, slots


def _rows(table: Tensor, indices: Tensor) -> Tensor:
    return torch.unflatten(table.index_select(0, indices.flatten()), 0, indices.shape)
