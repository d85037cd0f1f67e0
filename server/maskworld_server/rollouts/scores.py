"""Success rate, pass@k and pass^k, each a mean over tasks with a 95% interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from maskworld_server.rollouts.log import Attempt

_Z_95 = 1.959964


def pass_at_k(attempts: int, wins: int, k: int) -> float:
    """The unbiased estimate that at least one of `k` attempts wins."""
    return 1 - math.comb(attempts - wins, k) / math.comb(attempts, k)


def pass_hat_k(attempts: int, wins: int, k: int) -> float:
    """The unbiased estimate that all of `k` attempts win."""
    return math.comb(wins, k) / math.comb(attempts, k)


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    weight = _Z_95**2 / count
    centre = (rate + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(rate, centre - margin)), min(1.0, max(rate, centre + margin))


def summarize(attempts: Sequence[Attempt]) -> dict[str, Any]:
    """The scores of at least one attempt, overall and by task type."""
    by_type = defaultdict(list)
    for attempt in attempts:
        by_type[attempt.task_type].append(attempt)
    return _scores(attempts) | {
        "stop_reasons": dict(Counter(attempt.stop_reason for attempt in attempts).most_common()),
        "by_task_type": {name: _scores(by_type[name]) for name in sorted(by_type)},
    }


def _scores(attempts: Sequence[Attempt]) -> dict[str, Any]:
    """Attempts at one task are correlated, so an interval counts tasks. That errs on the wide side.

    Each k is averaged over the tasks that have k finished attempts.
    """
    counts = Counter(attempt.episode for attempt in attempts)
    wins = Counter(attempt.episode for attempt in attempts if attempt.success)

    def by_k(name: str, estimator: Callable[[int, int, int], float]) -> dict[str, Any]:
        means, intervals = {}, {}
        for k in range(1, max(counts.values()) + 1):
            each = [estimator(n, wins[episode], k) for episode, n in counts.items() if n >= k]
            means[str(k)] = fmean(each)
            intervals[str(k)] = list(wilson_interval(fmean(each), len(each)))
        return {name: means, f"{name}_interval": intervals}

    passes = by_k("pass_at_k", pass_at_k) | by_k("pass_hat_k", pass_hat_k)
    return {
        "tasks": len(counts),
        "finished": len(attempts),
        "success_rate": passes["pass_hat_k"]["1"],
        "success_rate_interval": passes["pass_hat_k_interval"]["1"],
        **passes,
        "mean_progress": fmean(attempt.progress for attempt in attempts),
        "mean_steps": fmean(attempt.steps for attempt in attempts),
    }
