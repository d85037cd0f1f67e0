"""Replays logged episodes in a world, each from its first state to its end."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from maskworld_envs.core.steering import Conditions
from maskworld_envs.learned.spec.calls import Call, ToolEpisode, same_reply
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.tools.state import ToolState
from maskworld_envs.tools.turns import ToolTurn


@dataclass(frozen=True)
class Replayed:
    """A logged call, and what the world made of it."""

    call: Call
    state: ToolState
    turn: ToolTurn
    situation: Hashable
    """The same for the same call after the same writes."""
    is_right: bool


def replay(world: SpecWorld, episodes: Iterable[ToolEpisode]) -> Iterator[Replayed]:
    turns: dict[Hashable, ToolTurn] = {}
    for episode in episodes:
        state = world.start(world.task_without_goal(episode.trace))
        history: Hashable = (state.seed, str(state.new_ids))
        for call in episode.calls:
            if (situation := (history, call.signature)) not in turns:
                turns[situation] = world.prepare(state, call.action, Conditions())
            turn = turns[situation]
            is_right = same_reply(world.resolve(turn, turn.rules_text).observation, call.text)
            yield Replayed(call, state, turn, situation, is_right)
            # A write that was really refused must not mislead the later steps.
            if call.error is None and _has_written(state, turn.after):
                state, history = turn.after, situation


def recall(
    train: Sequence[ToolEpisode], test: Sequence[ToolEpisode]
) -> Iterator[tuple[Call, bool]]:
    """The baseline: the commonest logged reply to the very same call, or else to its tool."""
    replies: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in train:
        for call in episode.calls:
            replies[call.signature][call.text] += 1
            replies[call.tool][call.text] += 1
    for episode in test:
        for call in episode.calls:
            known = (replies[call.signature] or replies[call.tool]).most_common(1)
            yield call, any(same_reply(text, call.text) for text, _ in known)


def _has_written(before: ToolState, after: ToolState) -> bool:
    return before.records != after.records or before.sessions != after.sessions
