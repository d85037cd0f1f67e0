"""Gives each seed a task that has passed the audit. The first seeds are the logged tasks."""

import random
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.audit import TaskAudit, Trial
from maskworld_envs.learned.spec.tasks.conversations import user_messages
from maskworld_envs.learned.spec.tasks.guessed import LoggedArguments
from maskworld_envs.learned.spec.tasks.lifted import LiftedTasks
from maskworld_envs.learned.spec.tasks.logged import Group, LoggedTask, LoggedTasks
from maskworld_envs.learned.spec.tasks.obeying import Obedience
from maskworld_envs.learned.spec.tasks.solutions import (
    Dynamics,
    first_state,
)
from maskworld_envs.tools.composing.composer import TaskComposer
from maskworld_envs.traces.trace import Trace

_MAX_SHARE_LOGGED = 0.2
_MAX_SHARE_OF_A_SOLUTION = 0.004
"""A policy that always plays one task's solution must win next to nothing."""
_SHARE_LIFTED = 0.4
"""This is the share among the generated tasks."""
_SHARE_FROM_THE_SPEC = 0.25
_MAX_TASKS_TO_REPORT = 300
"""Any further logged task is audited when a seed first comes to it."""
_MAX_COMPOSITIONS = 6
_SEEDS_APART = 1 << 40
_SEEDS_TO_AUDIT = 20
_BREACH = "breaks a rule of the system prompt"


def is_from_the_spec(seed: int, split: Split) -> bool:
    """Return whether the seed goes to the `tasks` that a user may have added to the spec."""
    return random.Random(f"spec/{split}/{seed}").random() < _SHARE_FROM_THE_SPEC


class TaskSampler:
    """Samples logged tasks, tasks lifted from them to other records, and composed tasks."""

    def __init__(
        self,
        world: Dynamics,
        traces: Mapping[Split, Sequence[Trace]],
        composer: TaskComposer | None = None,
        guessed: Set[str] = frozenset(),
        today: str = "",
    ) -> None:
        """No task is composed without a `composer`. No read shows what `guessed` writes do.

        `today` is an ISO date that replaces the one that the logs show.
        """
        self._world, self._composer = world, composer
        self.logged = LoggedTasks(world, traces, today)
        episodes = [episode for group in self.logged.all_groups for episode in group.episodes]
        self._logged_arguments = LoggedArguments(episodes, guessed)
        if composer and episodes:
            requests = ("\n".join(user_messages(group.episodes[0])) for group in self._reported)
            start = first_state(world, world.database_for(episodes[0].trace))
            composer.name_records_as_in(requests, start.records)
        self.obedience = Obedience(world, self.logged)
        self.lifted = LiftedTasks(world, self.logged, self.obedience)

    def sample(self, seed: int, split: Split, difficulty: float) -> Task:
        groups, name = self.logged.groups[split], self._world.name
        if not groups:
            raise InvalidRequestError(f"`{name}` has no {split} tasks")
        if seed < len(groups) and (logged := self.logged.get(groups[seed])):
            return logged.task
        rng = random.Random(f"tasks/{name}/{split}/{seed}")
        share = min(_MAX_SHARE_LOGGED, _MAX_SHARE_OF_A_SOLUTION * len(groups))
        if rng.random() < share and (logged := self.logged.get(rng.choice(groups))):
            return logged.task
        if task := self._generated(seed, split, difficulty, rng):
            return task
        for logged in filter(None, map(self.logged.get, rng.sample(groups, len(groups)))):
            return logged.task
        raise InvalidRequestError(
            f"`{name}` has no {split} task with a sound reward; `maskworld world check` says why"
        )

    def warm_up(self) -> None:
        """Lift the templates and mine the rules, which the first seeds would otherwise wait for."""
        for split, groups in self.logged.groups.items():
            self.lifted.frequencies(split)
            for group in groups[:1]:
                self.obedience.policy_of(group.episodes[0].trace.rules)

    def audit(self, task: Task) -> TaskAudit:
        """Audit a task of this world, such as a stored one, with all that the logs show of it."""
        if group := self.logged.group_of(task.id):
            logged = self.logged.get(group)
            if logged is None or logged.task == task:
                return self.logged.audit_of(group)
            return self.logged.audit(task, group, logged.free)
        if self.obedience.is_broken_by(task):
            actions = tuple(task.solution or ())
            return TaskAudit(task.id, [Trial("loser", actions, _BREACH, False, is_paid=True)])
        return self.logged.audit_generated(task)

    def audits(self) -> list[TaskAudit]:
        """Return the audits of the logged tasks, served or not, and of some generated ones."""
        audits = [self.logged.audit_of(group) for group in self._reported]
        for seed in range(_SEEDS_TO_AUDIT) if self.logged.groups["train"] else ():
            if task := self._generated(seed, "train", 0.5, random.Random(seed)):
                audits.append(self.logged.audit_generated(task))
        return audits

    def summary(self) -> dict[str, Any]:
        """Say which logged tasks are served, and what limits the generated ones."""
        logged, groups = self.logged, self._reported
        audits = map(logged.audit_of, groups)
        prompts = dict.fromkeys(group.episodes[0].trace.rules for group in groups)
        policies = list(map(self.obedience.policy_of, prompts))
        doubts = {tool: why for policy in policies for tool, why in policy.doubts.items()}
        rules = {t: list(map(str, found)) for p in policies for t, found in p.rules.items()}
        return {
            "logged": len(logged.all_groups),
            "audited": len(groups),
            "with_reward": sum(logged.get(group) is not None for group in groups),
            "not_served": {a.task_id: a.findings[0] for a in audits if not a.is_sound},
            "templates": len(self.lifted.templates("train")),
            "forbidden_if": rules,
            "in_no_generated_task": doubts | logged.tools.doubts,
        }

    def solved(self, split: Split) -> list[LoggedTask]:
        """Return the logged tasks that are served."""
        return list(filter(None, map(self.logged.get, self.logged.groups[split])))

    def _generated(
        self, seed: int, split: Split, difficulty: float, rng: random.Random
    ) -> Task | None:
        makers: list[Callable[[], Task | None]] = [
            lambda: self.lifted.sample(seed, split, rng, _MAX_SHARE_OF_A_SOLUTION / _SHARE_LIFTED),
            lambda: self._composed(seed, split, difficulty, rng),
        ]
        if rng.random() >= _SHARE_LIFTED:
            makers.reverse()
        return next(filter(None, (make() for make in makers)), None)

    def _composed(
        self, seed: int, split: Split, difficulty: float, rng: random.Random
    ) -> Task | None:
        if self._composer is None:
            return None
        unusable = {*self.logged.tools.journaled, *self.logged.tools.doubts}
        for drawn in range(seed, seed + _MAX_COMPOSITIONS * _SEEDS_APART, _SEEDS_APART):
            chat = rng.choice(self.logged.groups[split]).episodes[0]
            without = {*unusable, *self.obedience.policy_of(chat.trace.rules).doubts}
            database = self.logged.database_for(chat)
            draft = self._composer.compose(drawn, split, difficulty, database, without)
            if draft is None:
                continue
            draft = draft.model_copy(update={"id": draft.id.replace(f"-{drawn}-", f"-{seed}-")})
            adapted = self._logged_arguments.with_logged_names(draft, rng)
            if unlike := self._logged_arguments.tools_with_unknown_names(adapted):
                unusable |= unlike
                continue
            task = self.obedience.obeying(adapted, chat)
            if task is draft or (task and self.logged.audit_generated(task).is_sound):
                return task  # The composer has audited its own draft.
        return None

    @property
    def _reported(self) -> list[Group]:
        return self.logged.all_groups[:_MAX_TASKS_TO_REPORT]
