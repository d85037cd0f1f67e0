"""Plays calls on a world, and finds a logged task's solutions by replaying its winners."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

from maskworld.wire import Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.world import Outcome
from maskworld_envs.learned.spec.calls import Call, ToolEpisode, parse_reply, same_reply
from maskworld_envs.tools.auditing import PlaysASpec
from maskworld_envs.tools.composing.solving import task_of
from maskworld_envs.tools.customer.completion import winning_call
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.runtime.changes import Change, changes_between
from maskworld_envs.tools.state import Database, Records, ToolGoal, ToolState
from maskworld_envs.tools.turns import ToolTurn
from maskworld_envs.traces.trace import Trace


class Dynamics(PlaysASpec, Protocol):
    """A `BaseToolWorld` that can start a logged episode. A spec or Python may run its tools."""

    name: str

    def database_for(self, trace: Trace) -> Database: ...

    def start(self, task: Task) -> ToolState: ...

    def prepare(self, state: ToolState, action: str, conditions: Conditions) -> ToolTurn: ...

    def resolve(self, turn: ToolTurn, answer: str) -> Outcome[ToolState]: ...

    def success(self, state: ToolState) -> bool: ...


class DoubtError(Exception):
    """The logs leave in doubt what is right in a task. The message says why, as a sentence."""


class Step(NamedTuple):
    """One call, and what the world made of it."""

    call: ToolCall
    reply: str
    is_refused: bool
    is_recorded: bool
    """Whether the reply is a logged one, which the world's tools do not explain."""
    before: Records
    changes: list[Change]


@dataclass(frozen=True)
class Solution:
    """Calls that were made in a world, and the state that they leave."""

    steps: list[Step]
    before: Records
    end: ToolState

    @property
    def calls(self) -> list[ToolCall]:
        return [step.call for step in self.steps]

    @property
    def writes(self) -> list[ToolCall]:
        return [step.call for step in self.steps if step.changes]

    @cached_property
    def changes(self) -> list[Change]:
        return list(changes_between(self.before, self.end.records))


def with_solution(world: Dynamics, task: Task, calls: Iterable[ToolCall]) -> Task:
    """Return the task with these calls as its solution, and the ending that its goal needs."""
    ending = winning_call(world.completion.name, ToolGoal.model_validate(task.goal))
    return task.model_copy(update={"solution": [*map(str, calls), str(ending)]})


def calls_in(actions: Iterable[str]) -> list[ToolCall]:
    """Return those of the actions that are calls in JSON."""
    calls = []
    for action in actions:
        match parse_reply(action)[0]:
            case {"name": str(tool), "arguments": dict(arguments)}:
                calls.append(ToolCall(tool, arguments))
    return calls


def first_state(world: Dynamics, database: Database) -> ToolState:
    return world.start(task_of(world.name, "", "", database, ToolGoal()))


def play(world: Dynamics, state: ToolState, calls: Iterable[ToolCall]) -> Solution:
    """Make the calls in order. The result also has the steps that the world refused."""
    before, steps = state.records, []
    for call in calls:
        turn = world.prepare(state, str(call), Conditions())
        outcome = world.resolve(turn, turn.rules_text)
        changes = list(changes_between(state.records, outcome.state.records))
        is_refused, is_recorded = turn.reason is not None, turn.source == "recorded"
        steps.append(
            Step(call, outcome.observation, is_refused, is_recorded, state.records, changes)
        )
        state = outcome.state
    return Solution(steps, before, state)


@dataclass(frozen=True)
class Replay:
    """A logged episode's accepted calls, played again on the world."""

    logged: list[Call]
    solution: Solution

    @classmethod
    def of(cls, world: Dynamics, episode: ToolEpisode) -> "Replay":
        ending = world.completion.name
        logged = [call for call in episode.calls if call.error is None and call.tool != ending]
        state = first_state(world, world.database_for(episode.trace))
        return cls(logged, play(world, state, (ToolCall(c.tool, c.args) for c in logged)))

    def pairs(self) -> Iterator[tuple[Call, Step]]:
        return zip(self.logged, self.solution.steps, strict=True)

    @cached_property
    def mismatch(self) -> Call | None:
        """Return the first call to which the world gives another reply than the log has."""
        return next((c for c, step in self.pairs() if not same_reply(step.reply, c.text)), None)


def solutions_of(world: Dynamics, winners: Sequence[ToolEpisode]) -> list[Solution]:
    """Return each winner's solution. The first is the shortest that gets the logged replies.

    Raises `DoubtError` if none gets them, or if the winners change different records.
    """
    replays = [Replay.of(world, winner) for winner in winners]
    replays.sort(key=lambda replay: (replay.mismatch is not None, _length(replay.solution)))
    if call := replays[0].mismatch:
        raise DoubtError(f"The world does not give the logged reply to {call.tool}.")
    first, *others = (replay.solution for replay in replays)
    if any(_targets(other) != _targets(first) for other in others):
        raise DoubtError("Its logged winners change different records.")
    return [first, *others]


def solution_of_the_truth(world: Dynamics, episode: ToolEpisode) -> Solution:
    assert episode.trace.ground_truth is not None
    calls = calls_in(episode.trace.ground_truth.actions)
    state = first_state(world, world.database_for(episode.trace))
    return play(world, state, (call for call in calls if call.name != world.completion.name))


def reward_of(trace: Trace) -> float | None:
    """Return the episode's reward, or the sum of its steps'. It is None if it was not scored."""
    if trace.reward is None and any(step.reward for step in trace.steps):
        return sum(step.reward for step in trace.steps)
    return trace.reward


def _length(solution: Solution) -> tuple[int, int, int]:
    """Order solutions by their writes, the arguments of those, and all their calls."""
    arguments = sum(len(call.arguments) for call in solution.writes)
    return len(solution.writes), arguments, len(solution.steps)


def _targets(solution: Solution) -> Counter[tuple[str, str, str | None]]:
    return Counter(change.target for change in solution.changes)
