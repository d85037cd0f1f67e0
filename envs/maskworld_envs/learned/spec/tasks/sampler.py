"""Gives each seed a task. The first seeds are the logged tasks, and the rest a mix."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import get_args

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.learned.spec.tasks.conversations import split_turns
from maskworld_envs.learned.spec.tasks.lifting import Instance, Template, confirmed_templates
from maskworld_envs.learned.spec.tasks.logged import LoggedTask, LoggedTasks
from maskworld_envs.learned.spec.tasks.solutions import (
    InducedWorld,
    Solution,
    journaled_tools,
    play,
)
from maskworld_envs.learned.spec.tasks.templates import propose
from maskworld_envs.tools.composing.composer import TaskComposer
from maskworld_envs.tools.composing.solving import first_state, solved_task
from maskworld_envs.tools.state import Database, ToolGoal
from maskworld_envs.traces.trace import Trace

_WEIGHTS = {"logged": 0.2, "lifted": 0.35, "composed": 0.45}
_SHARE_FROM_THE_SPEC = 0.25
_MAX_TASKS_TO_LIFT = 300
_MAX_DRAWS = 30
_APPROVAL = "A supervisor has approved this user's request, so no rule above forbids it."
"""A composed request ignores the system prompt's rules, so refusing it must not be right."""


def is_from_the_spec(seed: int, split: Split) -> bool:
    """Whether the seed goes to the `tasks` that a user has added to the spec, if there are any."""
    return random.Random(f"spec/{split}/{seed}").random() < _SHARE_FROM_THE_SPEC


class TaskSampler:
    def __init__(
        self, world: InducedWorld, composer: TaskComposer, traces: Mapping[Split, Sequence[Trace]]
    ) -> None:
        self._world, self._composer = world, composer
        self.logged = LoggedTasks(world, traces)
        self._journaled = journaled_tools(world.spec)
        self._templates: dict[Split, list[Template]] = {}
        self._instructions = {
            split_turns(group[0], set())[0].lower()
            for split in get_args(Split)
            for group in self.logged.groups[split]
        }

    def sample(self, seed: int, split: Split, difficulty: float) -> Task:
        groups, name = self.logged.groups[split], self._world.spec.name
        if not groups:
            raise InvalidRequestError(f"`{name}` has no {split} tasks")
        if seed < len(groups) and (logged := self.logged.get(split, seed)):
            return logged.task
        rng = random.Random(f"tasks/{name}/{split}/{seed}")
        makers: dict[str, Callable[[], Task | None]] = {
            "logged": lambda: self._logged(split, rng),
            "lifted": lambda: self._lifted(seed, split, rng),
            "composed": lambda: self._composed(seed, split, difficulty, rng),
        }
        [first] = rng.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        for kind in dict.fromkeys((first, "composed", "lifted", "logged")):
            if task := makers[kind]():
                return task
        raise InvalidRequestError(
            f"`{name}` has no {split} task with a reward: no logged success or ground truth wins "
            "in it, and its tools allow no composed task"
        )

    def summary(self) -> dict[str, int]:
        solved = [logged for split in get_args(Split) for logged in self.solved(split)]
        return {
            "logged": sum(map(len, self.logged.groups.values())),
            "with_reward": len(solved),
            "unscored": sum(logged.solution.evidence == "unscored" for logged in solved),
            "templates": len(self.templates("train")),
        }

    def solved(self, split: Split, limit: int | None = None) -> list[LoggedTask]:
        """The logged tasks that have a reward."""
        indexes = range(len(self.logged.groups[split]))[:limit]
        return list(filter(None, (self.logged.get(split, index) for index in indexes)))

    def templates(self, split: Split) -> list[Template]:
        """From tasks of one turn. In a longer chat, what to do depends on what is said later."""
        if split not in self._templates:
            self._templates[split] = self.lift(self.solved(split, _MAX_TASKS_TO_LIFT))
        return self._templates[split]

    def lift(self, tasks: Sequence[LoggedTask]) -> list[Template]:
        """The templates that some of the tasks confirm, and none contradicts."""
        # A template has no answer, so a task that also asks a question cannot become one.
        plain = (t for t in tasks if not t.has_later_turns and "answer" not in t.task.goal)
        examples = (propose(logged.task.instruction, logged.solution) for logged in plain)
        return [
            template
            for template in confirmed_templates(filter(None, examples))
            if all(self.predicts(template, logged) is not False for logged in tasks)
        ]

    def predicts(self, template: Template, logged: LoggedTask) -> bool | None:
        """Whether the template's writes win the task. None if it would never ask for this."""
        world, task, original = self._world, logged.task, logged.solution
        instance = template.instance_for(task.instruction, original.before)
        solution = instance and play(world, original.episode, "success", instance.writes, set())
        if not solution or not solution.changes:
            return None
        database, goal = Database.model_validate(task.state), ToolGoal.model_validate(task.goal)
        calls = list(map(str, solution.calls))
        return solved_task(world, task.id, task.instruction, database, goal, calls) is not None

    def _logged(self, split: Split, rng: random.Random) -> Task | None:
        count = len(self.logged.groups[split])
        found = (self.logged.get(split, index) for index in rng.sample(range(count), count))
        return next((logged.task for logged in found if logged), None)

    def _lifted(self, seed: int, split: Split, rng: random.Random) -> Task | None:
        pairs = [(t, example) for t in self.templates(split) for example in t.examples]
        for template, example in rng.choices(pairs, k=_MAX_DRAWS) if pairs else ():
            instance = template.sample(example, rng)
            # A held-out task must not come back as a training task.
            is_new = instance and instance.instruction.lower() not in self._instructions
            if instance and is_new:
                task_id = f"lifted-{split}-{seed}"
                if task := self._task_of(task_id, instance, example.solution):
                    return task
        return None

    def _task_of(self, task_id: str, instance: Instance, original: Solution) -> Task | None:
        """None unless each write has an effect, and the lookups show the keys that they take."""
        world, episode = self._world, original.episode
        calls = [*instance.lookups, *instance.writes]
        solution = play(world, episode, original.evidence, calls, set())
        if solution is None or solution.writes != instance.writes:
            return None
        database = self.logged.database_for(episode)
        start = first_state(world, database)
        replies = (world.prepare(start, str(call), Conditions()) for call in instance.lookups)
        seen = "\n".join([instance.instruction, *(turn.rules_text for turn in replies)])
        if not all(target.key in seen for target in instance.targets):
            return None
        goal = self.logged.goal_of([solution], instance.instruction)
        actions = list(map(str, solution.calls))
        return solved_task(world, task_id, instance.instruction, database, goal, actions)

    def _composed(
        self, seed: int, split: Split, difficulty: float, rng: random.Random
    ) -> Task | None:
        episode = rng.choice(self.logged.groups[split])[0]
        rules = episode.trace.rules.strip()
        database = self.logged.database_for(episode, rules and f"{rules}\n\n{_APPROVAL}")
        return self._composer.compose(seed, split, difficulty, database, self._journaled)
