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
    """This pairs a logged call with the state that it met and the turn that the world gave it."""

    call: Call
    state: ToolState
    turn: ToolTurn
    situation: Hashable
    """This is equal for equal calls after equal writes."""
    is_right: bool


def replay(world: SpecWorld, episodes: Iterable[ToolEpisode]) -> Iterator[Replayed]:
    """Yield each logged call's result. A call that recurs in the same state runs only once."""
    answers: dict[Hashable, tuple[ToolTurn, str]] = {}
    for episode in episodes:
        state = world.start(world.task_without_goal(episode.trace))
        history: Hashable = (state.seed, str(state.new_ids))
        for call in episode.calls:
            if (situation := (history, call.signature)) not in answers:
                turn = world.prepare(state, call.action, Conditions())
                answers[situation] = turn, world.resolve(turn, turn.rules_text).observation
            turn, reply = answers[situation]
            yield Replayed(call, state, turn, situation, same_reply(reply, call.text))
            # A write that was really refused must not mislead the later steps.
            if call.error is None and _has_written(state, turn.after):
                state, history = turn.after, situation


def recall(
    train: Sequence[ToolEpisode], test: Sequence[ToolEpisode]
) -> Iterator[tuple[Call, bool]]:
    """Score the baseline: the commonest logged reply to the same call, or else to its tool."""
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
