"""Steps a second of a transcript world over HTTP, beside real ALFWorld's on the same cores.

    python benchmarks/transcript_speed.py WORLD GAMES

The actions follow the logs' habits, on names that the model has shown. A first round chooses them,
and later ones replay them on new servers, so that the policy's own time is left out. Real ALFWorld
gets a process for each core, and the server is timed with one worker and with one for each core.
"""

import argparse
import contextlib
import random
import statistics
import tempfile
import time
from pathlib import Path

from maskworld import Client
from maskworld.server_process import ServerProcess
from maskworld_envs.learned.storage import load_world
from maskworld_server.bench.workload import play_for_real, write_scripts
from maskworld_server.cores import usable_cores
from maskworld_server.learning.transcript.invariants import Invariants

EPISODES, STEPS, REAL_GAMES, ROUNDS = 64, 30, 8, 3


@contextlib.contextmanager
def episodes(folder: Path, name: str, workers: int):
    """Yield a client and an episode for each seed, on a new server with a store on disk."""
    with tempfile.TemporaryDirectory() as store, contextlib.ExitStack() as stack:
        flags = [f"--world={folder}", f"--store={store}/episodes.sqlite", f"--workers={workers}"]
        server = ServerProcess(flags)
        stack.callback(server.stop)
        url, key = server.address
        client = stack.enter_context(Client(url, api_key=key))
        resets = ({"op": "reset", "world": name, "seed": seed} for seed in range(EPISODES))
        yield client, [reply.episode_id for reply in client.batch(resets)]


def vector_step(client: Client, ids: list[str], actions: dict[int, str]) -> list:
    return client.batch(
        {"op": "step", "episode_id": ids[n], "action": a} for n, a in actions.items()
    )


def choose_actions(folder: Path, world) -> list[dict[int, str]]:
    """Return, for each step, the action of each episode that has not ended."""
    traces, rng, script = world.episodes["train"], random.Random(0), []
    policy = Invariants(world.tokenizer, traces)
    plays = dict(enumerate(map(policy.start, traces[:EPISODES])))
    with episodes(folder, world.name, usable_cores()) as (client, ids):
        for _ in range(STEPS):
            script.append(actions := {n: policy.choose(play, rng) for n, play in plays.items()})
            for n, reply in zip(actions, vector_step(client, ids, actions), strict=True):
                policy.step(plays[n], actions[n], reply.observation, accepted=reply.info["valid"])
                if reply.terminated:
                    del plays[n]
    return script


def steps_per_second(folder: Path, name: str, script: list[dict[int, str]], workers: int) -> float:
    with episodes(folder, name, workers) as (client, ids):
        started = time.perf_counter()
        replies = [reply for actions in script for reply in vector_step(client, ids, actions)]
        seconds = time.perf_counter() - started
    return sum(hasattr(reply, "observation") for reply in replies) / seconds


def main(flags: argparse.Namespace) -> None:
    world = load_world(flags.world)
    script = choose_actions(flags.world, world)
    _, real = play_for_real(write_scripts(flags.games, REAL_GAMES, STEPS), lambda _: None)
    print(f"Real ALFWorld: {real:.1f} steps/s")
    rates = {1: [], usable_cores(): []}
    for _ in range(ROUNDS):  # They take turns, so a slow minute hits both alike.
        for workers, found in rates.items():
            found.append(steps_per_second(flags.world, world.name, script, workers))
    for workers, found in rates.items():
        rate, each = statistics.median(found), ", ".join(f"{rate:.0f}" for rate in found)
        print(f"--workers {workers}: {rate:.0f} steps/s ({each}), {rate / real:.1f} times that")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("games", type=Path, help="a folder of ALFWorld games")
    main(parser.parse_args())
