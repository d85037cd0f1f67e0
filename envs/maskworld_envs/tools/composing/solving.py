"""Plays a draft's solution on the real world. Only a task that passes is ever served."""

from collections.abc import Sequence
from typing import Protocol

from maskworld.wire import Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools.customer.turns import respond
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Database, ToolGoal, ToolState
from maskworld_envs.tools.turns import ToolTurn

REFUSAL = "Sorry, I cannot do that."


class Playable(Protocol):
    """The part of `ToolWorld` that the composer needs. Importing that class would be circular."""

    spec: Spec

    def start(self, task: Task) -> ToolState: ...

    def prepare(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn: ...

    def success(self, state: ToolState) -> bool: ...


def first_state(world: Playable, database: Database) -> ToolState:
    """Return the state that an episode on this database starts in, with no goal."""
    return world.start(_task(world, "", "", database, ToolGoal()))


def solved_task(
    world: Playable,
    task_id: str,
    instruction: str,
    database: Database,
    goal: ToolGoal,
    calls: Sequence[str],
) -> Task | None:
    """Return the task if the calls and a closing message win it, and that message alone does not.

    `database` must have a conversation.
    """
    task = _task(world, task_id, instruction, database, goal)
    state = start = world.start(task)
    words = [fact.value for fact in goal.tell] + ([REFUSAL] if goal.decline else [])
    message = respond("\n".join(words) or "Done.")
    for call in calls:
        turn = world.prepare(state, call, Conditions())
        if turn.reason:
            return None
        state = turn.after
    count, state = _repeat_to_the_end(world, state, message)
    if not world.success(state) or world.success(_repeat_to_the_end(world, start, message)[1]):
        return None
    return task.model_copy(update={"solution": [*calls, *[message] * count]})


def _task(
    world: Playable, task_id: str, instruction: str, database: Database, goal: ToolGoal
) -> Task:
    state = database.model_dump(exclude_defaults=True)
    if database.conversation:
        state.setdefault("conversation", {})
    return Task(
        id=task_id,
        world=world.spec.name,
        instruction=instruction,
        state=state,
        goal=goal.model_dump(exclude_defaults=True),
    )


def _repeat_to_the_end(world: Playable, state: ToolState, message: str) -> tuple[int, ToolState]:
    """Send the message until the user leaves. Return how often that was, and the last state.

    Each message uses up a logged turn or some of the user's patience, so the loop ends.
    """
    count = 0
    while not state.finished:
        state, count = world.prepare(state, message, Conditions()).after, count + 1
    return count, state
