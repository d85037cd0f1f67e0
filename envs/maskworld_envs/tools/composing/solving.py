"""Plays a draft's solution on the real world. Only a task that passes is ever served."""

from collections.abc import Sequence
from typing import Protocol

from maskworld.wire import Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools.auditing import PlaysASpec
from maskworld_envs.tools.customer.completion import winning_call
from maskworld_envs.tools.state import Database, ToolGoal, ToolState
from maskworld_envs.tools.turns import ToolTurn


class Playable(PlaysASpec, Protocol):
    """The composer needs this much of `ToolWorld`, which it cannot import without a cycle."""

    def start(self, task: Task) -> ToolState: ...

    def prepare(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn: ...

    def success(self, state: ToolState) -> bool: ...


def first_state(world: Playable, database: Database) -> ToolState:
    """Return the state that an episode on this database starts in, with no goal."""
    return world.start(task_of(world.spec.name, "", "", database, ToolGoal()))


def solved_task(
    world: Playable,
    task_id: str,
    instruction: str,
    database: Database,
    goal: ToolGoal,
    calls: Sequence[str],
) -> Task | None:
    """Return the task if the calls and `complete_task` win it, and that last call alone does not.

    `database` must have a conversation.
    """
    task = task_of(world.spec.name, task_id, instruction, database, goal)
    state = start = world.start(task)
    ending = str(winning_call(world.completion.name, goal))
    for call in calls:
        turn = world.prepare(state, call, Conditions())
        if turn.reason:
            return None
        state = turn.after
    solved, idle = (world.prepare(s, ending, Conditions()).after for s in (state, start))
    if not world.success(solved) or world.success(idle):
        return None
    return task.model_copy(update={"solution": [*calls, ending]})


def task_of(world: str, task_id: str, instruction: str, database: Database, goal: ToolGoal) -> Task:
    """Return a task of the named world, whose state and goal leave out their defaults."""
    state = database.model_dump(exclude_defaults=True)
    if database.conversation:
        state.setdefault("conversation", {})
    return Task(
        id=task_id,
        world=world,
        instruction=instruction,
        state=state,
        goal=goal.model_dump(exclude_defaults=True),
    )
