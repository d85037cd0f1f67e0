"""Starts an episode, takes a step, and plays a stored step again. Nothing here keeps anything."""

import asyncio
from typing import Any

from maskworld import wire
from maskworld.errors import ConflictError, InvalidRequestError
from maskworld_envs import Conditions, Turn, World
from maskworld_server.backends.backend import Backend
from maskworld_server.episodes.episode import Episode, Hosted, Setup
from maskworld_server.episodes.grounding import Observation, observe
from maskworld_server.episodes.records import Move, Opening


def begin(
    hosted: Hosted, request: wire.ResetRequest, task: wire.Task, seed: int
) -> tuple[Opening, Episode]:
    world = hosted.world
    _check_steering(request.steering or wire.Steering(), world, hosted.backend, request.grounding)
    state = world.start(task)
    seen = Observation(world.opening(state))
    info = _info(seen, None, False, world.progress(state), trace=request.trace)
    names = wire.ResetRequest.model_fields.keys() - {"task", "episode_id"}
    opening = Opening(
        settings=wire.ResetRequest(**{name: getattr(request, name) for name in names}),
        task=task,
        task_was_given=request.task is not None,
        seed=seed,
        observation=seen.text,
        info=info | world.hints(state, opening=True),
    )
    return opening, at_opening(hosted, opening, state)


def at_opening(hosted: Hosted, opening: Opening, state: Any) -> Episode:
    settings, world, progress = opening.settings, hosted.world, opening.info["progress"]
    strict = opening.task.source is not None if settings.strict is None else settings.strict
    briefing = world.briefing(state)
    setup = Setup(
        settings,
        world,
        hosted.backend,
        hosted.block_sizes,
        opening.seed,
        strict,
        briefing,
        progress,
    )
    return Episode(setup, state, settings.steering or wire.Steering(), progress)


async def advance(episode: Episode, request: wire.StepRequest) -> tuple[Move, Episode]:
    setup, world, settings = episode.setup, episode.setup.world, episode.setup.request
    if request.steering:
        _check_steering(request.steering, world, setup.backend, settings.grounding)
    number = episode.steps + 1
    turn = _prepare(episode, request.action, request.steering, large=setup.backend.large)
    answer = await observe(setup, turn, number)
    state = await _commit(world, turn, answer.text)

    success, terminated = world.success(state), world.finished(state)
    progress = max(episode.progress, world.progress(state))
    info = _info(answer, world.refusal(turn, answer.text), success, progress, trace=settings.trace)
    reply = wire.StepReply(
        step=number,
        observation=world.observation(turn, answer.text),
        reward=_reward(episode, success, progress),
        terminated=terminated,
        truncated=not terminated and number >= settings.max_steps,
        info=info | world.hints(state, opening=False),
    )
    move = Move(
        action=request.action,
        steering=request.steering,
        request_id=request.request_id,
        large_model=setup.backend.large,
        answer=None if answer.text == reply.observation else answer.text,
        reply=reply,
    )
    return move, episode.after(move, state)


async def replay(episode: Episode, move: Move) -> Episode:
    """With the recorded answer, so no model is asked."""
    world, info = episode.setup.world, move.reply.info
    turn = _prepare(episode, move.action, move.steering, large=move.large_model)
    answer = move.reply.observation if move.answer is None else move.answer
    state = await _commit(world, turn, answer)
    valid = world.refusal(turn, answer) is None
    if (valid, max(episode.progress, world.progress(state))) != (info["valid"], info["progress"]):
        raise ConflictError(
            f"`{world.name}` has changed: step {move.reply.step} of this episode no longer does "
            "what it did. Its transcript is whole; reset to go on"
        )
    return episode.after(move, state)


def _prepare(
    episode: Episode, action: str, steering: wire.Steering | None, *, large: bool
) -> Turn[Any]:
    setup, grounding = episode.setup, episode.setup.request.grounding
    conditions = Conditions(
        setup.seed,
        episode.steps + 1,
        steering or episode.steering,
        setup.strict,
        invents=large and grounding == "checked",
        large=large,
        checked=grounding == "checked",
        has_model=grounding != "rules",
    )
    return setup.world.prepare(episode.state, action, conditions)


async def _commit(world: World[Any], turn: Turn[Any], answer: str) -> Any:
    state = world.commit(turn, answer)
    return await asyncio.to_thread(audit) if (audit := world.audit(state)) else state


def _reward(episode: Episode, success: bool, progress: float) -> float:
    """Progress never falls, so no subgoal pays twice. A win pays what is left of 1."""
    shaping = episode.setup.request.shaping
    if success:
        return 1 - shaping * (episode.progress - episode.setup.first_progress)
    return shaping * (progress - episode.progress)


def _check_steering(
    steering: wire.Steering, world: World[Any], backend: Backend, grounding: wire.Grounding
) -> None:
    if grounding == "rules" and not world.has_rules:
        raise InvalidRequestError(f"`{world.name}` has no rules; ask for `checked` or `free`")
    if not backend.large and (why := world.cannot_follow(steering)):
        raise InvalidRequestError(f"the model of `{world.name}` takes no `style` or `noise`: {why}")
    if steering.directives and (grounding == "rules" or not backend.large):
        writer = "the rules" if grounding == "rules" else f"the small model {backend.name}"
        raise InvalidRequestError(
            f"directives need a model that follows instructions, and {writer} cannot; "
            "use `style`, `noise` and `faults`, or serve a large model"
        )
    for fault in steering.faults:
        if fault.tool is not None and fault.tool not in world.tool_names():
            raise InvalidRequestError(
                f"a fault names the tool `{fault.tool}`, which `{world.name}` lacks; "
                f"it has: {', '.join(sorted(world.tool_names()))}"
            )


def _info(
    observation: Observation, reason: str | None, success: bool, progress: float, *, trace: bool
) -> wire.Info:
    info: wire.Info = {
        "success": success,
        "progress": float(progress),
        "valid": reason is None,
        "reason": reason,
        "source": observation.source,
        "consistent": observation.consistent,
        "anchored": observation.anchored,
        "confidence": observation.confidence,
    }
    return info | {"trace": observation.frames} if trace else info
