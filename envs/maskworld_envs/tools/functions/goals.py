"""Turns a `FunctionTask` into a task, whose goal comes from playing its solution."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, Self

from maskworld.errors import InvalidRequestError
from maskworld.wire import Task
from maskworld_envs.audit.values import leaves
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools.answers.terms import is_number, terms_of
from maskworld_envs.tools.auditing import PlaysASpec
from maskworld_envs.tools.customer.completion import winning_call
from maskworld_envs.tools.functions.records import KEY
from maskworld_envs.tools.functions.toolbox import Draft
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.runtime.changes import Change, changes_in
from maskworld_envs.tools.state import Database, Record, ToolGoal, ToolState, as_text
from maskworld_envs.tools.tasks import NO_TASK_INSTRUCTION
from maskworld_envs.tools.turns import ToolTurn
from maskworld_envs.tools.wanted import Expected, Lookup, WantedChange, Wording

CHECK = "check"
"""A goal has this key if the task's own `check` judges it."""
_MIN_CHARS_ALLOWED = 500
"""A text that the agent words may be this long, or else three times as long as the solution's."""


class Playable(PlaysASpec, Protocol):
    """The part of `CodeWorld` that its tasks need. Importing that class would be circular."""

    drops_unsound_tasks: bool

    def for_auditing(self) -> Self: ...

    def draft(self, number: int) -> Draft: ...

    def start(self, task: Task) -> ToolState: ...

    def prepare(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn: ...


class DraftError(InvalidRequestError):
    """A `FunctionTask` has no goal, or its solution does not run."""


class _Solved(NamedTuple):
    calls: list[ToolCall]
    """These are the calls that the world accepted."""
    changes: list[Change]
    known: str
    """This is the request, and the replies to the calls that changed no record."""


def task_from(world: Playable, draft: Draft) -> Task:
    has_solution = draft.solution is not None or draft.answer is not None or draft.decline
    if not (has_solution or draft.has_check or draft.instruction == NO_TASK_INSTRUCTION):
        raise DraftError("It has no goal: give it a `solution`, an `answer` or a `check`.")
    database = Database(seed=draft.number, records_digest=draft.digest)
    conversation = draft.conversation.model_dump(exclude_defaults=True)
    task = Task(
        id=draft.id,
        world=world.spec.name,
        instruction=draft.instruction,
        state=database.model_dump(exclude_defaults=True) | {"conversation": conversation},
        goal={},
    )
    solved = _solve(world, world.start(task), draft)
    goal = _goal(draft, solved)
    calls = [*solved.calls, winning_call(world.completion.name, goal)]
    stored = goal.model_dump(
        exclude_defaults=True, include={"decline"} if draft.has_check else None
    )
    return task.model_copy(
        update={
            "goal": {CHECK: True} | stored if draft.has_check else stored,
            "solution": list(map(str, calls)) if has_solution else None,
        }
    )


def _solve(world: Playable, state: ToolState, draft: Draft) -> _Solved:
    accepted, known = [], [draft.instruction, *(turn.text for turn in draft.conversation.turns)]
    for call in draft.solution or ():
        if call.name == world.completion.name:
            raise DraftError(f"Its solution calls {call.name}: give `answer` or `decline` instead.")
        turn = world.prepare(state, str(call), Conditions(strict=True))
        if turn.reason and not draft.allow_refusals:
            raise DraftError(f"Its solution's call {call} is refused: {turn.reason}")
        if not turn.reason:
            accepted.append(call)
            known += [turn.rules_text] if turn.after.records is state.records else []
            state = turn.after
    return _Solved(accepted, changes_in(state), "\n".join(known))


def _goal(draft: Draft, solved: _Solved) -> ToolGoal:
    """Return a goal that wants the solution's changes, or else one of its lookups."""
    free = [
        value
        for call in solved.calls
        for name, value in call.arguments.items()
        if value and (call.name, name) in draft.free
    ]
    changes = [_wanted(change, solved, free) for change in solved.changes]
    tools = sorted({call.name for call in solved.calls})
    lookup = Lookup(tools=tools) if tools and not changes else None
    return ToolGoal(changes=changes, lookup=lookup, answer=draft.answer, decline=draft.decline)


def _wanted(change: Change, solved: _Solved, free: Sequence[Any]) -> WantedChange:
    """Want the change's exact values, except where they are `free` or are made-up ids."""
    given = {as_text(value) for call in solved.calls for _, value in leaves(call.arguments)}
    siblings = [other.record for other in solved.changes if other.target == change.target]
    fields: dict[str, Expected | None] = {}
    for name, value in (change.record if change.old is None else change.fields).items():
        if isinstance(value, str) and value in free:
            fields[name] = _worded(value, solved.known)
        elif change.old is None and _is_id(change.record, name) and as_text(value) not in given:
            # The ids of new records depend on the order in which they were made.
            fields[name] = Expected(one_of=[record.get(name) for record in siblings])
        else:
            fields[name] = Expected(one_of=[value], match_case=True)
    return change.wanted(fields)


def _is_id(record: Record, field: str) -> bool:
    """Whether the field identifies the record. The key of a bare value is its place instead."""
    is_bare = record.keys() == {KEY, "value"}
    return not is_bare and (field == "id" or as_text(record[field]) == record.get(KEY))


def _worded(text: str, known: str) -> Expected:
    """Allow any text that has the numbers, and half of the words, that `text` took from `known`."""
    shared = terms_of(text) & terms_of(known)
    facts = set(filter(is_number, shared))
    topic = shared - facts
    wording = Wording(
        facts=sorted(facts),
        topic=sorted(topic),
        least=math.ceil(len(topic) / 2),
        max_chars=max(_MIN_CHARS_ALLOWED, 3 * len(text)),
    )
    return Expected(wording=wording)
