"""Joins tasks into one that asks for them all, so that few requests still give many solutions."""

from collections.abc import Sequence
from typing import Any

from maskworld.wire import Task
from maskworld_envs.learned.spec.tasks.solutions import (
    Dynamics,
    Solution,
    calls_in,
    play,
    with_solution,
)
from maskworld_envs.tools.answers.comparing import mentions
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.runtime.changes import review
from maskworld_envs.tools.state import ToolGoal, as_text


def joined(world: Dynamics, task_id: str, parts: Sequence[Task]) -> Task | None:
    """Return a task that asks for the parts in their order, or None if they do not go together.

    Each part keeps its own goal and its own calls, so no tool gets a call that is new. The
    answers to several questions make one list.
    """
    goals = [ToolGoal.model_validate(part.goal) for part in parts]
    if any(goal.decline for goal in goals):
        return None
    if any(part.state != parts[0].state or _has_later_turns(part) for part in parts):
        return None
    instruction = "\n".join(f"{n}. {part.instruction}" for n, part in enumerate(parts, start=1))
    answers = [value for goal in goals for value in _values_of(goal.answer)]
    is_given_away = any(mentions(instruction, value) for value in answers)
    if is_given_away or len(set(map(as_text, answers))) < len(answers):
        return None
    calls: list[ToolCall] = []
    for part in parts:
        if calls and _interferes(world, calls, part):
            return None
        calls += _calls_of(world, part)

    lookup = next((goal.lookup for goal in goals if goal.lookup), None)
    changes = [change for goal in goals for change in goal.changes]
    goal = ToolGoal(
        changes=changes,
        lookup=lookup.model_copy(update={"not_tried": []}) if lookup and changes else lookup,
        answer=answers[0] if len(answers) == 1 else answers or None,
    )
    fields = {"id": task_id, "instruction": instruction}
    task = parts[0].model_copy(update=fields | {"goal": goal.model_dump(exclude_defaults=True)})
    return with_solution(world, task, calls)


def _interferes(world: Dynamics, earlier: Sequence[ToolCall], task: Task) -> bool:
    """Return whether earlier calls do some of the task, or change what it reads or writes."""
    start, calls = world.start(task), _calls_of(world, task)
    first = play(world, start, earlier)
    alone, second = play(world, start, calls), play(world, first.end, calls)
    return (
        any(review(first.end).met[: len(start.goal.changes)])
        or _replies_to_reads(alone) != _replies_to_reads(second)
        or not _existing_targets(first).isdisjoint(_existing_targets(alone))
    )


def _values_of(answer: Any) -> list[Any]:
    return answer if isinstance(answer, list) else [] if answer is None else [answer]


def _calls_of(world: Dynamics, task: Task) -> list[ToolCall]:
    return [call for call in calls_in(task.solution or ()) if call.name != world.completion.name]


def _replies_to_reads(solution: Solution) -> list[str]:
    return [step.reply for step in solution.steps if not step.changes]


def _existing_targets(solution: Solution) -> set[tuple[str, str]]:
    return {change.old.address for change in solution.changes if change.old is not None}


def _has_later_turns(task: Task) -> bool:
    return bool(task.state["conversation"].get("turns"))
