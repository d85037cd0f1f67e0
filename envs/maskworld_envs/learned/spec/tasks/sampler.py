"""Gives each seed a task that has passed the audit. The first seeds are the logged tasks."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.audit import TaskAudit, Trial
from maskworld_envs.learned.spec.calls import ToolEpisode
from maskworld_envs.learned.spec.tasks.conversations import split_turns, user_messages
from maskworld_envs.learned.spec.tasks.goals import Generaliser
from maskworld_envs.learned.spec.tasks.guessed import LoggedArguments
from maskworld_envs.learned.spec.tasks.lifting import Instance, Template, confirmed_templates
from maskworld_envs.learned.spec.tasks.logged import Group, LoggedTask, LoggedTasks
from maskworld_envs.learned.spec.tasks.obeying import Obedience
from maskworld_envs.learned.spec.tasks.solutions import (
    DoubtError,
    Dynamics,
    calls_in,
    first_state,
    play,
    task_of,
    with_solution,
)
from maskworld_envs.learned.spec.tasks.templates import propose
from maskworld_envs.tools.auditing import MAX_MUTANTS_AT_RESET
from maskworld_envs.tools.composing.composer import TaskComposer
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import ToolGoal
from maskworld_envs.traces.trace import Trace

_MAX_SHARE_LOGGED = 0.2
_MAX_SHARE_OF_A_SOLUTION = 0.004
"""A policy that always plays one task's solution must win next to nothing."""
_SHARE_LIFTED = 0.4
"""This is the share among the generated tasks."""
_SHARE_FROM_THE_SPEC = 0.25
_MAX_TASKS_TO_LIFT = 150
_MAX_TASKS_TO_REPORT = 300
"""Any further logged task is audited when a seed first comes to it."""
_MAX_INSTANCES = 30
_PILOT_DRAWS = 400
_MAX_COMPOSITIONS = 6
_SEEDS_APART = 1 << 40
_SEEDS_TO_AUDIT = 20
_BREACH = "breaks a rule of the system prompt"


def is_from_the_spec(seed: int, split: Split) -> bool:
    """Whether the seed goes to the `tasks` that a user has added to the spec, if there are any."""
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
        self._templates: dict[Split, list[Template]] = {}
        self._pilots: dict[Split, dict[str, float]] = {}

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
            self._frequencies(split)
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
        return self._audit_generated(task)

    def audits(self) -> list[TaskAudit]:
        """Return the audits of the logged tasks, served or not, and of some generated ones."""
        audits = [self.logged.audit_of(group) for group in self._reported]
        for seed in range(_SEEDS_TO_AUDIT) if self.logged.groups["train"] else ():
            if task := self._generated(seed, "train", 0.5, random.Random(seed)):
                audits.append(self._audit_generated(task))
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
            "templates": len(self.templates("train")),
            "forbidden_if": rules,
            "in_no_generated_task": doubts | logged.tools.doubts,
        }

    def solved(self, split: Split) -> list[LoggedTask]:
        """Return the logged tasks that are served."""
        return list(filter(None, map(self.logged.get, self.logged.groups[split])))

    def templates(self, split: Split) -> list[Template]:
        """Lift the tasks of one turn. In a longer chat, the work depends on later turns."""
        if split not in self._templates:
            groups = filter(self._is_one_request, self.logged.groups[split])
            tasks = map(self.logged.get, itertools.islice(groups, _MAX_TASKS_TO_LIFT))
            self._templates[split] = self.lift(list(filter(None, tasks)))
        return self._templates[split]

    def lift(self, tasks: Sequence[LoggedTask]) -> list[Template]:
        """Return the templates that some of the tasks confirm, and none contradicts."""
        # A template has no answer, so a task that also asks a question cannot become one.
        plain = (t for t in tasks if not _has_later_turns(t.chat) and "answer" not in t.task.goal)
        return [
            template
            for template in confirmed_templates(filter(None, map(propose, plain)))
            if all(self.predicts(template, logged) is not False for logged in tasks)
        ]

    def predicts(self, template: Template, logged: LoggedTask) -> bool | None:
        """Whether the template's writes win the task. It is None if it would never ask for this."""
        world, task = self._world, logged.task
        if (instance := template.instance_for(task.instruction, logged.solution.before)) is None:
            return None
        calls = [*instance.writes, ToolCall(world.completion.name, {})]
        played = play(world, world.start(task), calls)
        if played.writes != instance.writes or self.obedience.forbids(logged.chat, played):
            return None
        return world.success(played.end)

    def _is_one_request(self, group: Group) -> bool:
        """Return whether the task could confirm or contradict a template, without building it."""
        writers = self.logged.tools.writers
        tries_to_write = any(c.tool in writers for e in group.episodes for c in e.calls)
        return tries_to_write and not all(map(_has_later_turns, group.episodes))

    def _generated(
        self, seed: int, split: Split, difficulty: float, rng: random.Random
    ) -> Task | None:
        makers: list[Callable[[], Task | None]] = [
            lambda: self._lifted(seed, split, rng),
            lambda: self._composed(seed, split, difficulty, rng),
        ]
        if rng.random() >= _SHARE_LIFTED:
            makers.reverse()
        return next(filter(None, (make() for make in makers)), None)

    def _lifted(self, seed: int, split: Split, rng: random.Random) -> Task | None:
        """Rejection sampling keeps each solution rare, even if the templates allow only a few."""
        for instance, chat in self._instances(split, rng, _MAX_INSTANCES):
            share = _SHARE_LIFTED * self._frequencies(split).get(str(instance.writes), 0)
            if rng.random() * share > _MAX_SHARE_OF_A_SOLUTION:
                return None
            draft = self._task_of(f"lifted-{split}-{seed}", instance, chat)
            task = draft and self.obedience.obeying(draft, chat)
            if task and self._audit_generated(task).is_sound:
                return task
        return None

    def _instances(
        self, split: Split, rng: random.Random, draws: int
    ) -> Iterator[tuple[Instance, ToolEpisode]]:
        """Yield new requests, each with the chat whose wording and records it has."""
        pairs = [(t, example) for t in self.templates(split) for example in t.examples]
        for template, example in rng.choices(pairs, k=draws) if pairs else ():
            instance = template.sample(example, rng)
            # A held-out task must not come back as a training task.
            if instance and instance.instruction.lower() not in self._instructions:
                yield instance, example.source.chat

    def _frequencies(self, split: Split) -> dict[str, float]:
        """Estimate how often the templates give each solution. One seen once is taken as rare."""
        if split not in self._pilots:
            instances = self._instances(split, random.Random(0), _PILOT_DRAWS)
            counts = Counter(str(instance.writes) for instance, _ in instances)
            self._pilots[split] = {w: n / counts.total() for w, n in counts.items() if n > 1}
        return self._pilots[split]

    def _task_of(self, task_id: str, instance: Instance, chat: ToolEpisode) -> Task | None:
        """Return None unless each write has an effect, and the lookups show the keys it takes."""
        world, database = self._world, self.logged.database_for(chat)
        calls = [*instance.lookups, *instance.writes]
        if any(call.name in self.logged.tools.doubts for call in calls):
            return None
        solution = play(world, first_state(world, database), calls)
        replies = (step.reply for step in solution.steps[: len(instance.lookups)])
        seen = "\n".join([instance.instruction, *replies])
        if solution.writes != instance.writes or not all(t.key in seen for t in instance.targets):
            return None
        try:
            generaliser = Generaliser([solution], instance.instruction, chat, self.logged.choices)
            goal = ToolGoal(changes=generaliser.wanted_changes())
        except DoubtError:
            return None
        task = task_of(world, task_id, instance.instruction, database, goal)
        return with_solution(world, task, [s.call for s in solution.steps if not s.is_refused])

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
            if (
                draft := self._composer.compose(drawn, split, difficulty, database, without)
            ) is None:
                continue
            calls = calls_in(draft.solution or ())
            if unlike := {call.name for call in calls if not self._logged_arguments.cover(call)}:
                unusable |= unlike
                continue
            draft = draft.model_copy(update={"id": draft.id.replace(f"-{drawn}-", f"-{seed}-")})
            task = self.obedience.obeying(draft, chat)
            if task is draft or (task and self._audit_generated(task).is_sound):
                return task  # The composer has audited its own draft.
        return None

    def _audit_generated(self, task: Task) -> TaskAudit:
        no_chats = Group([], [], [])
        return self.logged.audit(task, no_chats, self.logged.choices.dates, MAX_MUTANTS_AT_RESET)

    @property
    def _reported(self) -> list[Group]:
        return self.logged.all_groups[:_MAX_TASKS_TO_REPORT]

    @cached_property
    def _instructions(self) -> set[str]:
        first_chats = (group.episodes[0] for group in self.logged.all_groups)
        return {split_turns(chat, set())[0].lower() for chat in first_chats}


def _has_later_turns(chat: ToolEpisode) -> bool:
    return bool(split_turns(chat, set())[1])
