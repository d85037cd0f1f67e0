"""Audits the tasks of a world that plays a spec."""

from collections.abc import Sequence, Set
from typing import Any, Protocol

from maskworld.wire import Task
from maskworld_envs.audit import Case, RulesPlayer, TaskAudit, ToolCalls, audit
from maskworld_envs.core.world import World
from maskworld_envs.tools.runtime.calls import Signature
from maskworld_envs.tools.runtime.goals import changes
from maskworld_envs.tools.spec.models import Finish, Spec
from maskworld_envs.tools.state import ToolState

MAX_MUTANTS_AT_RESET = 40
"""A task that is made for one reset gets this many mutants, so that the reset stays quick."""


class PlaysASpec(Protocol):
    """The parts of `ToolWorld` that the audit reads."""

    spec: Spec
    signatures: dict[str, Signature]
    completion: Signature


def audit_task(
    world: PlaysASpec,
    task: Task,
    winners: Sequence[Sequence[str]] = (),
    losers: Sequence[Sequence[str]] = (),
    *,
    free: Set[tuple[str, str]] = frozenset(),
    max_mutants: int | None = None,
) -> TaskAudit:
    """Audit one task by the world's rules. See `ToolCalls` for `free`."""
    assert isinstance(world, World)
    player = RulesPlayer(world, _effect)
    state = player.first_state(task)
    schemas = {name: signature.input for name, signature in world.signatures.items()}
    tools = world.spec.tools.items()
    ending = next((n for n, tool in tools if any(isinstance(s, Finish) for s in tool.steps)), None)
    if state.dialogue:
        ending = world.completion.name
        schemas[ending] = world.completion.input
    tables = [list(records.values()) for records in state.records.values()]
    case = Case(task, ToolCalls(schemas, ending, tables, free=free), winners, losers)
    return audit([case], player, max_mutants=max_mutants)[0]


def _effect(state: ToolState) -> tuple[Any, ...]:
    """Return the records that a play has changed, as they are now, and how it ended the task."""
    now = {r.address: state.records[r.collection].get(r.key) for _, r, _ in changes(state)}
    return now, state.answer, state.declined
