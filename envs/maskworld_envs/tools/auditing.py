"""Audits the tasks of a world that plays a spec."""

import itertools
import re
from collections.abc import Sequence, Set
from functools import partial
from typing import Any, Protocol

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.audit import Case, RulesPlayer, TaskAudit, ToolCalls, audit
from maskworld_envs.core.world import World
from maskworld_envs.tools.customer.completion import winning_call
from maskworld_envs.tools.customer.turns import RESPOND
from maskworld_envs.tools.runtime.calls import Signature
from maskworld_envs.tools.runtime.changes import changes_in
from maskworld_envs.tools.spec.models import Finish, Spec
from maskworld_envs.tools.state import ToolGoal, ToolState
from maskworld_envs.tools.tasks import TaskMaker, TemplateError, choose_template

MAX_MUTANTS_AT_RESET = 40
"""A task that is made for one reset gets this many mutants, so that the reset stays quick."""
_MAX_DRAWS = 20
_SEEDS_APART = 1 << 40
_TEMPLATE_IN_ID = re.compile(r"(.*)-(?:train|test)-\d+-d[^-]*")
_DIFFICULTIES = (0.0, 0.5, 1.0)


class PlaysASpec(Protocol):
    """The audit needs this much of `ToolWorld`, which it cannot import without a cycle."""

    spec: Spec
    signatures: dict[str, Signature]
    completion: Signature


class HasTemplates(PlaysASpec, Protocol):
    tasks: TaskMaker


def audit_task(
    world: PlaysASpec,
    task: Task,
    winners: Sequence[Sequence[str]] = (),
    losers: Sequence[Sequence[str]] = (),
    *,
    free: Set[tuple[str, str]] = frozenset(),
    lookups: Set[str] = frozenset(),
    trusts_effects: bool = True,
    max_mutants: int | None = None,
) -> TaskAudit:
    """Audit one task by the world's rules. See `ToolCalls` for the options."""
    assert isinstance(world, World)
    schemas = {name: signature.input for name, signature in world.signatures.items()}
    tools = world.spec.tools.items()
    ending = next((n for n, tool in tools if any(isinstance(s, Finish) for s in tool.steps)), None)
    # Where the call that ends a task must be given something, that need not be an answer.
    is_filler = bool(ending and schemas[ending].get("required")) and "answer" not in task.goal
    player = RulesPlayer(world, partial(_effect, has_answer=not is_filler))
    state = player.first_state(task)
    if state.dialogue:
        ending = world.completion.name
        schemas[ending] = world.completion.input
        task = _with_an_ending(task, ending, state.goal)
    tables = [list(records.values()) for records in state.records.values()]
    mutator = ToolCalls(schemas, ending, tables, lookups, free, trusts_effects)
    case = Case(task, mutator, winners, losers)
    return audit([case], player, max_mutants=max_mutants)[0]


def sound_template_task(world: HasTemplates, seed: int, split: Split, difficulty: float) -> Task:
    """Return the seed's task from a template. One that fails the audit is drawn again."""
    for drawn in range(seed, seed + _MAX_DRAWS * _SEEDS_APART, _SEEDS_APART):
        template = choose_template(world.spec, drawn, split, difficulty)
        task = world.tasks.make(template, drawn, split, difficulty)
        if template is None:
            return task
        if not (findings := audit_solution(world, task, max_mutants=MAX_MUTANTS_AT_RESET).findings):
            return task
    raise InvalidRequestError(
        f"none of {_MAX_DRAWS} tasks of `{world.spec.name}` passed the audit. In `{template}`: "
        f"{findings[0]}"
    )


def audit_templates(world: HasTemplates) -> list[TaskAudit]:
    """Audit an easy, a medium and a hard task of each template."""
    audits = []
    for name, (seed, difficulty) in itertools.product(world.spec.tasks, enumerate(_DIFFICULTIES)):
        try:
            task = world.tasks.make(name, seed, "train", difficulty)
        except TemplateError:
            continue  # A reset reports it with its place, as `world check` does.
        audits.append(audit_solution(world, task, max_mutants=MAX_MUTANTS_AT_RESET))
    return audits


def audit_solution(world: PlaysASpec, task: Task, *, max_mutants: int | None = None) -> TaskAudit:
    """Audit a task with no logs behind it. Its template says which arguments are free."""
    named = _TEMPLATE_IN_ID.fullmatch(task.id)
    template = world.spec.tasks.get(named[1]) if named else None
    pairs = (entry.rpartition(".") for entry in (template.free if template else ()))
    free = {(tool, argument) for tool, _, argument in pairs}
    return audit_task(world, task, free=free, max_mutants=max_mutants)


def _with_an_ending(task: Task, ending: str, goal: ToolGoal) -> Task:
    """End a solution with the right call. Those of earlier releases ended in a message."""
    if not task.solution or f'"{ending}"' in task.solution[-1]:
        return task
    calls = [action for action in task.solution if f'"name": "{RESPOND.name}"' not in action]
    return task.model_copy(update={"solution": [*calls, str(winning_call(ending, goal))]})


def _effect(state: ToolState, *, has_answer: bool) -> tuple[Any, ...]:
    """Return the records that a play has changed, as they are now, and how it ended the task."""
    now = {change.record.address: change.new for change in changes_in(state)}
    return now, state.answer if has_answer else None, state.declined
