"""Measures how often the shipped models are right, through a real server.

    python benchmarks/fidelity.py [ALFWORLD_FOLDER [--real]]

The folder holds `games/` and recorded episodes in `*.jsonl`. With `--real`, fresh random walks
through every game are also played in the real simulator, which takes some minutes.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from statistics import mean

from maskworld import Client, Task
from maskworld_envs.household.importer import find_games, import_game
from maskworld_envs.registry import find_world
from maskworld_envs.tools.exploring import explore
from maskworld_server.bench.workload import play_for_real, write_scripts

STEERED = {"style": "varied", "noise": 0.3, "faults": [{"kind": "timeout", "rate": 0.05}]}


def replay(client: Client, plays: list[tuple[Task, list[str]]], **settings: object) -> list:
    replies = []
    for seed, (task, actions) in enumerate(plays):
        episode = client.reset(task=task, seed=seed, max_steps=999, **settings).episode_id
        replies += client.batch({"op": "step", "episode_id": episode, "action": a} for a in actions)
    return replies


def against_alfworld(
    client: Client, title: str, episodes: list[tuple[Task, list[str], list[str]]]
) -> None:
    truth = [text for _, _, observations in episodes for text in observations]
    for grounding in ("rules", "free", "checked"):
        replies = replay(client, [episode[:2] for episode in episodes], grounding=grounding)
        pairs = [
            (r, text)
            for r, text in zip(replies, truth, strict=True)
            if "Available commands" not in text
        ]
        slices = {
            "all": pairs,
            "refusals": [pair for pair in pairs if pair[1] == "Nothing happens."],
            "lists of 9+": [pair for pair in pairs if pair[1].count(", a") >= 8],
        }
        scores = (
            f"{name} {sum(r.observation == t for r, t in part)}/{len(part)}"
            for name, part in slices.items()
        )
        sources = Counter(reply.info["source"] for reply, _ in pairs)
        print(f"{title}, {grounding}: {', '.join(scores)}; {dict(sources)}")


def against_the_check(
    client: Client, title: str, plays: list[tuple[Task, list[str]]], **settings: object
) -> None:
    """Print how often the model's first attempt passes the world's own check."""
    infos = [reply.info for reply in replay(client, plays, **settings) if hasattr(reply, "info")]
    asked = [info for info in infos if info["source"] != "rules"]
    right = sum(info["source"] == "model" and info["consistent"] for info in asked)
    refused = sum(not info["valid"] for info in asked)
    pinned = [f"{mean(info['anchored'] for info in part):.0%}" for part in (asked, infos)]
    print(
        f"{title}: asked on {len(asked)} of {len(infos)} steps ({refused} refused), "
        f"right at once on {right}; pinned {pinned[0]} of those and {pinned[1]} of all"
    )


def recordings(folder: Path) -> list[tuple[Task, list[str], list[str]]]:
    games = {source: import_game(path, source) for path, source in find_games(folder / "games")}
    episodes = []
    for line in (line for file in folder.glob("*.jsonl") for line in file.read_text().splitlines()):
        episode = json.loads(line)
        steps = episode["steps"]
        steps = steps[: next((n for n, step in enumerate(steps, 1) if step["won"]), None)]
        episodes.append(
            (
                games[episode["game"]],
                *([s[key] for s in steps] for key in ("action", "observation")),
            )
        )
    return episodes


def explorations(name: str) -> list[tuple[Task, list[str]]]:
    world = find_world(name)
    tasks = [world.generate(seed, split="test") for seed in range(100)]
    return [(t, [action for _, action in explore(world, t, 40, n)]) for n, t in enumerate(tasks)]


def main(folder: Path | None, real: bool) -> None:
    client = Client()
    if folder:
        against_alfworld(client, "recordings", recordings(folder))
    if folder and real:
        scripts, _ = play_for_real(write_scripts(folder / "games", 140, 30), lambda _: None)
        against_alfworld(
            client, "fresh walks", [(s.task, s.actions, s.observations) for s in scripts]
        )

    walks = [(script.task, script.actions) for script in write_scripts(None, 100, 30)]
    for steering in ({"style": "terse"}, {"style": "verbose"}, STEERED):
        against_the_check(client, f"household, {steering}", walks, steering=steering)

    plays = explorations("apps-v1")
    for grounding in ("checked", "free"):
        for steering in (None, STEERED):
            title = f"apps, {grounding}, {steering}"
            against_the_check(client, title, plays, grounding=grounding, steering=steering)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None, "--real" in sys.argv)
