"""CUDA graphs: a pass of each padded size is recorded at start-up, and then replayed."""

import logging
import threading
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_log = logging.getLogger("maskworld")
_capturing = threading.Lock()  # torch allows one capture at a time in a process.

Eager = Callable[[Tensor, int], Tensor]


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    outputs: Tensor


class Graphs:
    """This holds a CUDA graph for each padded size.

    It keeps no reference to `eager`, since a cycle would keep the KV cache from being freed.
    """

    def __init__(self) -> None:
        self._graphs: dict[int, _Graph] = {}
        self.replays = 0

    def capture(self, eager: Eager, inputs: Tensor, size: int) -> None:
        """Record a pass of this size. If that fails, such passes run eagerly."""
        pool = next((known.graph.pool() for known in self._graphs.values()), None)
        with _capturing:
            try:
                eager(inputs, size)  # Libraries set themselves up at their first call.
                graph = torch.cuda.CUDAGraph()
                # A failed capture does not restore the stream, so the outer context does. Other
                # models' engines go on using the device from their own threads.
                with (
                    torch.cuda.stream(torch.cuda.current_stream()),
                    torch.cuda.graph(graph, pool, capture_error_mode="thread_local"),
                ):
                    outputs = eager(inputs, size)
            except RuntimeError as error:
                _log.warning("passes of %d tokens run without a CUDA graph: %s", size, error)
            else:
                self._graphs[size] = _Graph(graph, inputs, outputs)

    def run(self, eager: Eager, inputs: Tensor, size: int) -> Tensor:
        """Replay this size's graph, or run eagerly. A result is valid only until the next call."""
        if (known := self._graphs.get(size)) is None:
            return eager(inputs, size)
        known.inputs.copy_(inputs)
        known.graph.replay()
        self.replays += 1
        return known.outputs
