"""Reset, step, fork and close, with no HTTP. A step commits whole or not at all."""

import asyncio
import functools
import secrets
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from maskworld import wire
from maskworld.errors import (
    ConflictError,
    EpisodeNotFoundError,
    EpisodeOverError,
    InvalidRequestError,
    UnknownWorldError,
)
from maskworld_envs import Conditions, World
from maskworld_server.backends.backend import Backend
from maskworld_server.episodes.episode import Episode, EpisodeStore, Setup, Step
from maskworld_server.episodes.grounding import Observation, observe
from maskworld_server.episodes.tally import Tally


@dataclass(frozen=True)
class Hosted:
    world: World[Any]
    backend: Backend


class Service:
    def __init__(self, hosted: Iterable[Hosted], store: EpisodeStore) -> None:
        self.hosted = {entry.world.name: entry for entry in hosted}
        self.backends = {entry.backend for entry in self.hosted.values()}
        self.store = store
        self.tally = Tally()
        # The members of a rollout group each ask for the same task.
        self._generate = functools.lru_cache(64)(self._generate_afresh)

    def reset(self, request: wire.ResetRequest) -> wire.ResetReply:
        episode_id = request.episode_id or uuid.uuid4().hex
        if (episode := self.store.find(episode_id)) is None:
            self.store.put(episode := self._start(episode_id, request))
        elif _settings(episode.setup.request) != _settings(request):
            raise ConflictError(f"episode {episode_id} exists, and was reset with other settings")
        setup = episode.setup
        return wire.ResetReply(
            episode_id=episode_id, observation=setup.observation, info=setup.info
        )

    async def step(self, request: wire.StepRequest) -> wire.StepReply:
        episode = self.store.get(request.episode_id)
        async with episode.lock:
            if reply := _earlier_reply(episode, request):
                return reply
            task = episode.stepping = asyncio.current_task()
            try:
                return await self._advance(episode, request)
            except asyncio.CancelledError:
                if task is None or episode.stepping is task:  # Not by `close`.
                    raise
                task.uncancel()
                raise EpisodeNotFoundError(f"episode {episode.id} was closed in mid-step") from None
            finally:
                episode.stepping = None

    async def fork(self, request: wire.ForkRequest) -> wire.ForkReply:
        episode = self.store.get(request.episode_id)
        family = uuid.uuid5(
            uuid.NAMESPACE_OID, f"{episode.id}/{request.request_id or uuid.uuid4()}"
        )
        ids = [f"{family.hex}-{number}" for number in range(request.count)]
        async with episode.lock:
            for twin_id in ids:
                if self.store.find(twin_id) is None:
                    self.store.put(episode.fork(twin_id))
        return wire.ForkReply(episode_ids=ids)

    async def close(self, episode_id: str, *, after_steps: bool = False) -> wire.CloseReply:
        """Cancels a running step, or waits for it. Closing twice is no error: a retry is safe."""
        if episode := self.store.find(episode_id):
            if after_steps:
                await episode.lock.acquire()
                episode.lock.release()
            elif task := episode.stepping:
                episode.stepping = None
                task.cancel()
        self.store.remove(episode_id)
        return wire.CloseReply(episode_id=episode_id, closed=True)

    async def shut_down(self) -> None:
        for backend in self.backends:
            await backend.close()

    def _generate_afresh(self, name: str, seed: int, split: wire.Split, level: float) -> wire.Task:
        return self.hosted[name].world.generate(seed, split=split, difficulty=level)

    def _start(self, episode_id: str, request: wire.ResetRequest) -> Episode:
        task = request.task
        name = request.world or (task.world if task else "household")
        if name not in self.hosted:
            raise UnknownWorldError(f"no world `{name}`; this server has: {', '.join(self.hosted)}")
        if task and task.world != name:
            raise InvalidRequestError(f"the task belongs to `{task.world}`, not to `{name}`")
        world, backend = self.hosted[name].world, self.hosted[name].backend
        steering = request.steering or wire.Steering()
        _check_steering(steering, world, backend, request.grounding)

        seed = secrets.randbits(31) if request.seed is None else request.seed
        task = task or self._generate(name, seed, request.split, request.difficulty)
        state = world.start(task)
        opening = Observation(world.opening(state))
        info = _info(opening, None, False, world.progress(state), trace=request.trace)
        setup = Setup(
            request=request,
            world=world,
            backend=backend,
            task=task,
            seed=seed,
            strict=task.source is not None if request.strict is None else request.strict,
            briefing=world.briefing(state),
            observation=opening.text,
            info=info | world.hints(state, opening=True),
        )
        return Episode(episode_id, setup, state, steering)

    async def _advance(self, episode: Episode, request: wire.StepRequest) -> wire.StepReply:
        setup, world, settings = episode.setup, episode.setup.world, episode.setup.request
        if request.steering:
            _check_steering(request.steering, world, setup.backend, settings.grounding)
        number, steering = len(episode.steps) + 1, request.steering or episode.steering
        conditions = Conditions(
            setup.seed,
            number,
            steering,
            setup.strict,
            invents=setup.backend.large and settings.grounding == "checked",
            large=setup.backend.large,
            has_model=settings.grounding != "rules",
        )

        turn = world.prepare(episode.state, request.action, conditions)
        observation = await observe(setup, turn, number)
        state = world.commit(turn, observation.text)
        if audit := world.audit(state):
            state = await asyncio.to_thread(audit)

        success, terminated = world.success(state), world.finished(state)
        progress = max(episode.progress, world.progress(state))
        reason = world.refusal(turn, observation.text)
        info = _info(observation, reason, success, progress, trace=settings.trace)
        reply = wire.StepReply(
            step=number,
            observation=world.observation(turn, observation.text),
            reward=_reward(episode, success, progress),
            terminated=terminated,
            truncated=not terminated and number >= settings.max_steps,
            info=info | world.hints(state, opening=False),
        )
        episode.state, episode.steering = state, steering
        episode.steps.append(Step(request.action, request.steering, request.request_id, reply))
        self.tally.count(world.name, setup.backend.name, observation.source)
        return reply


def _reward(episode: Episode, success: bool, progress: float) -> float:
    """Progress never falls, so no subgoal pays twice. A win pays what is left of 1."""
    shaping = episode.setup.request.shaping
    if success:
        return 1 - shaping * (episode.progress - float(episode.setup.info["progress"]))
    return shaping * (progress - episode.progress)


def _settings(request: wire.ResetRequest) -> list[Any]:
    return [getattr(request, name) for name in wire.ResetRequest.model_fields]


def _earlier_reply(episode: Episode, request: wire.StepRequest) -> wire.StepReply | None:
    """The reply that `request` has already had. Raises if it can neither repeat nor go next."""
    steps, number = episode.steps, request.step
    if number is None and request.request_id:
        repeats = (
            s.reply.step for s in reversed(steps[-64:]) if s.request_id == request.request_id
        )
        number = next(repeats, None)
    if number is not None and number <= len(steps):
        earlier = steps[number - 1]
        if (earlier.action, earlier.steering) != (request.action, request.steering):
            raise ConflictError(f"step {number} was taken with another action or steering")
        return earlier.reply
    if steps and (steps[-1].reply.terminated or steps[-1].reply.truncated):
        raise EpisodeOverError(f"the episode ended at step {len(steps)}; reset to start another")
    if number is not None and number != len(steps) + 1:
        raise ConflictError(f"the next step is {len(steps) + 1}, not {number}")
    return None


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
