"""Success rate, pass@k and pass^k, each a mean over tasks with a 95% interval.

Outages do not strike at random, since a losing chat is the longer one. So while attempts are
unfinished, a score has no single value. Its bounds count them all as lost, and all as won.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from maskworld_server.rollouts.log import Attempt

_Z_95 = 1.959964

_Estimator = Callable[[int, int, int], float]


def pass_at_k(attempts: int, wins: int, k: int) -> float:
    """Return the unbiased estimate that at least one of `k` attempts wins."""
    return 1 - math.comb(attempts - wins, k) / math.comb(attempts, k)


def pass_hat_k(attempts: int, wins: int, k: int) -> float:
    """Return the unbiased estimate that all of `k` attempts win."""
    return math.comb(wins, k) / math.comb(attempts, k)


def wilson_interval(rate: float, count: int) -> tuple[float, float]:
    weight = _Z_95**2 / count
    centre = (rate + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(rate, centre - margin)), min(1.0, max(rate, centre + margin))


def summarize(attempts: Sequence[Attempt], tasks: int, attempts_per_task: int) -> dict[str, Any]:
    """Score the finished attempts of a run of `tasks` tasks, overall and by task type."""
    by_type = defaultdict(list)
    for attempt in attempts:
        by_type[attempt.task_type].append(attempt)
    # A task with no finished attempt has no known type, so it widens the bounds of every type.
    unplayed = tasks - len({attempt.episode for attempt in attempts})
    return _scores(attempts, unplayed, attempts_per_task) | {
        "tasks": tasks,
        "stop_reasons": dict(Counter(attempt.stop_reason for attempt in attempts).most_common()),
        "by_task_type": {
            name: _scores(by_type[name], unplayed, attempts_per_task) for name in sorted(by_type)
        },
    }


def _scores(attempts: Sequence[Attempt], unplayed: int, per_task: int) -> dict[str, Any]:
    finished = Counter(attempt.episode for attempt in attempts)
    wins = Counter(attempt.episode for attempt in attempts if attempt.success)
    fewest_wins = [wins[task] for task in finished] + [0] * unplayed
    most_wins = [wins[task] + per_task - n for task, n in finished.items()] + [per_task] * unplayed
    is_complete = fewest_wins == most_wins

    def by_k(name: str, estimator: _Estimator) -> dict[str, Any]:
        values, bounds, intervals = {}, {}, {}
        for k in range(1, per_task + 1):
            low = fmean(estimator(per_task, count, k) for count in fewest_wins)
            high = fmean(estimator(per_task, count, k) for count in most_wins)
            values[str(k)] = low if is_complete else None
            bounds[str(k)] = [low, high]
            # Attempts at one task are correlated, so the interval counts tasks, and errs wide.
            tasks = len(fewest_wins)
            intervals[str(k)] = [wilson_interval(low, tasks)[0], wilson_interval(high, tasks)[1]]
        return {name: values, f"{name}_bounds": bounds, f"{name}_interval": intervals}

    passes = by_k("pass_at_k", pass_at_k) | by_k("pass_hat_k", pass_hat_k)
    return {
        "tasks": len(finished),
        "finished": len(attempts),
        "success_rate": passes["pass_hat_k"]["1"],
        "success_rate_bounds": passes["pass_hat_k_bounds"]["1"],
        "success_rate_interval": passes["pass_hat_k_interval"]["1"],
        **passes,
        "mean_progress": fmean(attempt.progress for attempt in attempts) if attempts else None,
        "mean_steps": fmean(attempt.steps for attempt in attempts) if attempts else None,
        "cut_off_replies": sum(attempt.cut_off_replies for attempt in attempts),
        "unparsed_replies": sum(attempt.unparsed_replies for attempt in attempts),
    }
