"""What the benchmark scripts share."""

import contextlib
import os
import signal
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx

from maskworld_envs import Conditions, Turn
from maskworld_envs.household import Household
from maskworld_server.bench.workload import write_scripts

START_SECONDS = 900


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def inference_server(command: list, **options) -> Iterator[tuple[str, subprocess.Popen]]:
    """Run a server on a free loopback port, and yield its URL and process once it is healthy."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        httpx.Client(base_url=url, trust_env=False) as client,
        subprocess.Popen(command, process_group=0, **options) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_healthy(client):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"this server did not start: {command}")
                time.sleep(0.2)
            yield url, process
        finally:
            with contextlib.suppress(ProcessLookupError):  # The caller may have killed it.
                os.killpg(process.pid, signal.SIGKILL)  # The group includes vLLM's workers.


def _is_healthy(client: httpx.Client) -> bool:
    try:
        return client.get("/health").is_success
    except httpx.TransportError:
        return False


def household_turns(games: Path | None, episodes: int, steps: int) -> Iterator[Turn]:
    world = Household()
    for script in write_scripts(games, episodes, steps):
        house = world.start(script.task)
        for action in script.actions:
            turn = world.prepare(house, action, Conditions(strict=True))
            house = turn.after
            yield turn


def race(runners: dict[str, Callable[[int], object]], rounds: int) -> dict[str, float]:
    """Return each runner's median seconds, after one round of warm-up.

    The runners alternate, so that a change in the machine's load affects all alike.
    """
    seconds = {name: [] for name in runners}
    for number in range(rounds + 1):
        for name, run in runners.items():
            started = time.perf_counter()
            run(number)
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken[1:]) for name, taken in seconds.items()}
