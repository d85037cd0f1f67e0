"""Builds the games and actions that a benchmark plays, and records the real simulator's answers."""

import itertools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from maskworld.wire import Task
from maskworld_envs import Conditions
from maskworld_envs.household import Household
from maskworld_envs.household.importer import find_games, import_game
from maskworld_envs.household.walks import random_walk
from maskworld_envs.simulators.alfworld import RealGame, require_alfworld
from maskworld_server.cores import usable_cores


@dataclass(frozen=True)
class Script:
    """A script is one episode to replay: a task, its actions and the expected observations."""

    task: Task
    path: Path | None
    actions: list[str]
    observations: list[str]
    """These come from our rules, until `play_for_real` replaces them with the simulator's."""


def write_scripts(games: Path | None, episodes: int, steps: int) -> list[Script]:
    """Make random walks through games spread evenly over a folder, or through generated rooms."""
    world = Household()
    files = find_games(games) if games else []
    scripts = []
    for number in range(episodes):
        if files:
            path, source = files[number * len(files) // episodes]
            script = Script(import_game(path, source), path, [], [])
        else:
            script = Script(world.generate(number, split="test"), None, [], [])
        house = world.start(script.task)
        for action in random_walk(house, steps, seed=number):
            turn = world.prepare(house, action, Conditions(strict=True))
            house = turn.after
            script.actions.append(action)
            script.observations.append(turn.rules_text)
        scripts.append(script)
    return scripts


def play_for_real(
    scripts: list[Script], report: Callable[[int], None]
) -> tuple[list[Script], float]:
    """Return the scripts with real ALFWorld's answers, and its steps per second.

    It runs one process on each core. Only steps are timed, and not the loading of a game.
    """
    require_alfworld()
    workers = min(usable_cores(), len(scripts))
    played, seconds = [], 0.0
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        for done, (script, taken) in zip(itertools.count(1), pool.map(_play, scripts)):
            played.append(script)
            seconds += taken
            report(done)
    return played, workers * sum(len(script.actions) for script in scripts) / seconds


def _play(script: Script) -> tuple[Script, float]:
    task = script.task
    game = RealGame.from_file(script.path, task) if script.path else RealGame.from_task(task)
    started = time.perf_counter()
    observations = [game.step(action).observation for action in script.actions]
    return replace(script, observations=observations), time.perf_counter() - started
