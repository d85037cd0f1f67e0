"""Chooses block sizes from the rewards and times measured at each. Nothing here runs a model."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeVar

BySize = Mapping[int, float]
Option = TypeVar("Option")
Distance = Literal["rank", "tokens"]

FIDELITY_TOLERANCE = 0.002
"""Mean rewards this close count as equal."""


def most_improvable(teacher: BySize, student: BySize) -> int | None:
    """Return the size at which the teacher's reward leads the student's by most.

    Return None if the sample is uninformative: the student solves it at every size, the teacher
    solves it at none, or the student always leads. Ties go to the first size.
    """
    lead = {size: teacher[size] - student[size] for size in student}
    best = max(lead, key=lead.__getitem__)
    too_easy, unsolved = min(student.values()) == 1, max(teacher.values()) < 1
    return None if too_easy or unsolved or lead[best] < 0 else best


def fastest_at_equal_fidelity(
    reward: Mapping[Option, float], cost: Mapping[Option, float]
) -> Option:
    """Return the cheapest option among those whose reward ties with the best."""
    enough = max(reward.values()) - FIDELITY_TOLERANCE
    return min((size for size in reward if reward[size] >= enough), key=cost.__getitem__)


def shares(choices: Iterable[int], sizes: Sequence[int]) -> list[float] | None:
    """Return the fraction of `choices` at each size, or None if there are no choices."""
    counts = Counter(choices)
    return [counts[size] / counts.total() for size in sizes] if counts else None


def conflict(
    first: Sequence[float], second: Sequence[float], sizes: Sequence[int], distance: Distance
) -> float:
    """Return the Block Size Conflict Score: the Wasserstein distance of two worlds' `shares`."""
    gaps = [1 if distance == "rank" else b - a for a, b in itertools.pairwise(sizes)]
    surplus = itertools.accumulate(a - b for a, b in zip(first, second, strict=True))
    return sum(abs(moved) * gap for moved, gap in zip(surplus, gaps, strict=False))
