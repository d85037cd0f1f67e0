"""Keeps every solution rare, so that a policy which always plays the same one wins next to nothing.

This is rejection sampling, by the frequencies in a pilot sample. In a small world all solutions are
common, and drawing again would not help, so a second rejection gives way to a joined task.
"""

import math
import random
from collections.abc import Iterable, Iterator
from itertools import islice

from maskworld.wire import Task
from maskworld_envs.learned.spec.tasks.frequencies import Frequencies, outcome_of
from maskworld_envs.learned.spec.tasks.joining import joined
from maskworld_envs.learned.spec.tasks.obeying import Obedience
from maskworld_envs.learned.spec.tasks.solutions import Dynamics

_MAX_SHARE_OF_A_SOLUTION = 0.002
"""This bounds one draw. A seed may take several, so a solution gets up to about 1% of the seeds."""
_MAX_DRAWS = 5
_MAX_JOINS_TRIED = 20


class Variety:
    """Thins out the common solutions among the tasks of one split."""

    def __init__(
        self, world: Dynamics, obedience: Obedience, pilot: Iterable[Task], logged: Iterable[Task]
    ) -> None:
        """Joined tasks are made of the pilot's tasks and the `logged` ones."""
        self._world, self._obedience, self._frequencies = world, obedience, Frequencies(pilot)
        by_outcome = {outcome_of(task): task for task in (*self._frequencies.examples, *logged)}
        parts = (task for task in by_outcome.values() if not task.goal.get("decline"))
        # A rule that the logs do not verify may forbid requests together that it allows alone.
        self._parts = list(filter(obedience.surely_allows, parts))

    def thinned(self, draws: Iterable[Task], joined_id: str, rng: random.Random) -> Iterator[Task]:
        """Yield tasks whose solutions are rare, and then the rejected draws as a last resort."""
        rejected: list[Task] = []
        for task in islice(draws, _MAX_DRAWS):
            if rng.random() * self._frequencies.share_of(task) <= _MAX_SHARE_OF_A_SOLUTION:
                yield task
                continue
            if rejected and (longer := self._joined(joined_id, rng)):
                yield longer
            rejected.append(task)
        yield from sorted(rejected, key=self._frequencies.share_of)

    def _joined(self, task_id: str, rng: random.Random) -> Task | None:
        """Join two tasks, or three where there are too few pairs to be rare."""
        share_of_pairs = math.comb(len(self._parts), 2) * _MAX_SHARE_OF_A_SOLUTION
        for _ in range(_MAX_JOINS_TRIED) if len(self._parts) > 2 else ():
            parts = rng.sample(self._parts, 2 if rng.random() < share_of_pairs else 3)
            task = joined(self._world, task_id, parts)
            if task and self._obedience.surely_allows(task):
                return task
        return None
