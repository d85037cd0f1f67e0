"""Follows a logged episode in a world that has rules."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.world import Turn, World
from maskworld_envs.household.importer import import_game
from maskworld_envs.tools import ToolWorld
from maskworld_envs.traces.trace import Trace, game_file


def world_of(trace: Trace) -> str | None:
    """Return the name of the world that can start this episode, if the log tells."""
    if trace.task:
        return trace.task.world
    return "household" if game_file(trace) else None


def replay_under_rules(world: World[Any], trace: Trace) -> Iterator[tuple[Any, Turn[Any]]]:
    """Yield the state before each logged action, and the turn that the action leads to."""
    state = world.start(_task(world, trace))
    for number, step in enumerate(trace.steps, start=1):
        conditions = Conditions(step=number, strict=trace.engine == "alfworld")
        yield state, (turn := world.prepare(state, step.action, conditions))
        state = world.resolve(turn, turn.rules_text).state


def _task(world: World[Any], trace: Trace) -> Task:
    if world_of(trace) == world.name:
        return trace.task or import_game(Path(trace.scenario["game"]), trace.id)
    if isinstance(world, ToolWorld) and trace.task is None:
        return world.generate(0)  # The log is of the real tools that the spec imitates.
    hint = "; give --games, the folder of its game files" if trace.engine == "alfworld" else ""
    raise InvalidRequestError(f"episode {trace.id} holds no task of `{world.name}`{hint}")
