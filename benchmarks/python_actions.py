"""Measures Python actions through a real server: start-up, step time and memory per episode.

python benchmarks/python_actions.py [--episodes 300]

To time the first use on a machine, point XDG_CACHE_HOME at an empty folder.
"""

import argparse
import contextlib
import statistics
import time

import psutil

from maskworld import Client
from maskworld.server_process import ServerProcess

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
            f"  memory {(size - size_before) / count / 1024:+9.1f} kB"
        )

    episode_ids = [reset(seed) for seed in range(episodes)]
    report("a process's first step", "x = 1", [reset(0)])
    for name, code in STEPS.items():
        report(name, code, episode_ids)
    report("a million iterations", LOOP, episode_ids[:3])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=300)
    episodes = parser.parse_args().episodes
    server = ServerProcess()
    try:
        with Client(server.address.url, api_key=server.address.api_key) as client:
            measure(client, psutil.Process(server.process.pid), episodes)
    finally:
        server.stop()


if __name__ == "__main__":
    main()
