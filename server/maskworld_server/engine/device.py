"""Where the engine runs."""

import functools
import os

import torch

from maskworld_server.engine.scheduler import Limits
from maskworld_server.engine.stock import has_experts
from maskworld_server.engine.transformer import Transformer


def choose_device() -> str:
    return os.environ.get("MASKWORLD_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")


@functools.cache
def usable_threads() -> int:
    """Torch's own choice, which heeds OMP_NUM_THREADS, from before any engine changed it."""
    return torch.get_num_threads()


def limits_for(network: Transformer, cache_mb: int | None = None) -> Limits:
    """For a large model. On a GPU its cache takes half of the memory that the weights left free."""
    if not network.cos.is_cuda:
        return Limits(max_batch=64, max_pass_tokens=2048, cache_bytes=(cache_mb or 2048) << 20)
    torch.cuda.empty_cache()
    free, _ = torch.cuda.mem_get_info(network.cos.device)
    # Experts are chosen on the host, so their passes cannot be replayed.
    graphs = os.environ.get("MASKWORLD_CUDA_GRAPHS") != "0" and not has_experts(network)
    return Limits(cache_bytes=cache_mb << 20 if cache_mb else free // 2, bucketed=graphs)
