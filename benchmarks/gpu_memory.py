"""Counts the bytes moved and the scratch memory in one pass of SDAR-8B's shape. It needs no GPU.

    python benchmarks/gpu_memory.py

The engine runs on torch's meta device, where tensors have shapes and no data. Each operator is
charged for reading its inputs and writing its outputs once. The paged kernel cannot launch there,
so it is charged for what its tiles load. Nothing here is a time. The last row is the memory that
`gpu_check.py` needs for stock `transformers`, which is the part that does not adapt to the card.
"""

import json
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from unittest import mock

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gpu_check import FULL, SDAR, SDAR_8B, STOCK_BATCH_TOKENS, necessary_work, random_model
from maskworld_server.engine import paged, paged_kernel, sampling
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import DecodingConfig, Gap, Request
from maskworld_server.engine.scheduler import Limits
from maskworld_server.engine.sequence import ModelInput
from maskworld_server.engine.transformer import Shape, Transformer

SHAPE = Shape(**SDAR_8B)
SCENARIOS = {
    "64 requests of 2,000 tokens": ([2000] * 64, []),
    "64 of 600, one of 9,000, and one arrival": ([600] * 64 + [9000], [600]),
    "64 of 600, and an arrival of 30,000": ([600] * 64, [30_000]),
}
"""Each scenario lists the prompt lengths of the running requests, and of those that arrive."""
GATHERS = {"index_select", "embedding", "index"}
FACTORIES = {"new_zeros", "zeros_like"}


class Meter(TorchDispatchMode):
    """This counts the bytes that torch's operators move, and their peak use of memory."""

    def __init__(self) -> None:
        super().__init__()
        self.moved = self.live = self.peak = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        inputs, outputs = list(_tensors((args, kwargs))), list(_tensors(result))
        known = {tensor.untyped_storage()._cdata for tensor in inputs}
        fresh = [tensor for tensor in outputs if tensor.untyped_storage()._cdata not in known]
        name, written = operator.overloadpacket.__name__, sum(t.nbytes for t in fresh)
        if name in GATHERS:
            self.moved += 2 * written
        elif name in FACTORIES:
            self.moved += written
        elif name == "index_copy_":
            self.moved += 2 * inputs[-1].nbytes
        elif fresh:  # A view moves nothing.
            self.moved += written + sum(tensor.nbytes for tensor in inputs)
        for storage in (tensor.untyped_storage() for tensor in fresh):
            self.live += storage.nbytes()
            weakref.finalize(storage, self._free, storage.nbytes())
        self.peak = max(self.peak, self.live)
        return result

    def _free(self, size: int) -> None:
        self.live -= size


class _NoLaunch:
    def __getitem__(self, grid: tuple[int, int]) -> Callable[..., None]:
        return lambda *arguments, **constants: None


def meta_network(shape: Shape) -> Transformer:
    with torch.device("meta"):
        return Transformer(shape).to(torch.bfloat16)


def meta_engine(network: Transformer, decoding: DecodingConfig, limits: Limits) -> Engine:
    with mock.patch.object(paged.PagedForward, "check_kernel"):
        return Engine(network, decoding, limits)


def metered_pass(
    engine: Engine, model_inputs: list[ModelInput], pages: list[list[int]], *, sample: bool = False
) -> Meter:
    with mock.patch.object(paged_kernel, "attention_kernel", _NoLaunch()), Meter() as meter:
        logits = engine.runner.forward(model_inputs, pages)
        if sample:
            sampling.choose(logits, model_inputs, engine.decoding)
    return meter


def measure(running: list[int], arriving: list[int], *, kernel: bool, shape: Shape = SHAPE) -> dict:
    limits = Limits(cache_bytes=30 << 30, paged_kernel=kernel, graphs=kernel)
    engine = meta_engine(meta_network(shape), SDAR, limits)
    scheduler = engine.scheduler

    def add(lengths: list[int]) -> None:
        for length in lengths:
            token = 2 + len(scheduler.running) + len(scheduler.waiting)  # No shared prefix.
            engine.add(engine.plan(Request([token] * length, [Gap(64)])))

    add(running)
    scheduler.limits = replace(limits, max_pass_tokens=sum(running) + 1)
    for job in scheduler.next_batch():  # As if its first block had just been finished.
        job.sequence.cached = len(job.sequence.request.prompt) - SDAR.block_size
    add(arriving)
    scheduler.limits = limits
    batch = scheduler.next_batch()
    model_inputs = [job.next_input() for job in batch]
    meter = metered_pass(engine, model_inputs, [job.pages for job in batch])
    return {
        "moved_gb": round(
            (meter.moved + (_kernel_bytes(shape, model_inputs) if kernel else 0)) / 1e9, 1
        ),
        "necessary_gb": round(necessary_work(shape, 2, model_inputs)[0] / 1e9, 1),
        "scratch_gib": round(meter.peak / 2**30, 2),
    }


def stock_peak_gib(rows: int) -> float:
    """Count the weights, and the peak of prefilling a full stock batch with its longest replies."""
    stock = random_model(replace(FULL, device="meta"))
    width = STOCK_BATCH_TOKENS // rows + round(1.5 * FULL.reply_tokens)
    # The meta device has only the unfused attention, whose scores a GPU never stores.
    fused = mock.patch.object(functional, "scaled_dot_product_attention", lambda q, *_, **__: q + 0)
    with fused, torch.no_grad(), torch.device("meta"), Meter() as meter:
        mask = torch.zeros(rows, 1, width, width, dtype=FULL.dtype)
        stock(torch.zeros(rows, width, dtype=torch.long), attention_mask=mask, logits_to_keep=1)
    return round((sum(weight.nbytes for weight in stock.parameters()) + meter.peak) / 2**30, 1)


def _kernel_bytes(shape: Shape, model_inputs: list[ModelInput]) -> int:
    """Count the bytes that the paged kernel loads, ignoring what a GPU's L2 cache would save."""
    tile = paged_kernel.tokens_per_tile(shape.num_attention_heads // shape.num_key_value_heads)
    keys = sum(
        max(model_input.horizons[start : start + tile])
        for model_input in model_inputs
        for start in range(0, len(model_input.tokens), tile)
    )
    queries = sum(len(model_input.tokens) for model_input in model_inputs)
    heads = keys * shape.num_key_value_heads + queries * shape.num_attention_heads
    return shape.num_hidden_layers * 2 * heads * shape.head_dim * torch.bfloat16.itemsize


def _tensors(values: object) -> Iterator[Tensor]:
    return (leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor) and leaf.is_meta)


if __name__ == "__main__":
    for scenario, (running, arriving) in SCENARIOS.items():
        for attention in ("paged", "sdpa"):
            row = measure(running, arriving, kernel=attention == "paged")
            print(json.dumps({"scenario": scenario, "attention": attention} | row), flush=True)
    print(json.dumps({"gpu_check_gib": max(map(stock_peak_gib, (1, FULL.in_flight)))}))
