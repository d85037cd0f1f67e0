"""Steps a second of a transcript world over HTTP, beside real ALFWorld's on the same cores.

    python benchmarks/transcript_speed.py WORLD GAMES

The actions follow the logs' habits, on names that the model has shown. A first round chooses them,
and later ones replay them on new servers, so that the policy's own time is left out. Real ALFWorld
gets a process for each core, so the last round shares the episodes among as many servers.
"""

import argparse
import contextlib
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from maskworld import Client
from maskworld.server_process import ServerProcess
from maskworld_envs.learned.storage import load_world
from maskworld_server.bench.workload import play_for_real, usable_cores, write_scripts
from maskworld_server.learning.transcript.invariants import Invariants

EPISODES, STEPS, REAL_GAMES = 64, 30, 8


@contextlib.contextmanager
def episodes(folder: Path, name: str):
    """A client and an episode for each seed, on a new server with a store on disk."""
    with tempfile.TemporaryDirectory() as store, contextlib.ExitStack() as stack:
        server = ServerProcess(["--world", str(folder), "--store", f"{store}/episodes.sqlite"])
        stack.callback(server.stop)
        url, key = server.address
        clients = [stack.enter_context(Client(url, api_key=key)) for _ in range(EPISODES)]
        yield clients, [c.reset(world=name, seed=n).episode_id for n, c in enumerate(clients)]


def vector_step(client: Client, ids: list[str], actions: dict[int, str]) -> list:
    return client.batch(
        {"op": "step", "episode_id": ids[n], "action": a} for n, a in actions.items()
    )


def choose_actions(folder: Path, world) -> list[dict[int, str]]:
    """For each step, the action of each episode that has not ended."""
    traces, rng, script = world.episodes["train"], random.Random(0), []
    policy = Invariants(world.tokenizer, traces)
    plays = dict(enumerate(map(policy.start, traces[:EPISODES])))
    with episodes(folder, world.name) as (clients, ids):
        for _ in range(STEPS):
            script.append(actions := {n: policy.choose(play, rng) for n, play in plays.items()})
            for n, reply in zip(actions, vector_step(clients[0], ids, actions), strict=True):
                policy.step(plays[n], actions[n], reply.observation, accepted=reply.info["valid"])
                if reply.terminated:
                    del plays[n]
    return script


def as_vectors(servers, script) -> None:
    def play(server: int) -> None:
        clients, ids = servers[server]
        for actions in script:
            share = {n: action for n, action in actions.items() if n % len(servers) == server}
            vector_step(clients[0], ids, share)

    with ThreadPoolExecutor(len(servers)) as pool:
        list(pool.map(play, range(len(servers))))


def as_separate_clients(servers, script) -> None:
    [(clients, ids)] = servers

    def play(n: int) -> None:
        for actions in script:
            if n in actions:
                clients[n].step(ids[n], actions[n])

    with ThreadPoolExecutor(EPISODES) as pool:
        list(pool.map(play, range(EPISODES)))


def main(flags: argparse.Namespace) -> None:
    world = load_world(flags.world)
    script = choose_actions(flags.world, world)
    _, real = play_for_real(write_scripts(flags.games, REAL_GAMES, STEPS), lambda _: None)
    print(f"Real ALFWorld: {real:.1f} steps/s")
    for name, play, count in (
        ("One vector", as_vectors, 1),
        ("Separate clients", as_separate_clients, 1),
        ("A server and a vector for each core", as_vectors, usable_cores()),
    ):
        with contextlib.ExitStack() as stack:
            servers = [stack.enter_context(episodes(flags.world, world.name)) for _ in range(count)]
            started = time.perf_counter()
            play(servers, script)
            rate = sum(map(len, script)) / (time.perf_counter() - started)
        print(f"{name}: {rate:.0f} steps/s, {rate / real:.1f} times that")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("games", type=Path, help="a folder of ALFWorld games")
    main(parser.parse_args())
