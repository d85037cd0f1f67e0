"""CUDA graphs: a pass whose shapes keep coming up is recorded once, and then replayed."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

Shapes = tuple[tuple[int, ...], ...]

_SIGHTINGS_BEFORE_CAPTURE = 2  # The eager runs also warm up the kernels, as capture requires.
_MOST_GRAPHS = 64


class GraphCache:
    def __init__(self, eager: Callable[[Tensor, Shapes], Tensor]) -> None:
        self._eager = eager
        self._sightings: Counter[Shapes] = Counter()
        self._graphs: dict[Shapes, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}
        self._pool = torch.cuda.graph_pool_handle()
        self.replays = 0

    def run(self, packed: Tensor, shapes: Shapes) -> Tensor:
        """The graphs share their memory, so a result is good only until the next call."""
        if shapes not in self._graphs:
            self._sightings[shapes] += 1
            if (
                self._sightings[shapes] <= _SIGHTINGS_BEFORE_CAPTURE
                or len(self._graphs) >= _MOST_GRAPHS
            ):
                return self._eager(packed, shapes)
            graph, inputs = torch.cuda.CUDAGraph(), packed.clone()
            # Other models' engines go on using the device from their own threads.
            with torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"):
                self._graphs[shapes] = (graph, inputs, self._eager(inputs, shapes))
        graph, inputs, outputs = self._graphs[shapes]
        inputs.copy_(packed)
        graph.replay()
        self.replays += 1
        return outputs
