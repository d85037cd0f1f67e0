"""Samples tasks from the templates that the logged tasks confirm."""

import itertools
import random
from collections.abc import Iterator, Sequence
from functools import cached_property

from maskworld.wire import Split, Task
from maskworld_envs.learned.spec.calls import ToolEpisode
from maskworld_envs.learned.spec.tasks.conversations import split_turns
from maskworld_envs.learned.spec.tasks.goals import Generaliser
from maskworld_envs.learned.spec.tasks.lifting import Instance, Template, confirmed_templates
from maskworld_envs.learned.spec.tasks.logged import Group, LoggedTask, LoggedTasks
from maskworld_envs.learned.spec.tasks.obeying import Obedience
from maskworld_envs.learned.spec.tasks.solutions import (
    DoubtError,
    Dynamics,
    first_state,
    play,
    with_solution,
)
from maskworld_envs.learned.spec.tasks.templates import propose
from maskworld_envs.tools.composing.solving import task_of
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import ToolGoal

_MAX_TASKS_TO_LIFT = 150
_MAX_INSTANCES = 30


class LiftedTasks:
    """Requests in the wording of logged ones, about other records."""

    def __init__(self, world: Dynamics, logged: LoggedTasks, obedience: Obedience) -> None:
        self._world, self._logged, self._obedience = world, logged, obedience
        self._templates: dict[Split, list[Template]] = {}

    def sample(self, seed: int, split: Split, rng: random.Random) -> Task | None:
        """Return a task that obeys its system prompt, or None. It is not yet audited."""
        for instance, chat in self._instances(split, rng):
            draft = self._task_of(f"lifted-{split}-{seed}", instance, chat)
            if task := draft and self._obedience.obeying(draft, chat):
                return task
        return None

    def templates(self, split: Split) -> list[Template]:
        """Lift the tasks of one turn. In a longer chat, the work depends on later turns."""
        if split not in self._templates:
            groups = filter(self._is_one_request, self._logged.groups[split])
            tasks = map(self._logged.get, itertools.islice(groups, _MAX_TASKS_TO_LIFT))
            self._templates[split] = self._lift(list(filter(None, tasks)))
        return self._templates[split]

    def _lift(self, tasks: Sequence[LoggedTask]) -> list[Template]:
        """Return the templates that some of the tasks confirm, and none contradicts."""
        # A template has no answer, so a task that also asks a question cannot become one.
        plain = (t for t in tasks if not _has_later_turns(t.chat) and "answer" not in t.task.goal)
        return [
            template
            for template in confirmed_templates(filter(None, map(propose, plain)))
            if all(self._predicts(template, logged) is not False for logged in tasks)
        ]

    def _predicts(self, template: Template, logged: LoggedTask) -> bool | None:
        """Return whether the template's writes win the task, or None if it would not ask this."""
        world, task = self._world, logged.task
        if (instance := template.instance_for(task.instruction, logged.solution.before)) is None:
            return None
        calls = [*instance.writes, ToolCall(world.completion.name, {})]
        played = play(world, world.start(task), calls)
        if played.writes != instance.writes or self._obedience.forbids(logged.chat, played):
            return None
        return world.success(played.end)

    def _is_one_request(self, group: Group) -> bool:
        """Return whether the task could confirm or contradict a template, without building it."""
        writers = self._logged.tools.writers
        tries_to_write = any(c.tool in writers for e in group.episodes for c in e.calls)
        return tries_to_write and not all(map(_has_later_turns, group.episodes))

    def _instances(
        self, split: Split, rng: random.Random
    ) -> Iterator[tuple[Instance, ToolEpisode]]:
        """Yield new requests, each with the chat whose wording and records it has."""
        pairs = [(t, example) for t in self.templates(split) for example in t.examples]
        for template, example in rng.choices(pairs, k=_MAX_INSTANCES) if pairs else ():
            instance = template.sample(example, rng)
            # A held-out task must not come back as a training task.
            if instance and instance.instruction.lower() not in self._instructions:
                yield instance, example.source.chat

    def _task_of(self, task_id: str, instance: Instance, chat: ToolEpisode) -> Task | None:
        """Return None unless each write has an effect, and the lookups show the keys it takes."""
        world, database = self._world, self._logged.database_for(chat)
        calls = [*instance.lookups, *instance.writes]
        if any(call.name in self._logged.tools.left_out for call in calls):
            return None
        solution = play(world, first_state(world, database), calls)
        replies = (step.reply for step in solution.steps[: len(instance.lookups)])
        seen = "\n".join([instance.instruction, *replies])
        if solution.writes != instance.writes or not all(t.key in seen for t in instance.targets):
            return None
        try:
            generaliser = Generaliser([solution], instance.instruction, chat, self._logged.choices)
            goal = ToolGoal(changes=generaliser.wanted_changes())
        except DoubtError:
            return None
        task = task_of(world.name, task_id, instance.instruction, database, goal)
        return with_solution(world, task, [s.call for s in solution.steps if not s.is_refused])

    @cached_property
    def _instructions(self) -> set[str]:
        first_chats = (group.episodes[0] for group in self._logged.all_groups)
        return {split_turns(chat, set())[0].lower() for chat in first_chats}


def _has_later_turns(chat: ToolEpisode) -> bool:
    return bool(split_turns(chat, set())[1])
