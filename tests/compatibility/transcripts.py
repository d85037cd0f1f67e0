"""Plays seeded episodes of each world under `rules`, and writes them to `transcripts/` as text.

    python tests/compatibility/transcripts.py

Run it only when a change is meant to alter what a seed gives, and say so in the changelog.
"""

import hashlib
import json
import random
from pathlib import Path

from maskworld import Client
from maskworld.server_process import ServerProcess
from maskworld_envs.registry import find_world

HERE = Path(__file__).resolve().parent
SPEC = HERE.parent / "stored" / "1" / "library.yaml"
WORLDS = {"household": "household", "apps": "apps", "apps-v1": "apps-v1", "library": str(SPEC)}
SEEDS = range(12)
STEERINGS = {
    "plain": None,
    "steered": {"style": "varied", "noise": 0.3, "faults": [{"kind": "timeout", "rate": 0.1}]},
}
NONSENSE = ["", "sing a song", '{"name": "no_such_tool", "arguments": {}}']
MAX_SHOWN = 160


def shown(value):
    """Return one line. A long value is cut, and a digest stands for the rest."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) <= MAX_SHOWN:
        return text
    return f"{text[:MAX_SHOWN]}… {hashlib.sha256(text.encode()).hexdigest()[:8]}"


def episode(client, seed, task, others, steering):
    """Play the task's solution, with nonsense and other tasks' actions in between."""
    rng = random.Random(seed)
    opening = client.reset(world=task.world, seed=seed, grounding="rules", steering=steering)
    yield f"task {shown([task.instruction, task.goal, task.state, task.solution])}"
    yield shown(opening.observation)
    for right in task.solution:
        for action in [*rng.sample(others + NONSENSE, rng.randrange(3)), right]:
            reply = client.step(opening.episode_id, action)
            yield f"> {shown(action)}"
            yield shown(reply.observation)
            if reply.info["reason"] or reply.reward or reply.terminated:
                yield f"  reward {reply.reward}, reason {shown(reply.info['reason'])}"
            if reply.terminated or reply.truncated:
                yield f"  ended with progress {reply.info['progress']:.2f}"
                return


def transcript(client, world):
    tasks = list(map(find_world(WORLDS[world]).generate, SEEDS))
    others = [action for task in tasks for action in task.solution]
    lines = []
    for seed, task in zip(SEEDS, tasks, strict=True):
        label = "steered" if seed % 2 else "plain"
        lines += [f"# seed {seed}, {label}", *episode(client, seed, task, others, STEERINGS[label])]
    return "\n".join(lines) + "\n"


def start_server():
    server = ServerProcess([f"--world={SPEC}"])
    return server, Client(server.address.url, api_key=server.address.api_key)


if __name__ == "__main__":
    server, client = start_server()
    for world in WORLDS:
        (HERE / "transcripts" / f"{world}.txt").write_text(transcript(client, world), "utf-8")
    server.stop()
