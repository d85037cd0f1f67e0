"""Estimates how many tasks share a solution, which a policy could then play without reading any."""

import itertools
from collections import Counter
from collections.abc import Iterable

from maskworld.wire import Task
from maskworld_envs.tools.state import ToolGoal, as_json, as_text
from maskworld_envs.tools.wanted import WantedChange

_MAX_DRAWS = 120
_PATIENCE = 30
"""The pilot ends early after this many draws in a row that bring no new solution."""
_MAX_UNSEEN_COUNT = 3
_WEIGHT_OF_A_REFUSAL = 0.2
"""A refusal may be commoner, since few records are forbidden and both sides must be learned."""


class Frequencies:
    """Counts the solutions in a pilot sample of tasks."""

    def __init__(self, draws: Iterable[Task]) -> None:
        self._counts = Counter[str]()
        self.examples: list[Task] = []
        """This holds one task for each solution."""
        latest_new = 0
        for number, task in enumerate(itertools.islice(draws, _MAX_DRAWS)):
            if (outcome := outcome_of(task)) not in self._counts:
                latest_new = number
                self.examples.append(task)
            self._counts[outcome] += 1
            if number - latest_new >= _PATIENCE:
                break
        # If most solutions were seen twice or more, one that the pilot missed is not rare either.
        # This is the Good-Turing count of an unseen item, with Chao's estimate of their number.
        seen = Counter(self._counts.values())
        self._unseen = min(2 * seen[2] / seen[1], _MAX_UNSEEN_COUNT) if seen[1] else 1.0

    def share_of(self, task: Task) -> float:
        """Return the estimated share of the tasks that this one's solution wins."""
        share = max(self._counts[outcome_of(task)], self._unseen) / max(self._counts.total(), 1)
        return share * _WEIGHT_OF_A_REFUSAL if task.goal.get("decline") else share


def outcome_of(task: Task) -> str:
    """Return the answer and the changes that win the task, without the values that it leaves open.

    Two tasks that differ only in those are usually won by the same calls.
    """
    goal = ToolGoal.model_validate(task.goal)
    if goal.decline:
        return as_json({"declined after a lookup of": goal.lookup and goal.lookup.subjects})
    return as_json([as_text(goal.answer), *sorted(map(_fixed_part, goal.changes))]).casefold()


def _fixed_part(change: WantedChange) -> str:
    values = {
        name: expected.one_of or expected.model_dump(exclude_defaults=True)
        for name, expected in sorted(change.fields.items())
        if expected and len(expected.one_of) <= 1 and not (expected.wording or expected.any_date)
    }
    return as_json([change.change, change.collection, change.key, values])
