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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from maskworld import Client
from maskworld.server_process import ServerProcess
from maskworld_envs.learned.storage import load_world
from maskworld_server.bench.workload import play_for_real, write_scripts
from maskworld_server.cores import usable_cores
from maskworld_server.learning.transcript.invariants import Invariants

EPISODES, STEPS, REAL_GAMES, ROUNDS = 64, 30, 8, 2


@contextlib.contextmanager
def episodes(folder: Path, name: str, workers: int):
    """Yield a client and an episode for each seed, on a new server with a store on disk."""
    with tempfile.TemporaryDirectory() as store, contextlib.ExitStack() as stack:
        flags = [f"--world={folder}", f"--store={store}/episodes.sqlite", f"--workers={workers}"]
        server = ServerProcess(flags)
        stack.callback(server.stop)
        url, key = server.address
        clients = [stack.enter_context(Client(url, api_key=key)) for _ in range(EPISODES)]
        resets = ({"op": "reset", "world": name, "seed": seed} for seed in range(EPISODES))
        yield clients, [reply.episode_id for reply in clients[0].batch(resets)]


def vector_step(client: Client, ids: list[str], actions: dict[int, str]) -> list:
    return client.batch(
        {"op": "step", "episode_id": ids[n], "action": a} for n, a in actions.items()
    )


def choose_actions(folder: Path, world) -> list[dict[int, str]]:
    """Return, for each step, the action of each episode that has not ended."""
    traces, rng, script = world.episodes["train"], random.Random(0), []
    policy = Invariants(world.tokenizer, traces)
    plays = dict(enumerate(map(policy.start, traces[:EPISODES])))
    with episodes(folder, world.name, usable_cores()) as (clients, ids):
        for _ in range(STEPS):
            script.append(actions := {n: policy.choose(play, rng) for n, play in plays.items()})
            for n, reply in zip(actions, vector_step(clients[0], ids, actions), strict=True):
                policy.step(plays[n], actions[n], reply.observation, accepted=reply.info["valid"])
                if reply.terminated:
                    del plays[n]
    return script


def as_a_vector(clients: list[Client], ids: list[str], script: list[dict[int, str]]) -> int:
    replies = [reply for actions in script for reply in vector_step(clients[0], ids, actions)]
    return sum(hasattr(reply, "observation") for reply in replies)


def as_separate_clients(clients: list[Client], ids: list[str], script: list[dict[int, str]]) -> int:
    def play(n: int) -> int:
        taken = 0
        for action in (actions[n] for actions in script if n in actions):
            taken += 1
            if clients[n].step(ids[n], action).terminated:
                break
        return taken

    with ThreadPoolExecutor(EPISODES) as pool:
        return sum(pool.map(play, range(EPISODES)))


def main(flags: argparse.Namespace) -> None:
    world = load_world(flags.world)
    script = choose_actions(flags.world, world)
    _, real = play_for_real(write_scripts(flags.games, REAL_GAMES, STEPS), lambda _: None)
    print(f"Real ALFWorld: {real:.1f} steps/s")
    for play in (as_a_vector, as_separate_clients):
        rates = {1: [], usable_cores(): []}
        for _ in range(ROUNDS):  # They take turns, so a slow minute hits both alike.
            for workers, found in rates.items():
                with episodes(flags.world, world.name, workers) as (clients, ids):
                    started = time.perf_counter()
                    found.append(play(clients, ids, script) / (time.perf_counter() - started))
        for workers, found in rates.items():
            rate = statistics.mean(found)
            print(f"{play.__name__}, --workers {workers}: {rate:.0f} steps/s, {rate / real:.1f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("games", type=Path, help="a folder of ALFWorld games")
    main(parser.parse_args())
