"""Prints the results of the finished runs, and plots their learning curves."""

import json
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure

from scoring import paired_difference

WINDOW = 20


def summarise(out: Path) -> None:
    runs = {path.parent.name: json.loads(path.read_text()) for path in out.glob("*/result.json")}
    for name, run in sorted(runs.items()):
        print(f"\n{name}: {run['seconds'] / 60:.1f} CPU minutes of training")
        for test, score in run["tests"].items():
            types = ", ".join(
                f"{k} {t['won']}/{t['attempts']}" for k, t in score["by_type"].items()
            )
            low, high = score["interval"]
            won = f"{score['success']:6.1%} ({low:.0%} to {high:.0%})"
            steps = fmean(len(episode["actions"]) for episode in score["episodes"])
            print(f"  {test:10} {won}  {steps:4.1f} steps  {types}")
    games = {name: run["tests"]["games"] for name, run in runs.items() if "games" in run["tests"]}
    for first in games.keys() & {"checked", "world-first"}:
        for name in sorted(games.keys() - {first}):
            gap, low, high = paired_difference(games[first], games[name])
            print(f"{first} against {name}, on the games: {gap:+.1%} ({low:+.1%} to {high:+.1%})")

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for name, run in sorted(runs.items()):
        if curve := run.get("curve"):
            means = [fmean(curve[max(0, n - WINDOW) : n]) for n in range(1, len(curve) + 1)]
            axes.plot(range(1, len(curve) + 1), means, label=name)
            axes.legend(frameon=False, ncols=4)
    axes.set(xlabel="GRPO update", ylabel="Won in training, within 50 steps", ylim=(0, 1))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(out / "curves.png", dpi=110)
