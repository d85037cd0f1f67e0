"""Plays a policy through games: in the real ALFWorld engine, or under a server's rules."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

import torch

from maskworld import Client, Task
from maskworld.adapters.trl import ChatPolicy
from maskworld_envs.simulators.alfworld import RealGame, RealStep
from maskworld_server.rollouts.scores import wilson_interval

MAX_STEPS = 50
BATCH_SIZE = 28


@dataclass
class Play:
    """This is one game in progress: its latest result, and a function that takes the next step."""

    task: Task
    now: RealStep
    step: Callable[[str], RealStep]
    actions: list[str] = field(default_factory=list)


def in_real_engine(task: Task, path: Path) -> Play:
    game = RealGame.from_file(path, task)
    return Play(task, game.opening, game.step)


def under_rules(client: Client, task: Task, seed: int, steering: dict | None = None) -> Play:
    def seen(reply) -> RealStep:
        return RealStep(reply.observation, reply.info["success"], reply.info["admissible_commands"])

    first = client.reset(task=task, seed=seed, grounding="rules", steering=steering)
    return Play(task, seen(first), lambda action: seen(client.step(first.episode_id, action)))


def score(
    policy: ChatPolicy,
    starts: list[Callable[[], Play]],
    show: Callable,
    assist: bool,
    attempts: int,
) -> dict:
    """Play each game `attempts` times. With `assist`, admissible commands guide decoding."""
    torch.manual_seed(0)
    episodes = []
    batches = [starts[at : at + BATCH_SIZE] for at in range(0, len(starts), BATCH_SIZE)]
    for batch in batches * attempts:
        plays = [start() for start in batch]
        live = [
            (p, policy.start(show(p.now.observation, p.now.admissible_commands))) for p in plays
        ]
        while live:
            choices = [play.now.admissible_commands if assist else None for play, _ in live]
            actions = policy.act([conversation for _, conversation in live], choices)
            for (play, conversation), action in zip(live, actions, strict=True):
                play.now = play.step(action)
                play.actions.append(action)
                policy.observe(
                    conversation, show(play.now.observation, play.now.admissible_commands)
                )
            live = [(p, c) for p, c in live if not p.now.won and len(p.actions) < MAX_STEPS]
        episodes += (
            {"task": p.task.id, "type": p.task.goal["type"], "won": p.now.won, "actions": p.actions}
            for p in plays
        )
    by_type = {
        kind: tally([episode for episode in episodes if episode["type"] == kind])
        for kind in sorted({episode["type"] for episode in episodes})
    }
    return tally(episodes) | {"by_type": by_type, "episodes": episodes}


def success_by_game(episodes: list[dict]) -> list[float]:
    wins = defaultdict(list)
    for episode in episodes:
        wins[episode["task"]].append(episode["won"])
    return list(map(fmean, wins.values()))


def tally(episodes: list[dict]) -> dict:
    """Return the success rate and its Wilson 95% interval, which counts each game only once."""
    by_game = success_by_game(episodes)
    rate = fmean(by_game)
    ends = wilson_interval(rate, len(by_game))
    won = sum(episode["won"] for episode in episodes)
    return {"won": won, "attempts": len(episodes), "success": rate, "interval": ends}


def paired_difference(first: dict, second: dict) -> tuple[float, float, float]:
    """Return the difference in success on the same games, with a 95% bootstrap interval."""
    pairs = zip(*(success_by_game(score["episodes"]) for score in (first, second)), strict=True)
    gaps, rng = [a - b for a, b in pairs], random.Random(0)
    draws = sorted(fmean(rng.choices(gaps, k=len(gaps))) for _ in range(2000))
    return fmean(gaps), draws[49], draws[1949]
