"""The server's CPU time for a `rules` step of the household, in batches, on a SQLite file.

python benchmarks/step_cpu.py [--rounds 10] [--unnumbered]
"""

import argparse
import statistics
import tempfile
import uuid
from pathlib import Path

import httpx
import psutil

from maskworld.server_process import ServerProcess
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk

EPISODES, STEPS = 64, 50


def play_round(http, server, walks, *, numbered):
    """Microseconds of CPU a step. Resets and closes are left out."""

    def batch(requests):
        reply = http.post("/v1/batch", json={"requests": requests}).raise_for_status()
        assert b'"error"' not in reply.content, reply.text

    ids = [uuid.uuid4().hex for _ in walks]
    reset = {"op": "reset", "grounding": "rules"}
    batch([reset | {"episode_id": id_, "seed": seed} for seed, id_ in enumerate(ids)])
    before, steps = sum(server.cpu_times()[:2]), 0
    for number in range(STEPS):
        mark = {"step": number + 1} if numbered else {"request_id": f"r{number}"}
        requests = [
            {"op": "step", "episode_id": id_, "action": walk[number]} | mark
            for id_, walk in zip(ids, walks, strict=True)
            if number < len(walk)
        ]
        batch(requests)
        steps += len(requests)
    seconds = sum(server.cpu_times()[:2]) - before
    batch([{"op": "close", "episode_id": id_} for id_ in ids])
    return 1e6 * seconds / steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--unnumbered", action="store_true", help="send request ids instead")
    arguments = parser.parse_args()
    world = Household()
    houses = [world.start(world.generate(seed)) for seed in range(EPISODES)]
    walks = [random_walk(house, STEPS, seed) for seed, house in enumerate(houses)]
    with tempfile.TemporaryDirectory() as folder:
        process = ServerProcess(["--store", str(Path(folder, "episodes.sqlite")), "--workers=1"])
        url, key = process.address
        server, headers = psutil.Process(process.process.pid), {"Authorization": f"Bearer {key}"}
        try:
            with httpx.Client(base_url=url, headers=headers, timeout=600) as http:
                _, *costs = (
                    play_round(http, server, walks, numbered=not arguments.unnumbered)
                    for _ in range(arguments.rounds + 1)
                )
        finally:
            process.stop()
    print(f"{statistics.mean(costs):.0f} us a step ({min(costs):.0f} to {max(costs):.0f})")


if __name__ == "__main__":
    main()
