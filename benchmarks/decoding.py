"""Diffusion against autoregressive decoding, in our engine, on the same weights.

    python benchmarks/decoding.py [GAMES]

The shipped model is trained on both objectives. With blocks of one token it decodes
autoregressively, through the same KV cache and batching, and feeds no masks.
"""

import asyncio
import json
import sys
from pathlib import Path

import torch

from common import household_turns, race
from maskworld_envs import BLANK, Briefing
from maskworld_server.backends.backend import Question
from maskworld_server.backends.loading import load_local
from maskworld_server.backends.vocabulary import Codebook
from maskworld_server.evaluation.workload import usable_cores

MODES = {"diffusion": None, "autoregressive": 1}


def matmul_peak() -> float:
    """FLOP/s of a large float32 product, on all cores."""
    torch.set_num_threads(usable_cores())
    square = torch.randn(2048, 2048)
    return 2 * 2048**3 / race({"peak": lambda _: square @ square}, 9)["peak"]


def main(games: Path | None) -> None:
    backend = load_local("household-small")
    turns = list(household_turns(games, 64, 30))
    turns = [turn for step in range(30) for turn in turns[step::30]]  # As 64 episodes send them.
    questions = {
        mode: [Question(Briefing("", ""), turn.context, BLANK, block_size=size) for turn in turns]
        for mode, size in MODES.items()
    }

    async def answer(asked: list[Question], together: int) -> list[str]:
        texts = []
        for at in range(0, len(asked), together):
            texts += [
                a.text for a in await asyncio.gather(*map(backend.fill, asked[at : at + together]))
            ]
        return texts

    report = {}
    runner = backend.engine.runner
    for mode, asked in questions.items():
        texts = asyncio.run(answer(asked, 64))
        before = runner.tokens
        completions = backend.engine.complete(
            backend.request(q, Codebook(backend.vocabulary)) for q in asked
        )
        report[mode] = {
            "exact_match": sum(a == t.rules_text for a, t in zip(texts, turns, strict=True))
            / len(turns),
            "passes_per_observation": sum(c.passes for c in completions) / len(turns),
            "tokens_per_observation": (runner.tokens - before) / len(turns),
        }
    for together, stride in ((1, 6), (64, 1)):
        seconds = race(
            {
                m: lambda _, q=q[::stride], n=together: asyncio.run(answer(q, n))
                for m, q in questions.items()
            },
            5,
        )
        for mode, taken in seconds.items():
            report[mode][f"steps_per_second_{together}"] = len(turns[::stride]) / taken
        report[f"speedup_{together}"] = seconds["autoregressive"] / seconds["diffusion"]

    weights = sum(p.numel() for p in runner.network.layers.parameters() if p.ndim == 2)
    ours = report["diffusion"]
    flops = 2 * weights * ours["tokens_per_observation"] * ours["steps_per_second_64"]
    report["matmul_peak_gflops"] = (peak := matmul_peak()) / 1e9
    report["share_of_peak"] = flops / peak
    print(json.dumps(report, indent=2))
    asyncio.run(backend.close())


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
