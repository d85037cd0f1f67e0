"""Trains a policy only inside a learned world, and tests it in the real environment.

    python examples/transfer/learned GAMES --out runs/learned

Run it from the repository's root. Each stage keeps its result in OUT, and a stopped one resumes.
"""

import argparse
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

sys.path += [str(Path(__file__).resolve().parents[up]) for up in (1, 3)]

import torch

from experiment import RUNS, Experiment, Settings
from in_alfworld import ALFWorld
from in_scienceworld import ScienceWorld
from in_textcraft import TextCraft
from maskworld import MaskworldError
from report import report

TESTBEDS = {
    "textcraft": lambda flags: TextCraft(),
    "alfworld": lambda flags: ALFWorld(flags.games, use_engine=not flags.no_engine),
    "scienceworld": lambda flags: ScienceWorld(),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python examples/transfer/learned", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("games", type=Path, nargs="?", help="a folder of ALFWorld games, only ever used for tests")
    add("--out", type=Path, required=True)
    add("--testbeds", nargs="+", choices=TESTBEDS, default=["textcraft", "alfworld"], help=" ")
    add("--runs", nargs="*", choices=["warm", *RUNS], default=RUNS, help=" ")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], help=" ")
    add("--no-engine", action="store_true", help="play the games under the household's rules")
    for field in fields(Settings):
        add(f"--{field.name.replace('_', '-')}", type=field.type, default=field.default, help=" ")
    flags = parser.parse_args()
    if "alfworld" in flags.testbeds and not flags.games:
        parser.error("the testbed `alfworld` needs a folder of games")
    settings = Settings(**{field.name: getattr(flags, field.name) for field in fields(Settings)})
    torch.set_num_threads(1)  # The server needs a core too.
    try:
        for testbed in [TESTBEDS[name](flags) for name in flags.testbeds]:
            experiment = Experiment(testbed, flags.out / testbed.name, settings)
            wins = sum(trace.steps[-1].reward > 0 for trace in experiment.logs)
            print(f"The weak agent wins {wins} of {len(experiment.logs)} in {testbed.name}.")
            for seed in flags.seeds:
                for name in flags.runs:
                    experiment.run(name, seed)
            report(experiment.folder)
    except (MaskworldError, subprocess.CalledProcessError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
