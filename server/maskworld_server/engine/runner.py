"""Owns the KV cache, and runs forward passes through it with the best attention that works."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from maskworld_server.engine.device import avoid_cudnn_attention
from maskworld_server.engine.pages import PAGE_SIZE
from maskworld_server.engine.scheduler import Limits
from maskworld_server.engine.sdpa import SdpaForward
from maskworld_server.engine.sequence import ModelInput
from maskworld_server.engine.transformer import Transformer

_log = logging.getLogger("maskworld")

Forward = Callable[[Sequence[ModelInput], Sequence[list[int]]], Tensor]


class Runner:
    @torch.inference_mode()
    def __init__(self, network: Transformer, limits: Limits) -> None:
        avoid_cudnn_attention()
        self.network = network
        shape, like = network.shape, network.cos
        per_token = (2 * shape.num_key_value_heads, shape.head_dim)
        token_bytes = shape.num_hidden_layers * per_token[0] * per_token[1] * like.element_size()
        self.page_count = max(1, limits.cache_bytes // (token_bytes * PAGE_SIZE))
        # Never read before it is written, so the system commits only the pages that get used.
        slots = (self.page_count + 1) * PAGE_SIZE  # The spare page is for padding.
        self._cache = like.new_empty(shape.num_hidden_layers, slots, *per_token)
        paged = self._paged(limits) if limits.paged_kernel else None
        self.attention = "paged" if paged else "sdpa"
        self.run_pass: Forward = paged or SdpaForward(network, self._cache)
        self.passes = self.tokens = 0

    @torch.inference_mode()
    def forward(self, model_inputs: Sequence[ModelInput], pages: Sequence[list[int]]) -> Tensor:
        """Return the logits at every one of `logit_indices`. Nothing here waits for the device."""
        self.passes += 1
        self.tokens += sum(len(model_input.tokens) for model_input in model_inputs)
        with self._on_its_device():
            return self.run_pass(model_inputs, pages)

    def _on_its_device(self) -> torch.cuda.device:
        """Make the cache's GPU current, since Triton launches there. On a CPU, do nothing."""
        return torch.cuda.device(self._cache.device if self._cache.is_cuda else -1)

    def _paged(self, limits: Limits) -> Forward | None:
        with self._on_its_device():
            try:
                from maskworld_server.engine.paged import PagedForward

                paged = PagedForward(self.network, self._cache, limits.max_batch)
                paged.check_kernel()
            except Exception as error:  # Triton's errors have no common base.
                _log.warning("using SDPA, which is slower: the paged kernel failed: %s", error)
                return None
            if limits.graphs:
                paged.use_graphs()
        return paged
