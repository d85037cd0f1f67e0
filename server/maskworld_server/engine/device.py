"""The engine's settings for the device that a network is on."""

import functools
import os
from dataclasses import replace

import torch

from maskworld_server.engine.scheduler import Limits
from maskworld_server.engine.stock import has_experts
from maskworld_server.engine.transformer import Transformer

MAX_OPEN_POSITIONS = 2048
"""This allows 64 blocks of 32. Each position has logits for a large model's whole vocabulary."""
SCRATCH_BYTES = 2 << 30
"""The heaviest pass of an 8B model fits in this, with its sampler."""
WANTED_CACHE_BYTES = 6 << 30
"""An 8B model needs about this much for 64 requests of a tool world."""
# On other GPUs, a grouped matmul synchronizes with the host, which a CUDA graph cannot capture.
ARCHITECTURES_WITH_GROUPED_MM = (9, 10)


def avoid_cudnn_attention() -> None:
    """Keep masked SDPA off cuDNN, which Hopper prefers and which stalls on each new shape."""
    torch.backends.cuda.enable_cudnn_sdp(False)


@functools.cache
def usable_threads() -> int:
    """Return torch's own choice, which heeds OMP_NUM_THREADS, before an engine changes it."""
    return torch.get_num_threads()


def limits_for(network: Transformer, cache_mb: int | None = None) -> Limits:
    """Return a large model's limits, on the device that it is on."""
    if not network.cos.is_cuda:
        return Limits(
            max_batch=64,
            max_pass_tokens=2048,
            max_open_positions=MAX_OPEN_POSITIONS,
            cache_bytes=(cache_mb or 2048) << 20,
            pages_on_demand=True,
        )
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(network.cos.device)
    architecture, _ = torch.cuda.get_device_capability(network.cos.device)
    can_capture = architecture in ARCHITECTURES_WITH_GROUPED_MM or not has_experts(network)
    limits = gpu_limits(free, can_capture=can_capture)
    return replace(limits, cache_bytes=cache_mb << 20) if cache_mb else limits


def gpu_limits(free_bytes: int, *, can_capture: bool = True) -> Limits:
    """Give the cache half of the memory that the weights left free, or more on a small card."""
    return Limits(
        max_open_positions=MAX_OPEN_POSITIONS,
        cache_bytes=max(free_bytes // 2, min(WANTED_CACHE_BYTES, free_bytes - SCRATCH_BYTES)),
        pages_on_demand=True,
        paged_kernel=os.environ.get("MASKWORLD_PAGED_KERNEL") != "0",
        graphs=can_capture and os.environ.get("MASKWORLD_CUDA_GRAPHS") != "0",
    )
