"""Compares diffusion with autoregressive decoding, on the same weights, engine and single core.

python benchmarks/decoding.py [GAMES]

The shipped model is trained on both objectives. With blocks of one token it decodes
autoregressively, through the same KV cache and batching, and feeds no masks.
"""

import json
import sys
from pathlib import Path

import torch

from common import household_turns, race
from maskworld_envs import BLANK, Briefing
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.loading import load_local
from maskworld_server.backends.vocabulary import Codebook
from maskworld_server.engine.engine import Engine
from maskworld_server.engine.scheduler import Limits

MODES = {"diffusion": None, "autoregressive": 1}
STEPS = 16


def matmul_peak() -> float:
    square = torch.randn(1024, 1024)
    return 2 * 1024**3 / race({"peak": lambda _: square @ square}, 15)["peak"]


def main(games: Path | None) -> None:
    backend = load_local("household-small")
    torch.set_num_threads(1)
    network = backend.engine.runner.network
    engine = Engine(network, backend.engine.decoding, Limits(max_batch=64))
    turns = list(household_turns(games, 64, STEPS))
    # Interleave the episodes.
    turns = [turn for step in range(STEPS) for turn in turns[step::STEPS]]

    report, requests = {}, {}
    for mode, size in MODES.items():
        fill_requests = [
            FillRequest(Briefing("", ""), t.context, BLANK, block_size=size) for t in turns
        ]
        codebooks = [Codebook(backend.vocabulary) for _ in turns]
        requests[mode] = list(map(backend.request, fill_requests, codebooks))
        engine.runner.tokens = 0
        completions = engine.complete(requests[mode])
        answers = map(backend.result, fill_requests, codebooks, completions)
        right = sum(a.text == t.rules_text for a, t in zip(answers, turns, strict=True))
        report[mode] = {
            "exact_match": right / len(turns),
            "passes_per_observation": sum(c.passes for c in completions) / len(turns),
            "tokens_per_observation": engine.runner.tokens / len(turns),
        }

    def in_batches(asked: list, size: int) -> None:
        for at in range(0, len(asked), size):
            engine.complete(asked[at : at + size])

    # In lockstep, as from a vector env, a batch waits for its longest reply. In a stream, a
    # waiting request takes each place that comes free.
    for load, stride, size in (("1", 5, 1), ("64", 1, 64), ("64_streamed", 1, len(turns))):
        runners = {
            m: lambda _, r=r[::stride], n=size: in_batches(r, n) for m, r in requests.items()
        }
        seconds = race(runners, 3)
        for mode, taken in seconds.items():
            report[mode][f"steps_per_second_{load}"] = len(turns[::stride]) / taken
        report[f"speedup_{load}"] = seconds["autoregressive"] / seconds["diffusion"]

    weights = sum(p.numel() for p in network.layers.parameters() if p.ndim == 2)
    ours = report["diffusion"]
    flops = 2 * weights * ours["tokens_per_observation"] * ours["steps_per_second_64"]
    report["matmul_peak_gflops"] = (peak := matmul_peak()) / 1e9
    report["share_of_peak"] = flops / peak
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
