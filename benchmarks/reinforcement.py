"""Measures whether one round of RL reduces the errors of a transcript world's model.

    python benchmarks/reinforcement.py WORLD OUT [--logs MORE_LOGS] [--minutes 5]

It scores the determined steps of the world's held-out episodes. Each stage keeps its result in OUT,
and is not done twice.
"""

import argparse
import asyncio
import random
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from maskworld_envs.learned.storage import load_world
from maskworld_envs.traces.reading import read_logs
from maskworld_server.backends.loading import load_local
from maskworld_server.learning.evaluation.evaluator import Evaluator
from maskworld_server.learning.transcript.dataset import determined_cases


def make(target, *arguments):
    """Run a maskworld command, unless its output already exists."""
    if not (target.is_file() or (target / "config.json").exists()):
        command = [sys.executable, "-m", "maskworld_server", *arguments, "--out", target]
        subprocess.run(list(map(str, command)), check=True)


def errors(world, model, cases):
    """Return each episode's number of wrong predictions, and its number of steps."""

    async def predict():
        subject = Evaluator(world, load_local(str(model.resolve())))
        try:
            return await subject.one_step(cases, lambda: None)
        finally:
            await subject.backend.close()

    tallies = defaultdict(lambda: [0, 0])
    for sample in asyncio.run(predict()):
        tally = tallies[sample.case.trace.id]
        tally[:] = tally[0] + (not sample.exact), tally[1] + 1
    return list(tallies.values())


def compared(before, after):
    """Return the new error rate and its relative drop, in percent, with 95% intervals.

    The intervals come from a paired bootstrap over whole episodes.
    """

    def measures(episodes):
        old, new, steps = map(sum, zip(*episodes, strict=True))
        return 100 * new / steps, 100 * (1 - new / old)

    episodes = [(old, new, steps) for (old, steps), (new, _) in zip(before, after, strict=True)]
    rng = random.Random(0)
    draws = zip(
        *(measures(rng.choices(episodes, k=len(episodes))) for _ in range(2000)), strict=True
    )
    return {
        name: [round(number, 2) for number in (value, sorted(drawn)[49], sorted(drawn)[1949])]
        for name, value, drawn in zip(("errors", "fewer"), measures(episodes), draws, strict=True)
    }


def main(flags):
    flags.out.mkdir(parents=True, exist_ok=True)
    profile = flags.out / "blocks.json"
    make(profile, "blocks", flags.world, "--sizes", "1,4,8,12")
    arms = {"each-size": ["--blocks", profile], "one-size": []}
    for name, sizes in arms.items():
        stage = ["--stage", "rl", "--minutes", flags.minutes, *sizes]
        make(flags.out / name, "learn", flags.world, *stage)

    world = load_world(flags.world)
    tests = {"held out": world.episodes["test"]}
    if flags.logs:
        tests[flags.logs.name] = read_logs([flags.logs]).traces
    for test, traces in tests.items():
        cases = list(determined_cases(world, traces))
        before = errors(world, flags.world / "model", cases)
        print(f"{test}: {len(cases)} steps of {len(before)} episodes")
        print("  before", compared(before, before)["errors"])
        for name in arms:
            print(f"  {name}", compared(before, errors(world, flags.out / name, cases)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--logs", type=Path, help="to score as well")
    parser.add_argument("--minutes", type=float, default=5, help="for each arm, on one core")
    main(parser.parse_args())
