"""Runs one testbed's stages in order: the logs, the world, and then each policy and its tests."""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import torch
from safetensors.torch import load_model, save_model

import cloning
import ppo
from maskworld import Client
from maskworld.files import replacing
from maskworld.server_process import ServerProcess
from maskworld_envs.traces.trace import Trace
from memory import Vocabulary
from playing import Player, Served
from policy import Policy
from progress import Progress
from testbed import Testbed

RUNS = ("learned", "imitation", "true")
"""Each goes on from the warm start: by RL in the learned world, by imitation, or by RL for real."""
TEMPERATURES = (1.0, 0.7, 0.4)


@dataclass(frozen=True)
class Settings:
    episodes: int = 3000
    """The weak agent plays this many."""
    world_minutes: float = 15
    warm_steps: int = 1500
    updates: int = 40
    """PPO makes this many, in the learned world and in the true one."""
    episodes_per_update: int = 64
    tasks: int = 200
    """Each test has at most this many."""


class Experiment:
    def __init__(self, testbed: Testbed, folder: Path, settings: Settings) -> None:
        self.testbed, self.folder, self.settings = testbed, folder, settings

    @cached_property
    def logs(self) -> list[Trace]:
        path, testbed = self.folder / "logs.jsonl", self.testbed
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                for number, task in enumerate(testbed.scenarios("train", self.settings.episodes)):
                    trace = testbed.record(task, number)
                    print(trace.model_dump_json(exclude_none=True), file=file)
        with path.open(encoding="utf-8") as file:
            return list(map(Trace.model_validate_json, file))

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return cloning.vocabulary_of(self.logs)

    def learn_world(self) -> Path:
        world = self.folder / "world"
        if self.logs and not (world / "world.json").exists():
            command = [
                *(sys.executable, "-m", "maskworld_server", "learn", self.folder / "logs.jsonl"),
                *("--name", "learned", "--out", world, "--method", "transcript"),
                *("--simulator", self.testbed.simulator, "--minutes", self.settings.world_minutes),
            ]
            subprocess.run(list(map(str, command)), check=True)
        return world

    def run(self, name: str, seed: int) -> dict:
        """Train and test a policy, unless its folder already holds a result."""
        folder, seconds = self.folder / f"{name}-{seed}", 0
        if (folder / "result.json").exists():
            return json.loads((folder / "result.json").read_text())
        if name != "warm":
            self.run("warm", seed)
        if name == "imitation":  # It may take the CPU time of the world's learning too.
            seconds = (
                self.run("learned", seed)["seconds"]
                + os.cpu_count() * 60 * self.settings.world_minutes
            )
        torch.manual_seed(seed)
        player = Player(Policy(self.vocabulary), self.vocabulary, self.testbed.max_steps)
        if name != "warm":
            load_model(player.policy, self.folder / f"warm-{seed}" / "policy.safetensors")
        with self._served() if name == "learned" else contextlib.nullcontext() as world:
            result = self._train(name, player, folder, world, seconds)
            if world:
                result |= self._audit(player, world)
        if name != "warm":
            result |= self._test(player)
        with replacing(folder / "result.json") as file:
            json.dump(result, file)
        return result

    def _train(
        self, name: str, player: Player, folder: Path, world: Served | None, seconds: float
    ) -> dict:
        settings, weights = self.settings, folder / "policy.safetensors"
        progress = Progress(folder, player.policy)

        def share_done() -> float:
            if name == "imitation":
                return progress.seconds / seconds
            return progress.steps / (settings.warm_steps if name == "warm" else settings.updates)

        size = settings.episodes_per_update
        if world:
            ppo.train(player, world, range(len(self.logs)), size, progress, share_done)
        elif name == "true":
            tasks = [trace.scenario for trace in self.logs]
            ppo.train(player, self.testbed.true_environment, tasks, size, progress, share_done)
        else:
            cloning.imitate(player.policy, self.vocabulary, self.logs, progress, share_done)
        progress.save()  # A run that stops in its tests then need not train again.
        save_model(player.policy, weights)
        return progress.as_json()

    def _audit(self, player: Player, world: Served) -> dict:
        """Count the policy's wins in the learned world, and those of them that are real."""
        scenarios = {trace.observation: trace.scenario for trace in self.logs}
        episodes = player.play(world, range(min(self.settings.tasks, len(self.logs))))
        wins = [episode for episode in episodes if episode.won and episode.opening in scenarios]
        false = [win for win in wins if not self.testbed.is_real_win(win, scenarios[win.opening])]
        return {"model_wins": len(wins), "false_wins": [[w.opening, w.exchanges] for w in false]}

    def _test(self, player: Player) -> dict:
        """Choose the temperature on the validation tasks, and then play each test task once."""
        testbed, real = self.testbed, self.testbed.true_environment
        validation = testbed.scenarios("validation", self.settings.tasks)
        scores = {t: fmean(e.won for e in player.play(real, validation, t)) for t in TEMPERATURES}
        temperature = max(scores, key=scores.get)
        tasks = testbed.scenarios("test", self.settings.tasks)
        episodes = player.play(testbed.test_environment, tasks, temperature)
        return {
            "temperature": temperature,
            "validation": scores[temperature],
            "goals": [episode.opening.splitlines()[-1] for episode in episodes],
            "won": [episode.won for episode in episodes],
        }

    @contextlib.contextmanager
    def _served(self) -> Iterator[Served]:
        server = ServerProcess(["--world", str(self.learn_world())])
        try:
            with Client(server.address.url, api_key=server.address.api_key) as client:
                yield Served(client, "learned")
        finally:
            server.stop()
