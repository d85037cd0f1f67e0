"""Runs a forward pass through the paged attention kernel.

The page table stays on the device, and each page's number is written to it once. So the host's
work and the copy to the device grow with the tokens that are fed, not with those cached.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from maskworld_server.engine import paged_kernel
from maskworld_server.engine.graphs import Graphs
from maskworld_server.engine.layout import PackedInputs, cache_slots
from maskworld_server.engine.pages import PAGE_SIZE, pages_for
from maskworld_server.engine.sequence import ModelInput
from maskworld_server.engine.transformer import Transformer, masked_attention

GRAPH_TOKENS = (8, 16, 32, *range(64, 1025, 64))
"""Passes are padded to these sizes. A larger pass outlasts its launch, so it needs no graph."""
TOKEN_FIELDS, TILE_FIELDS = 4, 4

_Array = TypeVar("_Array", Tensor, np.ndarray)


class PagedForward:
    """This runs passes through the paged kernel. Padding writes to the last page of `cache`."""

    def __init__(self, network: Transformer, cache: Tensor, max_batch: int) -> None:
        shape = network.shape
        self._network, self._cache = network, cache
        width = pages_for(min(shape.max_position_embeddings, cache.size(1)))
        self._table = DevicePageTable(max_batch, width, cache.device)
        self._max_batch = max_batch
        self._tile = paged_kernel.tokens_per_tile(
            shape.num_attention_heads // shape.num_key_value_heads
        )
        self._padded_sizes: Sequence[int] = ()
        self.graphs = Graphs()

    def check_kernel(self) -> None:
        """Compile the kernel, and raise unless it agrees with SDPA on this device."""
        cache, heads = self._cache[0], self._network.shape.num_attention_heads
        count = min(self._tile, PAGE_SIZE)
        cache[:count].normal_()
        query = cache.new_empty(count, heads, cache.size(2)).normal_()
        horizons = torch.arange(1, count + 1, device=cache.device)
        tiles = torch.tensor([[0, count, 0, count]], device=cache.device)
        table = torch.zeros_like(self._table.on_device)
        ours = paged_kernel.paged_attention(query, cache, table, horizons, tiles)
        causal = (horizons <= horizons[:, None])[None]
        expected = masked_attention(causal, query[None], *cache[None, :count].chunk(2, 2))[0]
        if not torch.allclose(ours, expected, atol=0.05, rtol=0.05):
            raise RuntimeError("its results differ from SDPA's")

    def use_graphs(self) -> None:
        """Pad small passes to a few sizes from now on. On CUDA, capture a graph for each."""
        self._padded_sizes = GRAPH_TOKENS
        if self._cache.is_cuda:
            for size in reversed(GRAPH_TOKENS):  # The smaller ones fit in the largest's memory.
                inputs = torch.from_numpy(self._padding(size, self._max_tiles(size)))
                self.graphs.capture(self._run, inputs.to(self._cache.device), size)

    def __call__(self, model_inputs: Sequence[ModelInput], pages: Sequence[list[int]]) -> Tensor:
        packed, rows = PackedInputs(model_inputs), self._table.rows_of(pages)
        count, tiles = len(packed.tokens), self._tiles(model_inputs, rows)
        padded = next((size for size in self._padded_sizes if size >= count), None)
        size = padded or count
        inputs = self._padding(size, self._max_tiles(size) if padded else len(tiles))
        per_token, per_tile = _fields(inputs, size)
        slots = cache_slots(self._table.on_host, np.array(rows)[packed.owners], packed.ranks)
        per_token[:, :count] = packed.tokens, packed.positions, slots, packed.horizons
        per_tile[: len(tiles)] = tiles

        sent = torch.from_numpy(np.concatenate((inputs, packed.logit_indices)))
        sent = sent.to(self._cache.device, non_blocking=True)
        hidden = self.graphs.run(self._run, sent[: len(inputs)], size)
        return self._network.logits(hidden.index_select(0, sent[len(inputs) :]))

    def _tiles(
        self, model_inputs: Sequence[ModelInput], rows: list[int]
    ) -> list[tuple[int, int, int, int]]:
        """Return the tiles, longest first, so that none is left running alone at the end."""
        tiles, first = [], 0
        for model_input, row in zip(model_inputs, rows, strict=True):
            for start in range(0, len(model_input.tokens), self._tile):
                end = min(start + self._tile, len(model_input.tokens))
                tiles.append((first + start, end - start, row, model_input.horizons[end - 1]))
            first += len(model_input.tokens)
        return sorted(tiles, key=lambda tile: -tile[3])

    def _max_tiles(self, tokens: int) -> int:
        return min(tokens, tokens // self._tile + self._max_batch)

    def _padding(self, tokens: int, tiles: int) -> np.ndarray:
        """Return the inputs of a pass that does nothing: its tiles are empty."""
        inputs = np.zeros(TOKEN_FIELDS * tokens + TILE_FIELDS * tiles, np.int64)
        _, _, slots, _ = _fields(inputs, tokens)[0]
        slots.fill(self._cache.size(1) - 1)
        return inputs

    def _run(self, inputs: Tensor, size: int) -> Tensor:
        (tokens, positions, slots, horizons), tiles = _fields(inputs, size)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
            cache = self._cache[layer]
            cache.index_copy_(0, slots, torch.cat((key, value), 1))
            return paged_kernel.paged_attention(
                query, cache, self._table.on_device, horizons, tiles
            )

        return self._network.hidden_states(tokens, positions, attend)


class DevicePageTable:
    """Each running sequence has a row, and is known by the identity of its list of pages."""

    def __init__(self, rows: int, width: int, device: torch.device) -> None:
        self.on_host = np.zeros((rows, width), np.int64)
        self.on_device = torch.zeros(rows, width, dtype=torch.int64, device=device)
        self._held: list[list[int] | None] = [None] * rows
        self._sent = [0] * rows  # How many of each row's pages are on the device.

    def rows_of(self, sequences: Sequence[list[int]]) -> list[int]:
        """Return each sequence's row, after sending its new pages to the device."""
        known = {id(pages): row for row, pages in enumerate(self._held) if pages is not None}
        in_use = {known.get(id(pages)) for pages in sequences}
        free = (row for row in range(len(self._held)) if row not in in_use)
        for pages in sequences:
            if id(pages) not in known:
                row = known[id(pages)] = next(free)
                self._held[row], self._sent[row] = pages, 0
        rows = [known[id(pages)] for pages in sequences]
        self._send_new_pages(dict(zip(rows, sequences, strict=True)))
        return rows

    def _send_new_pages(self, pages_by_row: dict[int, list[int]]) -> None:
        entries = [
            (row, column, pages[column])
            for row, pages in pages_by_row.items()
            for column in range(self._sent[row], len(pages))
        ]
        if not entries:
            return
        rows, columns, numbers = table = np.array(entries).T
        self.on_host[rows, columns] = numbers
        sent = torch.from_numpy(table).to(self.on_device.device, non_blocking=True)
        self.on_device[sent[0], sent[1]] = sent[2]
        for row, pages in pages_by_row.items():  # Only now, since the copy may have failed.
            self._sent[row] = len(pages)


def _fields(inputs: _Array, tokens: int) -> tuple[_Array, _Array]:
    """Split a pass's inputs into its tokens, positions, slots and horizons, and its tiles."""
    cut = TOKEN_FIELDS * tokens
    per_token = inputs[:cut].reshape(TOKEN_FIELDS, tokens)
    return per_token, inputs[cut:].reshape(-1, TILE_FIELDS)
