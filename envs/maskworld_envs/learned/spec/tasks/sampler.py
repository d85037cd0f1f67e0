"""Gives each seed a task that has passed the audit. The first seeds are the logged tasks."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.audit import TaskAudit, Trial
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.learned.spec.tasks.conversations import user_messages
from maskworld_envs.learned.spec.tasks.declared import DeclaredTasks
from maskworld_envs.learned.spec.tasks.lifted import LiftedTasks
from maskworld_envs.learned.spec.tasks.logged import Group, LoggedTask, LoggedTasks
from maskworld_envs.learned.spec.tasks.obeying import Obedience
from maskworld_envs.learned.spec.tasks.solutions import Dynamics, first_state
from maskworld_envs.learned.spec.tasks.variety import Variety
from maskworld_envs.tools.composing.composer import TaskComposer
from maskworld_envs.traces.trace import Trace

_MAX_SHARE_LOGGED = 0.2
_MAX_SHARE_OF_A_LOGGED_TASK = 0.003
_MAX_LOGGED_TASKS_TO_JOIN = 30
_MAX_CANDIDATES = 3
_SHARE_LIFTED = 0.4
"""This is the share among the generated tasks."""
_SHARE_FROM_THE_SPEC = 0.25
_MAX_TASKS_TO_REPORT = 300
"""Any further logged task is audited when a seed first comes to it."""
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
        rewards: Rewards | None = None,
    ) -> None:
        """No task is composed without a `composer`. No read shows what `guessed` writes do.

        `today` is an ISO date that replaces the one that the logs show. `rewards` holds the goals
        that the user has declared.
        """
        self._world, self._composer = world, composer
        self.logged = LoggedTasks(world, traces, guessed, today)
        if composer and (groups := self.logged.all_groups):
            requests = ("\n".join(user_messages(group.episodes[0])) for group in self._reported)
            start = first_state(world, world.database_for(groups[0].episodes[0].trace))
            composer.name_records_as_in(requests, start.records)
        self.obedience = Obedience(world, self.logged)
        self.lifted = LiftedTasks(world, self.logged, self.obedience)
        self.declared = DeclaredTasks(world, traces, rewards or Rewards())
        self._variety = cache(self._variety_of)

    def sample(self, seed: int, split: Split, difficulty: float) -> Task:
        groups, name = self.logged.groups[split], self._world.name
        if not groups:
            raise InvalidRequestError(f"`{name}` has no {split} tasks")
        if seed < len(groups) and (logged := self.logged.get(groups[seed])):
            return logged.task
        rng = random.Random(f"tasks/{name}/{split}/{seed}")
        draws = self._draws(seed, split, difficulty, rng)
        varied = self._variety(split).thinned(draws, f"joined-{split}-{seed}", rng)
        if task := next(filter(self._is_sound, varied), None) or self._any_logged(split, rng):
            return task
        raise InvalidRequestError(
            f"`{name}` has no {split} task with a sound reward; `maskworld world check` says why"
        )

    def warm_up(self) -> None:
        """Lift the templates, mine the rules and draw the pilot, which a reset would wait for."""
        for split, groups in self.logged.groups.items():
            if groups:
                self._variety(split)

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
        """Audit the logged and the declared tasks, served or not, and some generated ones."""
        audits = [self.logged.audit_of(group) for group in self._reported]
        audits += itertools.islice(self.declared.audits(), _MAX_TASKS_TO_REPORT)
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
            "in_no_generated_task": doubts | logged.tools.left_out,
        }

    def solved(self, split: Split) -> list[LoggedTask]:
        """Return the logged tasks that are served."""
        return list(filter(None, map(self.logged.get, self.logged.groups[split])))

    def _variety_of(self, split: Split) -> Variety:
        """The pilot draws the easiest tasks, since they are the shortest and recur the most."""
        pilot = self._draws(0, split, 0.0, random.Random(f"pilot/{split}"))
        groups = self.logged.groups[split][:_MAX_LOGGED_TASKS_TO_JOIN]
        logged = [found.task for found in map(self.logged.get, groups) if found]
        return Variety(self._world, self.obedience, pilot, logged)

    def _draws(
        self, seed: int, split: Split, difficulty: float, rng: random.Random
    ) -> Iterator[Task]:
        """Yield tasks without end, unless there are none. Only the logged ones are audited."""
        groups = self.logged.groups[split]
        share = min(_MAX_SHARE_LOGGED, _MAX_SHARE_OF_A_LOGGED_TASK * len(groups))
        while True:
            if rng.random() < share and (logged := self.logged.get(rng.choice(groups))):
                yield logged.task
            elif task := self._generated(seed, split, difficulty, rng) or self._any_logged(
                split, rng
            ):
                yield task
            else:
                return

    def _any_logged(self, split: Split, rng: random.Random) -> Task | None:
        groups = self.logged.groups[split]
        served = filter(None, map(self.logged.get, rng.sample(groups, len(groups))))
        return next((logged.task for logged in served), None)

    def _generated(
        self, seed: int, split: Split, difficulty: float, rng: random.Random
    ) -> Task | None:
        makers: list[Callable[[], Task | None]] = [
            lambda: self.lifted.sample(seed, split, rng),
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
        chat, drawn = rng.choice(self.logged.groups[split]).episodes[0], rng.getrandbits(64)
        without = {*self.logged.tools.left_out, *self.obedience.policy_of(chat.trace.rules).doubts}
        database = self.logged.database_for(chat)
        drafts = self._composer.candidates(drawn, split, difficulty, database, without)
        for draft in itertools.islice(drafts, _MAX_CANDIDATES):
            if task := self.obedience.obeying(draft, chat):
                return task.model_copy(update={"id": task.id.replace(f"-{drawn}-", f"-{seed}-")})
        return None

    def _is_sound(self, task: Task) -> bool:
        """A logged task is drawn only if it is sound, so only the others are audited here."""
        return bool(self.logged.group_of(task.id)) or self.logged.audit_generated(task).is_sound

    @property
    def _reported(self) -> list[Group]:
        return self.logged.all_groups[:_MAX_TASKS_TO_REPORT]
