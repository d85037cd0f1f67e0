"""Computes an advantage for each turn. One per episode says too little about where to search."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, pstdev

from maskworld.wire import INJECTED_FAULT

WASTE_PENALTY = 0.5
"""A wasted turn loses this many standard deviations of advantage. More makes the policy worse."""

Turns = list[dict]


def turn_advantages(tasks: list[str], episodes: list[Turns], discount: float) -> list[list[float]]:
    """Return each turn's discounted return, minus its group's mean, divided by the batch's std.

    As in GiGPO, a group is the turns that start from one state. Here that is the task and the
    reward so far, which counts the subgoals reached.
    """
    groups = defaultdict(list)
    for episode, (task, turns) in enumerate(zip(tasks, episodes, strict=True)):
        earned = 0.0
        for number, value in enumerate(discounted_returns(turns, discount)):
            groups[task, round(earned, 3)].append((episode, number, value))
            earned += turns[number]["reward"]

    centred = {}
    for members in groups.values():
        baseline = fmean(value for *_, value in members)
        centred |= {(episode, number): value - baseline for episode, number, value in members}
    scale = pstdev(centred.values() or [0.0]) + 1e-6
    return [
        [
            centred[episode, number] / scale - WASTE_PENALTY * is_wasted
            for number, is_wasted in enumerate(wasted(turns))
        ]
        for episode, turns in enumerate(episodes)
    ]


def discounted_returns(turns: Turns, discount: float) -> list[float]:
    returns, later = [], 0.0
    for turn in reversed(turns):
        later = turn["reward"] + discount * later
        returns.append(later)
    return returns[::-1]


def wasted(turns: Turns) -> Iterator[bool]:
    """Yield for each turn whether it was refused, or led to an observation already seen."""
    seen = set()
    for turn in turns:
        info = turn["info"]
        view = (turn["observation"], *info.get("admissible_commands", ()))
        is_fault = (info["reason"] or "").startswith(INJECTED_FAULT)
        yield not is_fault and (not info["valid"] or view in seen)
        seen.add(view)
