"""Gives each seed a task that has passed the audit."""

import functools
import random
import threading
from collections.abc import Iterator, Sequence

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.audit import TaskAudit
from maskworld_envs.audit.report import MIN_SOUND_TASKS
from maskworld_envs.tools.auditing import MAX_MUTANTS_AT_RESET, audit_task
from maskworld_envs.tools.functions.goals import DraftError, Playable, task_from
from maskworld_envs.tools.functions.toolbox import Draft, Outline
from maskworld_envs.tools.runtime.calls import ToolCall

_FIRST_TEST_SEED = 2**31
"""A function that makes tasks gets seeds from here on for the test split."""
_TEST_EVERY = 5
_MAX_DRAWS = 20
_CACHED_TASKS = 4096
_LOCKS = 64


class Tasks:
    """A world's tasks, by number. That is an index into their list, or their function's seed."""

    def __init__(self, world: Playable, outline: Outline) -> None:
        self._world, self._splits = world, outline.splits
        self._logged: list[Task] = []
        if outline.logged:
            self._logged = [task for tasks in outline.logged.values() for task in tasks]
            self._splits = [split for split, tasks in outline.logged.items() for _ in tasks]
        self.sample = range(_MAX_DRAWS if self._splits is None else len(self._splits))
        """These are the numbers of all listed tasks, or of the first few that a function makes."""
        self.enough: int | None = MIN_SOUND_TASKS
        """`audits` stops at this many sound tasks, so that a server starts quickly."""
        self._audited = functools.lru_cache(_CACHED_TASKS)(self._audit)
        # The members of a rollout group all ask for one task, which only the first should make.
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def for_seed(self, seed: int, split: Split) -> Task:
        """Return the seed's task, or another of its split if that one fails the audit."""
        reasons = []
        for number in self._candidates(seed, split):
            with self._locks[number % _LOCKS]:
                task, audit = self._audited(number)
            if task and (audit.is_sound or not self._world.drops_unsound_tasks):
                return task
            reasons.append(f" In `{audit.task_id}`: {audit.findings[0]}")
        name, reason = self._world.spec.name, "".join(reasons[:1])
        raise InvalidRequestError(f"`{name}` has no sound task in the split `{split}`.{reason}")

    def audits(self) -> list[TaskAudit]:
        audits, sound = [], 0
        for number in self.sample:
            audits.append(audit := self._audited(number)[1])
            if (sound := sound + audit.is_sound) == self.enough:
                break
        return audits

    def audit_of(self, task: Task) -> TaskAudit:
        """Audit a task that a client has brought. It may be one of ours."""
        if task in self._logged:
            return self._audited(self._logged.index(task))[1]
        return self._mutated(task, self._world.draft(task.state.get("seed", 0)))

    def _candidates(self, seed: int, split: Split) -> Iterator[int]:
        rng = random.Random(f"{split}/{seed}")
        if self._splits is None:
            offset = _FIRST_TEST_SEED if split == "test" else 0
            yield offset + seed % _FIRST_TEST_SEED
            yield from (offset + rng.randrange(_FIRST_TEST_SEED) for _ in range(_MAX_DRAWS))
        elif numbers := _numbers_in(self._splits, split):
            yield numbers[seed % len(numbers)]
            yield from rng.sample(numbers, len(numbers))

    def _audit(self, number: int) -> tuple[Task | None, TaskAudit]:
        """Return the task, unless it cannot be made, and its audit."""
        world = self._world.for_auditing()
        if self._logged:  # `learn` has mutated it. Its solution shows if the code has changed.
            return self._logged[number], audit_task(world, self._logged[number], max_mutants=0)
        draft = world.draft(number)
        try:
            task = task_from(world, draft)
        except DraftError as error:
            return None, TaskAudit(draft.id, problem=str(error))
        if task.solution and not task.goal:
            return None, TaskAudit(
                draft.id, problem="Its solution does nothing, and has no answer."
            )
        return task, self._mutated(task, draft)

    def _mutated(self, task: Task, draft: Draft) -> TaskAudit:
        world = self._world.for_auditing()
        # With no solution there is nothing to mutate, but doing nothing must still lose.
        idle = [] if task.solution else [[str(ToolCall(world.completion.name, {}))]]
        return audit_task(
            world,
            task,
            losers=idle,
            free=draft.free,
            lookups=draft.lookups,
            max_mutants=MAX_MUTANTS_AT_RESET,
        )


def _numbers_in(splits: Sequence[Split | None], split: Split) -> list[int]:
    """Return a split's tasks. If none names its split, every fifth is kept for testing."""
    if any(splits):
        return [number for number, own in enumerate(splits) if (own or "train") == split]
    numbers = range(len(splits))
    if len(splits) < _TEST_EVERY:
        return list(numbers)
    return [n for n in numbers if ((n + 1) % _TEST_EVERY == 0) == (split == "test")]
