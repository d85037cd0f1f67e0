"""Measures whether RL on its own false successes mends a transcript world's model.

    python benchmarks/reinforcement.py WORLD OUT --simulator NAME [--minutes 5]

WORLD must have learned from its logs alone. The search of `learn --simulator` finds plays that it
pays for and that lose in the simulator. Those, with as many logged episodes, are what `blocks`
profiles and what each arm trains on, for the same time on one core. The held-out episodes are
scored. Each stage keeps its result in OUT, and is not done twice.
"""

import argparse
import asyncio
import json
import math
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from maskworld_envs.learned.storage import load_world
from maskworld_server.backends.loading import load_local
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.episodes.model_player import ModelPlayer
from maskworld_server.learning.evaluation.evaluator import Evaluator
from maskworld_server.learning.transcript.counterexamples import searched_plays
from maskworld_server.learning.transcript.dataset import determined_cases
from maskworld_server.learning.transcript.referee import is_win, open_referee
from maskworld_server.learning.transcript.rows import TrainingData
from maskworld_server.learning.transcript.trainer import TrainConfig, train
from maskworld_server.learning.transcript.wins import compare_wins
from transcript_logs import write

SEARCH_STEPS = AUDIT_STEPS = 25_000
SCORED_EPISODES = 300
SUPERVISED_LEARNING_RATE = 0.002
ARMS = ("before", "rl-at-the-profiles-sizes", "rl-at-one-size", "supervised")


def maskworld(*arguments):
    command = [sys.executable, "-m", "maskworld_server", *arguments]
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout


def copy_with_false_successes(flags, copy):
    """Copy the world, with its false successes and as many logged episodes as its training logs."""
    world, backend = load_world(flags.world), load_local(str(flags.world.resolve() / "model"))
    logs, found = world.episodes["train"], []
    with open_referee(flags.simulator, logs) as referee, referee.budget(SEARCH_STEPS, math.inf):
        plays = searched_plays(world, ModelPlayer(world, backend), referee, random.Random(0))
        found.extend(real for played, real in plays if played.won and not is_win(real))
    asyncio.run(backend.close())
    print(f"The search found {len(found)} false successes.", flush=True)
    shutil.copytree(flags.world, copy)
    write(
        [trace for pair in zip(found, logs, strict=False) for trace in pair], copy / "train.jsonl"
    )


def trained(arm, flags):
    """Return the folder of the arm's model, after training it if need be."""
    prompts, out, profile = flags.out / "prompts", flags.out / arm, flags.out / "blocks.json"
    if arm == "before":
        return prompts / "model"
    if (out / "config.json").exists():
        return out
    if arm == "supervised":
        model, traces = (
            TranscriptModel.load(prompts / "model"),
            load_world(prompts).episodes["train"],
        )
        config = TrainConfig(
            minutes=flags.minutes, learning_rate=SUPERVISED_LEARNING_RATE, threads=1
        )
        train(model, TrainingData(model.tokenizer, traces), out, config, lambda *_: None)
        return out
    uses_profile = arm == "rl-at-the-profiles-sizes"
    if uses_profile and not profile.exists():
        settings = ("--sizes", "1,4,12", "--samples", 512, "--json", "--out", profile)
        (flags.out / "blocks-report.json").write_bytes(maskworld("blocks", prompts, *settings))
    sizes = ("--blocks", profile) if uses_profile else ()
    maskworld("learn", prompts, "--stage", "rl", "--minutes", flags.minutes, "--out", out, *sizes)
    return out


def scores(arm, flags):
    """Return each held-out episode's wrong and total steps, and the arm's wins and updates."""
    if (file := flags.out / f"{arm}.json").exists():
        return json.loads(file.read_text())
    world, model = load_world(flags.world), trained(arm, flags)
    backend, traces = load_local(str(model.resolve())), world.episodes["test"][:SCORED_EPISODES]
    cases, tallies = list(determined_cases(world, traces)), defaultdict(lambda: [0, 0])
    for sample in asyncio.run(Evaluator(world, backend).one_step(cases, lambda: None)):
        tally = tallies[sample.case.trace.id]
        tally[:] = tally[0] + (not sample.exact), tally[1] + 1
    with open_referee(flags.simulator, traces) as referee:
        wins = compare_wins(world, ModelPlayer(world, backend), referee, traces, AUDIT_STEPS)
    asyncio.run(backend.close())
    training = json.loads((model / "config.json").read_text())["training"]
    found = {"errors": list(tallies.values()), "wins": wins.as_json(), "training": training}
    file.write_text(json.dumps(found))
    return found


def compared(before, after):
    """Return the new error rate and its relative drop, in percent, with 95% intervals.

    The intervals come from a paired bootstrap over whole episodes.
    """

    def measures(episodes):
        old, new, steps = map(sum, zip(*episodes, strict=True))
        return 100 * new / steps, 100 * (old - new) / max(old, 1)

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
    if not (flags.out / "prompts").exists():
        copy_with_false_successes(flags, flags.out / "prompts")
    with ProcessPoolExecutor(flags.jobs, get_context("spawn")) as pool:
        results = list(pool.map(scores, ARMS, [flags] * len(ARMS)))
    for arm, result in zip(ARMS, results, strict=True):
        print(arm, result["training"], compared(results[0]["errors"], result["errors"]))
        for style, wins in result["wins"].items():
            print(f"  {style}", wins)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--simulator", required=True)
    parser.add_argument("--minutes", type=float, default=5, help="for each arm")
    parser.add_argument("--jobs", type=int, default=1, help="arms at once, each on one core")
    main(parser.parse_args())
