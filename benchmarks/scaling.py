"""The cost of a step with ten times the episodes, ten times their length, and on a busy machine.

python benchmarks/scaling.py
"""

import json
import subprocess
import sys
from dataclasses import replace

from maskworld_server.bench.throughput import in_batches, time_server
from maskworld_server.bench.workload import Script, write_scripts
from maskworld_server.cores import usable_cores


def cut(scripts: list[Script], steps: int) -> list[Script]:
    return [
        replace(s, actions=s.actions[:steps], observations=s.observations[:steps]) for s in scripts
    ]


def measure(scripts: list[Script], rounds: int) -> dict[str, float]:
    timing = time_server(scripts, "checked", in_batches, workers=usable_cores(), rounds=rounds)
    return {"ms_per_step": 1000 / timing.steps_per_second, "server_mb": timing.server_mb}


def main() -> None:
    long = write_scripts(None, 64, 300)
    short = cut(long, 30)
    report = {
        "64 episodes, 30 steps": measure(short, 5),
        "640 episodes, 30 steps": measure(short * 10, 1),
        "64 episodes, 300 steps": measure(long, 2),
    }
    hogs = [
        subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(usable_cores())
    ]
    try:
        report["64 episodes, 30 steps, a busy process on each core"] = measure(short, 3)
    finally:
        for hog in hogs:
            hog.kill()
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
