"""Runs a spec's tasks and tools for `world check`, to find what lint cannot."""

import json
from collections.abc import Iterator

from maskworld.wire import Task
from maskworld_envs.tools.auditing import audit_solution
from maskworld_envs.tools.exploring import explored_turns
from maskworld_envs.tools.spec.lint import Mistake
from maskworld_envs.tools.tasks import TemplateError
from maskworld_envs.tools.world import ToolWorld

_MAX_CALLS_PER_SEED = 300


def play_through(world: ToolWorld, name: str | None, seeds: int) -> Iterator[Mistake]:
    """Play a task's solution, its mutants and random calls on each seed, and yield what fails.

    `name` is a template's name, or None for the tasks that no template makes.
    """
    for seed in range(seeds):
        difficulty = seed / max(1, seeds - 1)
        try:
            task = _task(world, name, seed, difficulty)
        except TemplateError as error:
            yield error.place, f"{error.problem} (seed {seed})"
            return
        if name and (findings := audit_solution(world, task).findings):
            yield ("tasks", name, "checks"), f"it fails the audit. {findings[0]} (seed {seed})"
        yield from _failing_tools(world, task, seed)


def task_sources(world: ToolWorld) -> list[str | None]:
    """Return each `name` that `play_through` must be given to cover all of the spec's tasks."""
    names: list[str | None] = list(world.spec.tasks)
    return [*names, None] if world.spec.composed_tasks or not names else names


def _task(world: ToolWorld, name: str | None, seed: int, difficulty: float) -> Task:
    if name is None and world.spec.composed_tasks:
        if task := world.composer.compose(seed, "train", difficulty):
            return task
        if not world.spec.tasks:
            problem = "no task can be composed: add records, and tools that find or change them"
            raise TemplateError(("composed_tasks",), problem)
    return world.tasks.make(name, seed, "train", difficulty)


def _failing_tools(world: ToolWorld, task: Task, seed: int) -> Iterator[Mistake]:
    """Yield each random call on which a tool's own expressions or reply schema fail."""
    calls = min(6 * len(world.signatures), _MAX_CALLS_PER_SEED)
    steps = 10 + calls // max(1, len(world.spec.tasks))
    for _, action, turn in explored_turns(world, task, steps, seed):
        reason = turn.reason or ""
        if reason.startswith("tool_failed"):
            place = ("tools", json.loads(action)["name"])
            yield place, f"{reason.partition(': ')[2]}, on the call {action}"
