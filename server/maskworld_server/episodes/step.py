"""Starts an episode, and takes a step. These functions store nothing."""

import asyncio
import hashlib
import itertools
import json
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from maskworld import wire
from maskworld.actions import ToolCall
from maskworld.errors import InvalidRequestError
from maskworld_envs import Conditions, Outcome, Turn, World
from maskworld_server.backends.backend import Backend
from maskworld_server.episodes.blocking import call_world
from maskworld_server.episodes.capabilities import (
    Audits,
    ExplainsLosses,
    HasExpert,
    LimitsSteering,
    NamesTools,
    RunsPython,
    Snapshots,
)
from maskworld_server.episodes.episode import Episode, Hosted, Setup
from maskworld_server.episodes.grounding import (
    StepConfig,
    StepResult,
    conditions_for,
    run_step,
)
from maskworld_server.episodes.judge_model import extracted_call
from maskworld_server.episodes.records import Opening, encode_move, settings_of
from maskworld_server.episodes.scripts import CallRunner, describe_calls, stored_calls
from maskworld_server.episodes.user_model import run_user_step
from maskworld_server.event_loop import pacing

Result = TypeVar("Result")

_MAX_TASK_CHARS_ON_THE_LOOP = 100_000


async def starting(
    work: Callable[[], Result], task_chars: int, world: World[Any] | None = None
) -> Result:
    """Run the work that starts a task: in a thread if it may be slow, and otherwise at once."""
    if world and world.blocks:
        return await call_world(world, work)
    if task_chars > _MAX_TASK_CHARS_ON_THE_LOOP:
        return await pacing.in_thread(work)
    return work()


def begin(
    hosted: Hosted, request: wire.ResetRequest, task: wire.Task, seed: int, generation: str
) -> tuple[Opening, Episode]:
    world = hosted.world
    _check_steering(request.steering or wire.Steering(), world, hosted.backend, request.grounding)
    try:
        state = first_state(world, task, request)
    except InvalidRequestError as error:
        raise InvalidRequestError(f"task `{task.id}`: {error}") from error
    text = world.opening(state)
    seen = StepResult(Outcome(text, state), text)
    info = _info(seen, False, world.progress(state), trace=request.trace)
    if request.expert_plan:
        info["expert_plan"] = _expert_plan(world, state)
    opening = Opening(
        digest=digest_of(world, state, state, None),
        settings=settings_of(request),
        task=task,
        task_was_given=request.task is not None,
        seed=seed,
        observation=text,
        info=info | world.hints(state, opening=True),
        hides_task_id=True,
    )
    return opening, at_opening(hosted, opening, generation, state)


def first_state(world: World[Any], task: wire.Task, settings: wire.ResetRequest) -> Any:
    state = world.start(task)
    if settings.action_format != "python":
        return state
    if not isinstance(world, RunsPython):
        raise InvalidRequestError(
            f"only tool worlds take Python actions, and `{world.name}` is none"
        )
    return world.with_shell(state)


def at_opening(hosted: Hosted, opening: Opening, generation: str, state: Any) -> Episode:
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
        hosted.user_model,
        hosted.judge_model,
    )
    digest = digest_of(world, state, state, None)
    return Episode(setup, generation, state, settings.steering or wire.Steering(), progress, digest)


async def advance(episode: Episode, request: wire.StepRequest) -> tuple[Episode, str, bytes]:
    """Take a step. Return the next episode, the step's record for the store, and its JSON reply."""
    setup, step, settings = episode.setup, episode.steps + 1, episode.setup.request
    if request.steering:
        _check_steering(request.steering, setup.world, setup.backend, settings.grounding)

    async def prepared(action: str) -> Turn[Any]:
        work = partial(prepare, episode, action, request.steering, large=setup.backend.large)
        return await call_world(setup.world, work)

    turn = await prepared(request.action)
    judged_as = None
    if setup.judge_model and turn.judge_prompt:
        judged_as = await extracted_call(setup.judge_model, turn.judge_prompt)
    if judged_as:
        turn = await prepared(str(judged_as))
    seeds = (zlib.crc32(f"{setup.seed}/{step}/{attempt}".encode()) for attempt in itertools.count())

    async def resolve(turn: Turn[Any], call: ToolCall | None = None) -> StepResult:
        size = settings.block_size
        if not size and turn.context and settings.grounding != "rules":
            size = setup.block_sizes.for_serving(turn.context)
        trace = settings.trace and call is None
        config = StepConfig(settings.grounding, seeds, settings.temperature, size, trace)
        if setup.user_model and turn.user_prompt and settings.grounding != "rules":
            result = await run_user_step(setup.world, setup.user_model, turn, settings.temperature)
        else:
            result = await run_step(setup.world, setup.backend, setup.briefing, turn, config)
        result.outcome.state = await audited(setup.world, result.outcome.state)
        return result

    if turn.script is None:
        result = await resolve(turn)
        return _conclude(episode, request, result, result.outcome.state, judged_as)
    conditions = conditions_of(episode, request.steering, large=setup.backend.large)
    runner = CallRunner(setup.world, conditions, resolve)
    outcome = await turn.script.run(runner.play)
    state = await audited(setup.world, outcome.state)
    return _conclude(episode, request, runner.result(outcome), state)


def prepare(
    episode: Episode, action: str, steering: wire.Steering | None, *, large: bool
) -> Turn[Any]:
    conditions = conditions_of(episode, steering, large=large)
    return episode.setup.world.prepare(episode.state, action, conditions)


def conditions_of(episode: Episode, steering: wire.Steering | None, *, large: bool) -> Conditions:
    """Return the next step's seed, steering and flags. Give `steering` if that step changes it."""
    setup, step, steering = episode.setup, episode.steps + 1, steering or episode.steering
    return conditions_for(
        setup.request.grounding, setup.seed, step, steering, strict=setup.strict, large=large
    )


async def audited(world: World[Any], state: Any) -> Any:
    """Return the state after the world's audit of it, if the world asks for one."""
    audit = world.audit(state) if isinstance(world, Audits) else None
    if audit is None:
        return state
    return await (call_world(world, audit) if world.blocks else asyncio.to_thread(audit))


def failed_checks(world: World[Any], state: Any) -> list[str]:
    """Return why a finished episode was lost, if it was, and if the world can say."""
    if world.success(state) or not isinstance(world, ExplainsLosses):
        return []
    return world.failed_checks(state)


def digest_of(world: World[Any], state: Any, previous: Any, digest: str | None) -> str | None:
    """Return the hash of `digest` and the state's snapshot, which is the chain's next link."""
    snapshot = world.snapshot(state, previous) if isinstance(world, Snapshots) else None
    if snapshot is None:
        return None
    return hashlib.sha256(json.dumps([digest, snapshot], default=str).encode()).hexdigest()[:16]


def _conclude(
    episode: Episode,
    request: wire.StepRequest,
    result: StepResult,
    state: Any,
    judged_as: ToolCall | None = None,
) -> tuple[Episode, str, bytes]:
    setup, number = episode.setup, episode.steps + 1
    world, settings = setup.world, setup.request
    success, terminated = world.success(state), bool(world.finished(state))
    progress = max(episode.progress, world.progress(state))
    truncated = not terminated and number >= settings.max_steps
    info = _info(result, success, progress, trace=settings.trace)
    info.update(world.hints(state, opening=False))
    if settings.expert_plan:
        info["expert_plan"] = _expert_plan(world, state)
    if judged_as:  # A replay takes this call from the stored reply, and so needs no model.
        info["judged_as"] = judged_as._asdict()
    if result.calls is not None:
        info["calls"] = describe_calls(result.calls)
    if world.reports_failed_checks and (terminated or truncated):
        info["failed_checks"] = failed_checks(world, state)
    reply = {
        "step": number,
        "observation": result.outcome.observation,
        "reward": float(_reward(episode, success, progress)),
        "terminated": terminated,
        "truncated": truncated,
        "info": info,
    }
    digest = digest_of(world, state, episode.state, episode.digest)
    calls = None if result.calls is None else stored_calls(result.calls)
    record, reply_json = encode_move(
        request, reply, result.answer, digest, large_model=setup.backend.large, calls=calls
    )
    after = episode.after(request, state, digest, info, terminated or truncated)
    return after, record, reply_json


def _expert_plan(world: World[Any], state: Any) -> list[str]:
    if not isinstance(world, HasExpert):
        raise InvalidRequestError(f"the world `{world.name}` has no expert")
    return world.expert_plan(state)


def _reward(episode: Episode, success: bool, progress: float) -> float:
    """Return the step's reward. No subgoal pays twice, and a win pays what is left of 1."""
    shaping = episode.setup.request.shaping
    if success:
        return 1 - shaping * (episode.progress - episode.setup.first_progress)
    return shaping * (progress - episode.progress)


def why_not_steerable(world: World[Any], backend: Backend, steering: wire.Steering) -> str | None:
    """Return why this model cannot follow the steering's style or noise, or None if it can."""
    if backend.large or not isinstance(world, LimitsSteering):
        return None
    return world.cannot_follow(steering)


def _check_steering(
    steering: wire.Steering, world: World[Any], backend: Backend, grounding: wire.Grounding
) -> None:
    if grounding == "rules" and not world.has_rules:
        raise InvalidRequestError(f"`{world.name}` has no rules; ask for `checked` or `free`")
    if why := why_not_steerable(world, backend, steering):
        raise InvalidRequestError(f"the model of `{world.name}` takes no `style` or `noise`: {why}")
    if steering.directives and (grounding == "rules" or not backend.large):
        writer = "the rules" if grounding == "rules" else f"the small model {backend.name}"
        raise InvalidRequestError(
            f"directives need a model that follows instructions, and {writer} cannot; "
            "use `style`, `noise` and `faults`, or serve a large model"
        )
    for fault in steering.faults:
        if fault.kind == "lost_reply" and not world.can_lose_replies:
            raise InvalidRequestError(f"only tool worlds take `lost_reply`; `{world.name}` is none")
        tools = world.tool_names() if isinstance(world, NamesTools) else frozenset()
        if fault.tool is not None and fault.tool not in tools:
            raise InvalidRequestError(
                f"a fault names the tool `{fault.tool}`, which `{world.name}` lacks; "
                f"it has: {', '.join(sorted(tools))}"
            )


def _info(result: StepResult, success: bool, progress: float, *, trace: bool) -> wire.Info:
    info: wire.Info = {
        "success": success,
        "progress": float(progress),
        "valid": result.outcome.valid,
        "reason": result.outcome.reason,
        "source": result.source,
        "consistent": result.consistent,
        "anchored": result.anchored,
        "confidence": round(result.confidence, 2),
    }
    return info | {"trace": list(result.frames)} if trace else info
