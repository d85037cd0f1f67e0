"""Checks the engine's GPU path against the reference decoder, and times it at SDAR-8B's shape.

    python benchmarks/gpu_check.py [--tiny]

It needs a GPU with 24 GB, and only torch, triton, transformers and numpy: no install, no network.
It ends within eight minutes, and exits with 1 if a result is wrong. `--tiny` runs every step on a
CPU, in float32 and Triton's interpreter, so its times mean nothing.

Random weights are never confident, so the two diffusion rows are bounds: each block in one pass,
and one token a pass. A trained model lies between them.
"""

import copy
import itertools
import json
import os
import random
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "server"))
if __name__ == "__main__" and "--tiny" in sys.argv:
    os.environ["TRITON_INTERPRET"] = "1"  # Read when triton is imported, which torch may do.

import torch
import transformers

from maskworld_server.engine import reference
from maskworld_server.engine.device import avoid_cudnn_attention, limits_for
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import DecodingConfig, Gap, Request
from maskworld_server.engine.runner import Forward
from maskworld_server.engine.scheduler import Limits
from maskworld_server.engine.sequence import ModelInput
from maskworld_server.engine.stock import adopt
from maskworld_server.engine.transformer import Shape, Transformer

SDAR = DecodingConfig("aligned", shift=False, mask_id=1, block_size=4)
NEMOTRON = DecodingConfig("semicausal", shift=False, mask_id=1, block_size=32)
AUTOREGRESSIVE = DecodingConfig("causal", shift=True, mask_id=None, block_size=1)
EXPERTS = {"num_experts_per_tok": 8, "moe_intermediate_size": 64}
"""All 8 experts are chosen, so that rounding cannot change the routing."""
YARN = {
    "rope_type": "yarn",
    "rope_theta": 1e6,
    "factor": 2048.0,
    "original_max_position_embeddings": 16,  # So that even a short prompt's queries are scaled.
    "llama_4_scaling_beta": 0.1,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
}
FAMILIES = {
    "SDAR": (SDAR, {}),
    "SDAR-MoE": (SDAR, EXPERTS | {"model_type": "qwen3_moe", "num_experts": 8}),
    "Nemotron": (NEMOTRON, {"model_type": "ministral3", "rope_parameters": YARN}),
    "LLaDA2": (
        replace(SDAR, block_size=32),
        EXPERTS | {"model_type": "glm4_moe", "n_routed_experts": 8, "use_qk_norm": True},
    ),
    "WeDLM": (DecodingConfig("reordered", shift=False, mask_id=1, block_size=16), {}),
    "converted": (DecodingConfig("sliding", shift=True, mask_id=1, block_size=8), {}),
    "small": (DecodingConfig("prefix", shift=True, mask_id=1, block_size=12, in_order=True), {}),
    "autoregressive": (AUTOREGRESSIVE, {}),
}
"""Each family has its decoding, and its changes to Qwen3's config."""
TIMED = {
    "diffusion, a block a pass": replace(SDAR, threshold=0),
    "diffusion, a token a pass": replace(SDAR, threshold=2),
    "autoregressive": AUTOREGRESSIVE,
}
SDAR_8B = {
    "vocab_size": 151_936,
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 32_768,
    "tie_word_embeddings": False,
}
NEMOTRON_8B = SDAR_8B | {
    "vocab_size": 131_072,
    "intermediate_size": 14_336,
    "num_hidden_layers": 34,
    "max_position_embeddings": 262_144,
}
TINY = SDAR_8B | {
    "vocab_size": 512,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "head_dim": 24,
}
DATA_SHEETS = {"H100 80GB HBM3": (3.35e12, 989e12), "H200": (4.8e12, 989e12)}
"""These are peak bytes and dense bfloat16 FLOPs per second. Other devices' peaks are measured."""
STOCK_BATCH_TOKENS = 12_288
"""A stock batch holds at most this many tokens with its padding, which bounds its memory."""


@dataclass(frozen=True)
class Workload:
    config: dict
    device: str
    dtype: torch.dtype
    prompt_lengths: dict[int, int]
    """This maps each prompt length to its relative frequency."""
    reply_tokens: int
    in_flight: int
    seconds: float
    """Each timed row runs for about this long."""


FULL = Workload(SDAR_8B, "cuda", torch.bfloat16, {600: 48, 2000: 15, 9000: 1}, 64, 64, 45)
ON_A_CPU = Workload(TINY, "cpu", torch.float32, {20: 3, 70: 1}, 4, 3, 0.2)


def random_model(workload: Workload, **changes: object) -> transformers.PreTrainedModel:
    config = transformers.AutoConfig.for_model(
        **{"model_type": "qwen3"} | workload.config | changes
    )
    torch.manual_seed(0)
    with torch.device(workload.device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=workload.dtype).eval()


def traffic(workload: Workload) -> Iterator[Request]:
    """Yield requests of mixed lengths with no shared prefix, so the cache is always cold."""
    rng = random.Random(0)
    lengths, weights = zip(*workload.prompt_lengths.items(), strict=True)
    for seed in itertools.count():
        length = round(rng.choices(lengths, weights)[0] * rng.uniform(0.8, 1.2))
        reply = Gap(round(workload.reply_tokens * rng.uniform(0.5, 1.5)))
        yield Request(rng.choices(range(2, 500), k=length), [reply], temperature=1, seed=seed)


def new_engine(network: Transformer, decoding: DecodingConfig, **changes: int) -> Engine:
    limits = (
        limits_for(network)
        if network.cos.is_cuda
        else Limits(4, pages_on_demand=True, paged_kernel=True, graphs=True)
    )
    engine = Engine(network, decoding, replace(limits, **changes))
    if limits.paged_kernel and engine.runner.attention != "paged":
        sys.exit("the paged kernel did not start; the reason is above")
    return engine


def check(workload: Workload, decoding: DecodingConfig, **changes: object) -> dict:
    """Compare every pass's logits with the reference's in float32, on two full-sized layers.

    The engine may be twice as far off as the reference itself is in bfloat16.
    """
    stock = random_model(workload, num_hidden_layers=2, vocab_size=512, **changes)
    exact, network = adopt(copy.deepcopy(stock).float()), adopt(stock)
    shortest = min(workload.prompt_lengths)
    engine = new_engine(network, decoding, cache_bytes=256 << 20, max_pass_tokens=2 * shortest)
    forward, ours, rounding = engine.runner.forward, [], []

    def compared(model_inputs: list[ModelInput], pages: list[list[int]]) -> torch.Tensor:
        logits = forward(model_inputs, pages)
        parts = logits.split([len(model_input.logit_indices) for model_input in model_inputs])
        for job, part in zip(engine.scheduler.running, parts, strict=True):
            if len(part):
                state = (decoding, job.sequence.request, job.sequence.tokens)
                truth = reference.block_logits(exact, *state)
                rounded = reference.block_logits(network, *state)
                ours.append((part - truth).norm() / truth.norm())
                rounding.append((rounded - truth).norm() / truth.norm())
        return logits

    stem = random.Random(0).choices(range(2, 500), k=4 * shortest)
    lengths = (shortest + 1, 4 * shortest, 4 * shortest - 3, 5)
    with mock.patch.object(engine.runner, "forward", compared):
        engine.complete(Request(stem[:n], [Gap(2), [7], Gap(2)], temperature=1) for n in lengths)
    error, allowed = torch.stack(ours).max().item(), 2 * torch.stack(rounding).max().item() + 1e-4
    return {"error": round(error, 6), "allowed": round(allowed, 6), "right": error <= allowed}


def peaks(workload: Workload) -> tuple[float, float]:
    """Return the device's peak bytes and FLOPs a second."""
    name = torch.cuda.get_device_name() if workload.device == "cuda" else "cpu"
    if sheet := DATA_SHEETS.get(name.removeprefix("NVIDIA ")):
        return sheet
    side = 2 * workload.config["hidden_size"]
    square = torch.randn(side, side, dtype=workload.dtype, device=workload.device)

    def seconds(operation) -> float:
        operation().sum().item()
        started = time.perf_counter()
        for _ in range(50):
            result = operation()
        result.sum().item()
        return (time.perf_counter() - started) / 50

    return 2 * square.nbytes / seconds(square.clone), 2 * side**3 / seconds(lambda: square @ square)


def necessary_work(
    shape: Shape, element_bytes: int, model_inputs: list[ModelInput]
) -> tuple[int, int]:
    """Return the bytes and FLOPs that no engine can avoid: each weight and cached key, once."""
    query_width = shape.num_attention_heads * shape.head_dim
    key_width = shape.num_key_value_heads * shape.head_dim
    layers, head = shape.num_hidden_layers, shape.vocab_size * shape.hidden_size
    body = (
        layers * shape.hidden_size * (2 * query_width + 2 * key_width + 3 * shape.intermediate_size)
    )
    keys = sum(model_input.horizons[-1] for model_input in model_inputs)
    flops = sum(
        2 * body * len(model_input.tokens)
        + 2 * head * len(model_input.logit_indices)
        + 4 * layers * query_width * sum(model_input.horizons)
        for model_input in model_inputs
    )
    return element_bytes * (body + head + 2 * layers * key_width * keys), flops


def _recording(forward: Forward, passes: list) -> Forward:
    return lambda model_inputs, pages: passes.append(model_inputs) or forward(model_inputs, pages)


def time_engine(workload: Workload, network: Transformer, decoding: DecodingConfig) -> dict:
    """Time the engine from cold. A request arrives each pass, up to `in_flight` at once."""
    bandwidth, flops = peaks(workload)
    started = time.perf_counter()
    engine = new_engine(network, decoding)
    start_up = time.perf_counter() - started

    requests, running, tokens, seconds, passes = traffic(workload), 0, 0, [], []
    with mock.patch.object(engine.runner, "forward", _recording(engine.runner.forward, passes)):
        while sum(seconds) < workload.seconds or not tokens:
            if running < workload.in_flight:
                engine.add(engine.plan(next(requests)))
                running += 1
            started = time.perf_counter()
            over = engine.tick()
            seconds.append(time.perf_counter() - started)
            running -= len(over)
            tokens += sum(len(job.result().fillings[0]) for job in over)
    work = (
        necessary_work(network.shape, network.cos.element_size(), model_inputs)
        for model_inputs in passes
    )
    roofline = sum(max(moved / bandwidth, computed / flops) for moved, computed in work)
    graphs = getattr(engine.runner.run_pass, "graphs", None)
    return {
        "tokens_per_second": round(tokens / sum(seconds)),
        "share_of_roofline": round(roofline / sum(seconds), 3),
        "longest_pass_seconds": round(max(seconds), 3),
        "start_up_seconds": round(start_up, 1),
        "passes": len(seconds),
        "graph_replays": graphs.replays if graphs else 0,
    }


def stock_batches(requests: Iterable[Request]) -> Iterator[list[Request]]:
    """Batch requests of like length, so that a long prompt does not pad the short ones."""
    batch: list[Request] = []
    for request in sorted(requests, key=lambda request: len(request.prompt)):
        if batch and (len(batch) + 1) * len(request.prompt) > STOCK_BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(request)
    yield batch


def time_stock(workload: Workload, stock: transformers.PreTrainedModel) -> dict:
    """Time `generate` on the same requests, `in_flight` at a time. It is autoregressive."""
    requests, tokens, started = traffic(workload), 0, time.perf_counter()
    while time.perf_counter() - started < workload.seconds:
        for batch in stock_batches(itertools.islice(requests, workload.in_flight)):
            width, replies = len(batch[-1].prompt), [r.canvas[0].width for r in batch]
            padded = [[0] * (width - len(r.prompt)) + r.prompt for r in batch]
            prompts = torch.tensor(padded, device=workload.device)
            stock.generate(
                prompts,
                attention_mask=prompts != 0,
                max_new_tokens=max(replies),
                do_sample=True,
                pad_token_id=0,
            ).cpu()
            tokens += sum(replies)
    return {"tokens_per_second": round(tokens / (time.perf_counter() - started))}


def show(**row: object) -> None:
    print(json.dumps(row), flush=True)


def main(workload: Workload) -> bool:
    if workload.device == "cuda" and not torch.cuda.is_available():
        sys.exit("no CUDA device; --tiny tries the script on a CPU")
    avoid_cudnn_attention()
    name = torch.cuda.get_device_name() if workload.device == "cuda" else "cpu"
    show(device=name, torch=torch.__version__, transformers=transformers.__version__)
    all_right = True
    for family, (decoding, changes) in FAMILIES.items():
        show(check=family, **(result := check(workload, decoding, **changes)))
        all_right &= result["right"]

    stock = random_model(workload)
    show(timed="stock transformers", **time_stock(workload, stock))
    network = adopt(stock)
    for name, decoding in TIMED.items():
        show(timed=name, **time_engine(workload, network, decoding))
    return all_right


if __name__ == "__main__":
    sys.exit(0 if main(ON_A_CPU if "--tiny" in sys.argv else FULL) else 1)
