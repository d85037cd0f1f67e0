"""Finds a logged task's solutions, and replays them on the induced world."""

import json
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

from maskworld_envs.core.steering import Conditions
from maskworld_envs.learned.spec.calls import ToolEpisode
from maskworld_envs.learned.spec.recordings import JOURNAL_KEY
from maskworld_envs.tools.composing.goals import Change, changes_between
from maskworld_envs.tools.composing.solving import Playable, first_state
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.models import Create, Delete, Spec, Update
from maskworld_envs.tools.state import Database, Records
from maskworld_envs.traces.trace import Trace

Evidence = Literal["success", "ground_truth", "unscored"]


class InducedWorld(Playable, Protocol):
    """A `SpecWorld`."""

    def database_for(self, trace: Trace) -> Database: ...


@dataclass(frozen=True)
class Solution:
    """Calls that the world accepted, and the state that they leave."""

    episode: ToolEpisode
    """The one that it starts from."""
    evidence: Evidence
    calls: list[ToolCall]
    writes: list[ToolCall]
    """The calls that changed a record."""
    before: Records
    after: Records

    @cached_property
    def changes(self) -> list[Change]:
        return list(changes_between(self.before, self.after))

    @property
    def touched(self) -> list[tuple[str, str, bool]]:
        """Which records changed, and whether they remain. New ones count by collection."""
        return sorted(
            (change.record.collection, change.old.key if change.old else "", change.new is not None)
            for change in self.changes
        )


def reward_of(trace: Trace) -> float | None:
    """The episode's, or the sum of its steps'. None if it was not scored."""
    if trace.reward is None and any(step.reward for step in trace.steps):
        return sum(step.reward for step in trace.steps)
    return trace.reward


def writing_tools(spec: Spec) -> set[str]:
    return {
        name
        for name, tool in spec.tools.items()
        if any(isinstance(step, Create | Update | Delete) for step in tool.steps)
    }


def journaled_tools(spec: Spec) -> set[str]:
    """Those whose calls are kept as records, in place of an effect that the logs hide."""
    return {
        name
        for name, tool in spec.tools.items()
        for step in tool.steps
        if isinstance(step, Create) and spec.collections[step.create].key == JOURNAL_KEY
    }


def solutions_of(
    world: InducedWorld,
    episodes: Sequence[ToolEpisode],
    winners: Sequence[ToolEpisode],
    closing: Set[str],
) -> list[Solution]:
    """The solutions of one task that change the same records, the most typical first.

    A logged success is preferred to ground truth, since the logs show every record that it uses.
    """
    found = [_of_episode(world, episode, closing) for episode in winners]
    truth = next((e for e in episodes if e.trace.ground_truth), None)
    if truth and truth.trace.ground_truth and not any(s and s.evidence == "success" for s in found):
        calls = [ToolCall(**json.loads(action)) for action in truth.trace.ground_truth.actions]
        found = [play(world, truth, "ground_truth", calls, closing)]
    solutions = list(filter(None, found))

    def rank(solution: Solution) -> tuple[int, int, int]:
        alike = [other for other in solutions if other.touched == solution.touched]
        return -len(alike), -sum(o.changes == solution.changes for o in alike), len(solution.calls)

    solutions.sort(key=rank)
    return [solution for solution in solutions if solution.touched == solutions[0].touched]


def play(
    world: InducedWorld,
    episode: ToolEpisode,
    evidence: Evidence,
    calls: Iterable[ToolCall],
    closing: Set[str],
) -> Solution | None:
    """Leaves out repeated and refused reads. None if the world refuses a write."""
    state = first_state(world, world.database_for(episode.trace))
    writers = writing_tools(world.spec)
    accepted: list[ToolCall] = []
    writes: list[ToolCall] = []
    since_write: list[ToolCall] = []
    for call in calls:
        if call.name == world.completion.name:
            continue
        if call in since_write or (call.name in closing and call.name not in writers):
            continue
        turn = world.prepare(state, str(call), Conditions())
        if turn.reason:
            if call.name in writers:
                return None
            continue
        accepted.append(call)
        since_write.append(call)
        if turn.after.records != state.records:
            writes.append(call)
            since_write = []
        state = turn.after
    return Solution(episode, evidence, accepted, writes, state.before, state.records)


def _of_episode(world: InducedWorld, episode: ToolEpisode, closing: Set[str]) -> Solution | None:
    calls = [ToolCall(call.tool, call.args) for call in episode.calls if call.error is None]
    evidence: Evidence = "unscored" if reward_of(episode.trace) is None else "success"
    return play(world, episode, evidence, calls, closing)
