"""The engine on a random model of SDAR-8B's shape. It needs a GPU with 40 GB, and no network.

    python benchmarks/sdar_shape.py [--tiny]

`--tiny` shrinks the model so that the script can be tried on a CPU. Random weights are never
confident, so the two diffusion rows are bounds: every block in one pass, and one token a pass.
A trained model lies between them.
"""

import json
import sys
import time
from dataclasses import replace

import torch

from maskworld_server.engine.device import choose_device, limits_for
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import Dialect, Gap, Request
from maskworld_server.engine.transformer import Shape, Transformer

SDAR_8B = Shape(151936, 4096, 12288, 36, 32, 8, 128, 1e6, 1e-6, 32768, tie_word_embeddings=False)
TINY = Shape(512, 16, 32, 1, 2, 1, 8, max_position_embeddings=2048)
BLOCKS = Dialect("aligned", shift=False, mask_id=1, block_size=4)
DIALECTS = {
    "diffusion, best case": replace(BLOCKS, threshold=0),
    "diffusion, worst case": replace(BLOCKS, threshold=2),
    "autoregressive": Dialect("causal", shift=True, mask_id=None, block_size=1),
}
PROMPT_TOKENS, NEW_TOKENS, GROUP = 1024, 64, 8
SECONDS_ALLOWED = 480


def random_network(shape: Shape, device: str) -> Transformer:
    with torch.device("meta"):
        network = Transformer(shape).to(torch.float32 if device == "cpu" else torch.bfloat16)
    network.to_empty(device=device).requires_grad_(False)
    for weight in network.parameters():
        weight.normal_(std=0.02) if weight.ndim == 2 else weight.fill_(1)
    network.set_rotation(shape.rope_theta ** -(torch.arange(0, shape.head_dim, 2) / shape.head_dim))
    return network.to(device, network.norm.weight.dtype)


def tokens_per_second(engine: Engine, count: int) -> float:
    """Of the third batch, prefill included. Each has new prompts, one for each group."""
    for _ in range(3):
        prompts = torch.randint(2, 500, (count, PROMPT_TOKENS)).tolist()
        requests = [
            Request(prompts[n // GROUP], [Gap(NEW_TOKENS)], temperature=1, seed=n)
            for n in range(count)
        ]
        started = time.perf_counter()
        engine.complete(requests)
    return count * NEW_TOKENS / (time.perf_counter() - started)


def main(tiny: bool) -> None:
    device, deadline = choose_device(), time.monotonic() + SECONDS_ALLOWED
    if device == "cpu" and not tiny:
        sys.exit("no CUDA device; --tiny tries the script on a CPU")
    network = random_network(TINY if tiny else SDAR_8B, device)
    limits = limits_for(network, 64 if tiny else 4096)
    for name, dialect in DIALECTS.items():
        for graphs in (True, False):
            engine = Engine(network, dialect, replace(limits, bucketed=graphs))
            for count in (1, 8, 64):
                if time.monotonic() > deadline:
                    sys.exit("out of time")
                row = {"decoding": name, "bucketed": graphs, "requests": count}
                print(
                    json.dumps(
                        row | {"tokens_per_second": round(tokens_per_second(engine, count))}
                    ),
                    flush=True,
                )


if __name__ == "__main__":
    main("--tiny" in sys.argv)
