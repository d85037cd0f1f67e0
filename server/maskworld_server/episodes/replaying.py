"""Plays stored steps again, with no model, and verifies that they turn out as they did.

Each step must be as valid as it was, and its stored text must still hold. The state must match its
stored digest, or give the same progress where there is none.
"""

from functools import partial
from typing import Any

from maskworld.actions import ToolCall
from maskworld.errors import ConflictError, InvalidRequestError
from maskworld_envs import Outcome, Turn, World
from maskworld_envs.core.stored_actions import as_stored
from maskworld_envs.core.world import STOPPED
from maskworld_server.episodes.blocking import call_world
from maskworld_server.episodes.episode import Episode, Hosted
from maskworld_server.episodes.grounding import StepResult
from maskworld_server.episodes.records import Move, Opening
from maskworld_server.episodes.scripts import CallRunner
from maskworld_server.episodes.step import (
    at_opening,
    audited,
    conditions_of,
    digest_of,
    first_state,
    prepare,
)


def restart(hosted: Hosted, opening: Opening, generation: str) -> Episode:
    world = hosted.world
    try:
        state = first_state(world, opening.task, opening.settings)
    except InvalidRequestError as error:
        raise _changed(world, f"this episode's task no longer fits it ({error})") from error
    episode = at_opening(hosted, opening, generation, state)
    same_state = opening.digest in (None, episode.digest)
    if not same_state or world.progress(state) != opening.info["progress"]:
        raise _changed(world, "this episode no longer starts as it did")
    return episode


async def replay(episode: Episode, move: Move) -> Episode:
    world, reply = episode.setup.world, move.reply
    problem = f"step {reply.step} of this episode no longer does what it did"
    action = as_stored(move.action, move.version)
    if judged_as := reply.info.get("judged_as"):
        action = str(ToolCall(**judged_as))
    preparing = partial(prepare, episode, action, move.steering, large=move.large_model)
    turn = await call_world(world, preparing)
    answer = reply.observation if move.answer is None else move.answer
    if move.calls is None and _was_malformed(reply.info["reason"], turn):
        outcome: Outcome[Any] | None = Outcome(reply.observation, episode.state)
    elif move.calls is None:
        outcome = _verified_outcome(world, turn, answer, move)
    else:
        outcome = await _replayed_script(episode, turn, move, _changed(world, problem))
    if outcome is None:
        raise _changed(world, problem)
    state = await audited(world, outcome.state)
    digest = digest_of(world, state, episode.state, episode.digest)
    if move.digest is None:  # Then the progress is the only witness of the state.
        same_state = max(episode.progress, world.progress(state)) == reply.info["progress"]
    else:
        same_state = move.digest == digest
    if not same_state or world.finished(state) != reply.terminated:
        raise _changed(world, problem)
    over = reply.terminated or reply.truncated
    return episode.after(move, state, digest, reply.info, over)


def _was_malformed(reason: str | None, turn: Turn[Any]) -> bool:
    """Whether a stored call was refused for its name or arguments, and now turns out otherwise.

    Such a call never reached the records, so a replay leaves it out. A world can therefore gain
    tools and arguments while its episodes go on.
    """
    is_malformed = (reason or "").startswith(("unknown_tool:", "invalid_arguments:"))
    return is_malformed and turn.reason != reason


def _verified_outcome(
    world: World[Any], turn: Turn[Any], answer: str, move: Move
) -> Outcome[Any] | None:
    """Return the stored answer's outcome, or None if it differs from the stored reply."""
    info = move.reply.info
    # Other texts say nothing of the state.
    text_matters = info["valid"] and info["consistent"] and turn.is_reproducible
    if text_matters and info["source"] not in ("rules", "recorded", "fallback"):
        outcome = world.resolve(turn, answer)
        same_text = outcome.observation == move.reply.observation
        asks_a_model = turn.context is not None or turn.user_prompt is not None
        if not asks_a_model or outcome.problem is not None or not same_text:
            return None
    elif text_matters and answer != turn.rules_text:
        return None
    else:
        try:
            outcome = world.resolve(turn, answer)
        except (ValueError, LookupError, TypeError):  # A changed world cannot read the old text.
            return None
    return outcome if outcome.valid == info["valid"] else None


async def _replayed_script(
    episode: Episode, turn: Turn[Any], move: Move, changed: ConflictError
) -> Outcome[Any] | None:
    """Make the stored calls again, and return None if they do not turn out as they did.

    Those calls decide the world's state, since code may make others in another release's sandbox.
    """
    world, reply, calls = episode.setup.world, move.reply, move.calls or []
    reasons = [call["reason"] for call in reply.info.get("calls", [])]
    is_reproducible = True

    async def resolve(turn: Turn[Any], call: ToolCall) -> StepResult:
        nonlocal is_reproducible
        if _was_malformed(reason := reasons[len(runner.calls)], turn):
            return StepResult(Outcome(reason, state, reason), "")
        is_reproducible &= turn.is_reproducible
        stored = calls[len(runner.calls)]
        answer = turn.rules_text if stored.answer is None else stored.answer
        try:
            outcome = world.resolve(turn, answer)
        except (ValueError, LookupError, TypeError):
            raise changed from None
        outcome.state = await audited(world, outcome.state)
        return StepResult(outcome, answer)

    conditions = conditions_of(episode, move.steering, large=move.large_model)
    runner, state = CallRunner(world, conditions, resolve), episode.state
    for call in calls:
        state = (await runner.play(state, ToolCall(call.name, call.arguments))).state
    made = [(call, result.outcome) for call, result in runner.calls]
    were_valid = [reason is None for reason in reasons]
    if turn.script is None or [outcome.valid for _, outcome in made] != were_valid:
        return None
    if (reply.info["reason"] or "").startswith(STOPPED):
        return Outcome(reply.observation, state)
    outcome = await turn.script.replay(made, state, reply.observation)
    text_matters = reply.info["valid"] and is_reproducible
    return None if text_matters and outcome.observation != reply.observation else outcome


def _changed(world: World[Any], problem: str) -> ConflictError:
    return ConflictError(
        f"`{world.name}` has changed: {problem}. Its transcript is whole; reset to go on"
    )
