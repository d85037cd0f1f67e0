"""Goals that a user declares in checks.yaml. They replace the logs' own, for the tasks they fit."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.audit import TaskAudit
from maskworld_envs.learned import rewards
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.tasks.solutions import Dynamics, calls_in, first_state, play
from maskworld_envs.state.actions import read_action
from maskworld_envs.tools.auditing import MAX_MUTANTS_AT_RESET, audit_task
from maskworld_envs.tools.composing.solving import task_of
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import Allowance, ToolGoal
from maskworld_envs.traces.trace import Trace


def is_like(call: dict[str, Any], pattern: str) -> bool:
    return rewards.matches_action(pattern, read_action(str(ToolCall(**call))))


FUNCTIONS = {"is_like": is_like}


def require_supported(declared: rewards.Rewards) -> None:
    if any(rule.replay or any(check.state for check in rule.checks) for rule in declared.goals):
        raise InvalidRequestError(
            "`state` and `replay` checks are for `learn --method references`; "
            "to check the records of an induced world, add `tasks` to its spec.yaml"
        )


class DeclaredTasks:
    """The logged episodes that a declared goal fits. Each is audited when it is first asked for."""

    def __init__(
        self, world: Dynamics, traces: Mapping[Split, Sequence[Trace]], declared: rewards.Rewards
    ) -> None:
        self._world, self._declared = world, declared
        self._traces = traces if declared.goals else {}
        self._audited = cache(self._audit)

    def get(self, seed: int, split: Split, *, even_if_unsound: bool) -> Task | None:
        """Return the task of the seed's episode, or None if it has no sound goal."""
        traces = self._traces.get(split)
        if not (traces and (found := self._audited(split, seed % len(traces)))):
            return None
        task, audit = found
        return task if audit.is_sound or even_if_unsound else None

    def audits(self) -> Iterator[TaskAudit]:
        for split, traces in self._traces.items():
            found = (self._audited(split, number) for number in range(len(traces)))
            yield from (audit for _, audit in filter(None, found))

    def _audit(self, split: Split, number: int) -> tuple[Task, TaskAudit] | None:
        world = self._world
        if (task := _declared_task(world, self._traces[split][number], self._declared)) is None:
            return None
        return task, audit_task(world, task, trusts_effects=False, max_mutants=MAX_MUTANTS_AT_RESET)


def _declared_task(world: Dynamics, trace: Trace, declared: rewards.Rewards) -> Task | None:
    """Return the episode's task with its declared goal, or None if no goal fits it.

    Its solution has the episode's calls, and each check's own call if the episode lacks one like
    it. The goal allows as many changes as those make, so trying every record does not win.
    """
    checks = declared.goal(trace.id, trace.instruction, trace.solution or ()).checks
    if not (patterns := [check.accepted for check in checks if check.accepted]):
        return None
    [episode], database = read_episodes([trace]), world.database_for(trace)
    calls = [ToolCall(call.tool, call.args) for call in episode.calls if not call.error]
    calls += calls_in(p for p in patterns if not any(_meets(call, [p]) for call in calls))
    played = play(world, first_state(world, database), calls)
    made = Counter((change.kind, change.record.collection) for change in played.changes)
    goal = ToolGoal(
        checks=[
            f"# An action like {' '.join(pattern.split())} took effect.\n"
            f"any(is_like(call, patterns[{number}]) for call in calls)"
            for number, pattern in enumerate(patterns)
        ],
        values={"patterns": patterns},
        allow=[Allowance(change=kind, collection=name, most=n) for (kind, name), n in made.items()],
    )
    task = task_of(world.name, trace.id, trace.instruction, database, goal)
    # A write that no check asks for may be left out, so the audit must not see it as a step.
    needed = [step.call for step in played.steps if not step.changes or _meets(step.call, patterns)]
    solution = _until_won(world, task, needed) or _until_won(world, task, calls) or calls
    return task.model_copy(update={"solution": list(map(str, solution))})


def _until_won(world: Dynamics, task: Task, calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
    """Return the calls up to the one that wins the task, or none if none does."""
    state = world.start(task)
    for count, call in enumerate(calls, start=1):
        if world.success(state := play(world, state, [call]).end):
            return calls[:count]
    return []


def _meets(call: ToolCall, patterns: Sequence[str]) -> bool:
    return any(is_like(call._asdict(), pattern) for pattern in patterns)
