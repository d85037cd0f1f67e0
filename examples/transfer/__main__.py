"""Trains an agent on generated tasks alone, then plays the real ALFWorld games.

    python examples/transfer GAMES --out runs/transfer

Each run keeps its model and scores in a folder of OUT. A stopped one resumes.
"""

import argparse
import json
import os
from functools import partial
from pathlib import Path

os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1", TRL_EXPERIMENTAL_SILENCE="1"
)

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import grpo
import imitation
import scoring
import small_policy
import teacher
from maskworld import Client, MaskworldError, Steering
from maskworld.adapters.trl import ChatPolicy
from maskworld.files import replacing
from maskworld_envs.household.importer import find_games, import_game
from maskworld_envs.simulators.alfworld import require_alfworld
from progress import Progress
from summary import summarise

ATTEMPTS = 8
"""Each game is played this often under the rules, so that luck does not hide a small difference."""
REWORDED = {"style": "varied", "noise": 0.3}
FAULTY = {"faults": [{"kind": "timeout", "rate": 0.1}, {"kind": "slip", "rate": 0.1}]}
WORLDS = {
    "checked": {"world": "household"},
    "rules": {"world": "household", "grounding": "rules"},
    "free": {"world": "household", "grounding": "free"},
    "steered": {"world": "household", "steering": REWORDED | FAULTY},
    "learned": {"world": "alfworld-logs"},
}

# These runs start from scratch. Each gives its steps of world-model training and then of
# imitation, in multiples of --warm-steps.
STARTS = {"warm": (0, 1), "world-first": (0.5, 1), "warm-longer": (0, 1.5)}


class Experiment:
    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings, self.small = settings, settings.model is None
        # The admissible commands complete the small policy's actions. A hub model reads their list.
        self.prompting = {"instructions": "", "max_action_tokens": 8} if self.small else {}
        self.games = [(import_game(*found), found[0]) for found in find_games(settings.games)]
        self.client = Client()

    def run(self, name: str) -> dict:
        """Train and test the named run, skipping whatever its folder already holds."""
        folder = self.settings.out / name
        if not (folder / "result.json").exists():
            self.train(name)
        result = json.loads((folder / "result.json").read_text())
        for test, starts in self.tests(name).items():
            if test not in result["tests"]:
                policy = ChatPolicy(*self.load(name), **self.prompting)
                attempts = ATTEMPTS if test == "games" else 1
                score = scoring.score(policy, starts, self.show, self.small, attempts)
                result["tests"][test] = score
                print(f"{name}, {test}: {score['won']} of {score['attempts']} won", flush=True)
                self.save(name, result)
        return result

    def train(self, name: str) -> None:
        settings, small = self.settings, self.small
        seconds = self.run("checked")["seconds"] if name == "supervised" else None
        torch.manual_seed(settings.seed)
        model, tokenizer = self.load(None if name in STARTS else "warm")
        demonstrations = [] if name in WORLDS else self.demonstrations(model, tokenizer)
        progress = Progress(settings.out / name, model)
        if name in WORLDS:
            rate = settings.learning_rate or (3e-4 if small else 2e-6)
            grpo.train(
                model,
                tokenizer,
                progress,
                grpo.Settings(
                    settings.updates, settings.tasks, rate, settings.discount, settings.kl
                ),
                list_commands=not small,
                complete_commands=small,
                **self.prompting | WORLDS[name],
            )
        else:
            self.supervise(model, progress, demonstrations, STARTS.get(name), seconds)
        self.save(name, progress.as_json() | {"tests": {}}, model, tokenizer)
        progress.delete()

    def demonstrations(self, model, tokenizer) -> list:
        """Return the teacher's episodes as conversations. One in three is reworded."""
        policy = ChatPolicy(model, tokenizer, **self.prompting)
        styles = (Steering(), Steering(), Steering(**REWORDED))
        seeds = range(self.settings.demonstrations)
        shown = (teacher.demonstrate(seed, styles[seed % 3]) for seed in seeds)
        return [imitation.as_conversation(policy, steps, self.show) for steps in shown]

    def supervise(
        self,
        model,
        progress: Progress,
        demonstrations: list,
        plan: tuple | None,
        seconds: float | None,
    ) -> None:
        """Train by imitation, following a `plan` from `STARTS`, or else for CPU `seconds`."""
        teach = partial(
            imitation.imitate,
            model,
            progress,
            batch_size=32 if self.small else 4,
            rate=4e-3 if self.small else 1e-5,
            use_muon=self.small,
        )
        if plan is None:
            teach(demonstrations, share_done=lambda: progress.seconds / seconds)
            return
        first, second = (multiple * self.settings.warm_steps for multiple in plan)
        if first:
            world_model_data = list(map(imitation.with_observation_targets, demonstrations))
            teach(world_model_data, share_done=lambda: progress.steps / first)
        teach(demonstrations, share_done=lambda: (progress.steps - first) / second)

    def tests(self, name: str) -> dict:
        """Return each test of the run, as a list of functions that each start one game."""

        def ruled(tasks: list, steering: dict | None = None) -> list:
            start = partial(scoring.under_rules, self.client, steering=steering)
            return [partial(start, task, seed) for seed, task in enumerate(tasks)]

        tasks = [task for task, _ in self.games]
        generated = [teacher.WORLD.generate(n, split="test") for n in range(len(tasks))]
        tests = {
            "generated": ruled(generated),
            "games": ruled(tasks),
            "reworded": ruled(tasks, REWORDED),
            "faulty": ruled(tasks, FAULTY),
            "real": [partial(scoring.in_real_engine, *game) for game in self.games],
        }
        return {
            test: tests[test] for test in self.settings.tests if test != "real" or name == "checked"
        }

    def show(self, observation: str, commands: list[str]) -> str:
        """Return an observation as the policy sees it."""
        listing = f"\n\nAdmissible commands: {', '.join(commands)}"
        return observation if self.small else observation + listing

    def load(self, name: str | None) -> tuple:
        """Return the model and tokenizer of a finished run, or the initial ones for None."""
        if source := (self.settings.out / name if name else self.settings.model):
            model = AutoModelForCausalLM.from_pretrained(
                source, dtype="float32", use_safetensors=True
            )
            tokenizer = AutoTokenizer.from_pretrained(source)
        else:
            styles = (Steering(), Steering(**REWORDED | FAULTY))
            samples = (teacher.demonstrate(seed, styles[seed % 2]) for seed in range(600))
            texts = [f"{seen}\n{' '.join(commands)}" for s in samples for seen, commands, _ in s]
            model, tokenizer = small_policy.untrained(texts, self.settings.width)
        return model.to("cuda" if torch.cuda.is_available() else "cpu").eval(), tokenizer

    def save(self, name: str, result: dict, *trained) -> None:
        for part in trained:
            part.save_pretrained(self.settings.out / name)
        with replacing(self.settings.out / name / "result.json") as file:
            json.dump(result, file)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python examples/transfer", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add, tests = parser.add_argument, ["generated", "games", "reworded", "faulty", "real"]
    add("games", type=Path, help="a folder of ALFWorld games, only ever used for tests")
    add("--out", type=Path, required=True)
    add("--model", help="a chat model's id or folder, instead of the small policy")
    add(
        "--runs",
        nargs="*",
        choices=["supervised", *WORLDS, *STARTS],
        default=["checked", "supervised"],
    )
    add("--tests", nargs="*", choices=tests, default=tests, help="`real` is for `checked` alone")
    add("--width", type=int, default=96, help="hidden size of the small policy")
    add("--demonstrations", type=int, default=60_000, help="episodes for the warm start")
    add("--warm-steps", type=int, default=3500, help="optimiser steps of the warm start")
    add("--updates", type=int, default=60, help="GRPO updates")
    add("--tasks", type=int, default=8, help="tasks in each update, with 8 rollouts each")
    add("--learning-rate", type=float, help="learning rate of GRPO")
    add("--discount", type=float, default=0.7, help="of the rewards that follow an action")
    add("--kl", type=float, default=0.2, help="weight of the KL divergence from the warm start")
    add("--seed", type=int, default=0, help="seed of torch's generator")
    settings = parser.parse_args()
    try:
        if "real" in settings.tests:
            require_alfworld()
        experiment = Experiment(settings)
        if experiment.small:
            torch.set_num_threads(1)  # The server needs a core too.
        for name in ("warm", *settings.runs):
            experiment.run(name)
    except MaskworldError as error:
        parser.exit(1, f"error: {error}\n")
    summarise(settings.out)


if __name__ == "__main__":
    main()
