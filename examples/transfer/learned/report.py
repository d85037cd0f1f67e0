"""Prints a testbed's results, pooled over its seeds."""

import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from experiment import RUNS

DRAWS = 2000


def report(folder: Path) -> None:
    runs = {
        name: [
            json.loads(path.read_text()) for path in sorted(folder.glob(f"{name}-*/result.json"))
        ]
        for name in RUNS
    }
    print(f"\n{folder.name}")
    for name, results in runs.items():
        if results:
            rates = [fmean(result["won"]) for result in results]
            steps = fmean(sum(steps for steps, _ in result["curve"]) for result in results)
            print(
                f"  {name:10} wins {fmean(rates):.1%} ({', '.join(f'{r:.1%}' for r in rates)}) "
                f"after {steps:,.0f} steps of RL"
            )
    if wins := sum(result["model_wins"] for result in runs["learned"]):
        false = sum(len(result["false_wins"]) for result in runs["learned"])
        print(f"  {wins - false} of {wins} wins in the learned world are real")
    for other in ("imitation", "true"):
        if runs["learned"] and runs[other]:
            gap, low, high = difference(runs["learned"], runs[other])
            print(f"  learned minus {other}: {gap:+.1%} ({low:+.1%} to {high:+.1%})")


def difference(first: list[dict], second: list[dict]) -> tuple[float, float, float]:
    """Return the difference in success with its 95% interval, by a bootstrap of seeds and goals.

    Tasks with one goal are drawn together, since they are far from independent.
    """
    by_goal = defaultdict(list)
    for task, goal in enumerate(first[0]["goals"]):
        by_goal[goal].append(task)
    groups, rng = list(by_goal.values()), random.Random(0)

    def success(results: list[dict], groups: list[list[int]]) -> float:
        return fmean(
            result["won"][task] for result in results for group in groups for task in group
        )

    def draw() -> float:
        drawn = rng.choices(groups, k=len(groups))
        ours, theirs = (success(rng.choices(r, k=len(r)), drawn) for r in (first, second))
        return ours - theirs

    draws = sorted(draw() for _ in range(DRAWS))
    gap = success(first, groups) - success(second, groups)
    return gap, draws[DRAWS // 40], draws[-1 - DRAWS // 40]
