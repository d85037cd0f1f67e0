"""Measures Python actions through a real server: start-up, step time and memory per episode.

python benchmarks/python_actions.py [--episodes 300]

To time the first use on a machine, point XDG_CACHE_HOME at an empty folder.
"""

import argparse
import asyncio
import contextlib
import statistics
import time

import psutil

from maskworld import Client
from maskworld.server_process import ServerProcess
from maskworld_envs import Conditions
from maskworld_envs.registry import find_world

STEPS = {
    "log in (3 calls)": """
email = apis.supervisor.show_profile()["email"]
passwords = {a["account_name"]: a["password"] for a in apis.supervisor.show_account_passwords()}
token = apis.music.login(username=email, password=passwords["music"])["access_token"]
""",
    "read songs (5 calls)": """
songs = [apis.music.show_song(access_token=token, song_id=n) for n in range(1, 6)]
""",
    "compute (no call)": "print(sorted(songs, key=lambda song: song['plays'])[-1])",
}
LOOP = "total = sum(n * n % 7 for n in range(1_000_000))"


def usage(server: psutil.Process) -> tuple[float, int]:
    """Return the CPU seconds and the private bytes of the server and its children."""
    seconds = size = 0
    for process in [server, *server.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
            size += process.memory_full_info().uss
    return seconds, size


def measure(client: Client, server: psutil.Process, episodes: int) -> None:
    def reset(seed: int) -> str:
        settings = {"world": "apps-v1", "grounding": "rules", "action_format": "python"}
        return client.reset(seed=seed, **settings).episode_id

    def report(name: str, code: str, episode_ids: list[str]) -> None:
        (cpu_before, size_before), seconds = usage(server), []
        for episode_id in episode_ids:
            started = time.perf_counter()
            reply = client.step(episode_id, code)
            seconds.append(time.perf_counter() - started)
            assert reply.info["valid"], reply.observation
        (cpu, size), count = usage(server), len(episode_ids)
        print(
            f"{name:24} median {statistics.median(seconds) * 1000:8.1f} ms"
            f"  CPU {(cpu - cpu_before) / count * 1000:8.1f} ms"
            f"  server's memory {(size - size_before) / 2**20:+6.0f} MB"
        )

    episode_ids = [reset(seed) for seed in range(episodes)]
    report("a process's first step", "x = 1", [reset(0)])
    for name, code in STEPS.items():
        report(name, code, episode_ids)
    report("a million iterations", LOOP, episode_ids[:3])


async def measure_shells(episodes: int) -> None:
    """Print the median size of the shell that an idle episode holds after `STEPS`."""
    world, sizes = find_world("apps-v1"), []

    async def play(state, call):
        turn = world.prepare(state, str(call), Conditions(strict=True, call=1))
        return world.resolve(turn, turn.rules_text)

    for seed in range(episodes):
        state = world.with_shell(world.start(world.generate(seed)))
        for code in STEPS.values():
            outcome = await world.prepare(state, code, Conditions()).script.run(play)
            assert outcome.valid, outcome.observation
            state = outcome.state
        sizes.append(len(state.shell))
    print(f"an idle episode's shell  median {statistics.median(sizes) / 1024:8.1f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=300)
    episodes = parser.parse_args().episodes
    server = ServerProcess()
    try:
        with Client(server.address.url, api_key=server.address.api_key, timeout=600) as client:
            measure(client, psutil.Process(server.process.pid), episodes)
    finally:
        server.stop()
    asyncio.run(measure_shells(min(episodes, 20)))


if __name__ == "__main__":
    main()
