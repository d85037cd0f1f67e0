"""Measures the replies of induced worlds against the real tools', through a real server.

    python benchmarks/spec_dynamics.py DATA [calendar email airline retail kennel ...]

DATA holds workbench/, agentdojo/ and the taubench_*.jsonl files. Add `-enciphered` to a name to
substitute the letters of all its words.
"""

import argparse
import json
import resource
import tempfile
from collections import Counter
from pathlib import Path

from maskworld import Client, Task
from maskworld_envs.learned.spec.calls import same_reply
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.spec.replay import recall
from spec_suites import AGENTDOJO, SERVICES, WORKBENCH, suite_named
from tool_tasks import MAX_STEPS, maskworld, serving


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def play(client: Client, logs: list[Trace], episodes: list[Trace]) -> dict:
    """Replay each episode to its end, and compare the server's replies with the logged ones."""
    right, sources = 0, Counter()
    # A generated task may remove a record, or end the episode. This one has no goal.
    task = Task(id="probe", world="learned", instruction="", state={}, goal={})
    for trace in episodes:
        episode = client.reset(task=task, max_steps=MAX_STEPS).episode_id
        for step in trace.steps:
            reply = client.step(episode, step.action)
            right += same_reply(reply.observation, step.observation)
            sources[reply.info["source"]] += 1
        client.close_episode(episode)
    recalled = sum(is_right for _, is_right in recall(*map(read_episodes, (logs, episodes))))
    calls = sources.total()
    shares = {"equal": right / calls, "plain recall": recalled / calls}
    return {"calls": calls, **{k: round(100 * v, 1) for k, v in shares.items()}, **sources}


def measure(name: str, data: Path, folder: Path) -> dict:
    suite, logs, world = suite_named(name, data), folder / "logs.jsonl", folder / "world"
    logs.write_text("".join(f"{trace.model_dump_json()}\n" for trace in suite.logs))
    started = child_seconds()
    maskworld("learn", logs, "--name", "learned", "--out", world)
    report = json.loads((world / "report.json").read_text())
    figures = {"CPU seconds": round(child_seconds() - started), "fit": report["fit_to_train_on"]}
    with serving(world) as client:
        return figures | {key: play(client, suite.logs, each) for key, each in suite.checks.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*")
    arguments = parser.parse_args()
    for name in arguments.names or [*WORKBENCH, *AGENTDOJO, "airline", "retail", *SERVICES]:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(name, arguments.data, Path(folder))
        print(json.dumps({"world": name, **figures}), flush=True)
