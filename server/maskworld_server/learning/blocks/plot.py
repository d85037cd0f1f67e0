"""Plots each world's best block sizes, beside a heat map of the conflict between worlds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def plot(
    shares: Mapping[str, Sequence[float]],
    conflicts: Mapping[str, Mapping[str, float]],
    sizes: Sequence[int],
    path: Path,
) -> None:
    figure, names = Figure(figsize=(10, 3.6), layout="constrained"), list(shares)
    bars, grid = figure.subplots(1, 2, width_ratios=(3, 2))
    width = 0.8 / len(names)
    for number, name in enumerate(names):
        places = np.arange(len(sizes)) + (number - (len(names) - 1) / 2) * width
        bars.bar(places, shares[name], width, label=name)
    bars.set_xticks(range(len(sizes)), map(str, sizes))
    bars.set(xlabel="Block size", ylabel="Share of samples", title="Where the teacher leads most")
    bars.spines[["top", "right"]].set_visible(False)
    bars.legend(frameon=False)

    scores = np.array([[conflicts[row][column] for column in names] for row in names])
    grid.imshow(scores, cmap="Oranges", vmin=0, vmax=max(1.6 * scores.max(), 1))
    for (row, column), score in np.ndenumerate(scores):
        grid.text(column, row, f"{score:.2f}", ha="center", va="center")
    grid.set_xticks(range(len(names)), names)
    grid.set_yticks(range(len(names)), names)
    grid.set_title("Block Size Conflict Score")
    figure.savefig(path, dpi=110)
