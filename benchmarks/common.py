"""What the benchmark scripts share."""

import socket
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from maskworld_envs import Conditions, Turn
from maskworld_envs.household import Household
from maskworld_server.bench.workload import write_scripts


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def household_turns(games: Path | None, episodes: int, steps: int) -> Iterator[Turn]:
    world = Household()
    for script in write_scripts(games, episodes, steps):
        house = world.start(script.task)
        for action in script.actions:
            turn = world.prepare(house, action, Conditions(strict=True))
            house = turn.after
            yield turn


def race(runners: dict[str, Callable[[int], object]], rounds: int) -> dict[str, float]:
    """Each runner's median seconds. They take turns, so a slow minute hits them all alike."""
    seconds = {name: [] for name in runners}
    for number in range(rounds + 1):
        for name, run in runners.items():
            started = time.perf_counter()
            run(number)
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[1:]) for name, taken in seconds.items()}
