"""Resets, steps, forks and closes episodes, with no HTTP.

The store is the truth: a step counts once it is appended there, and only one append can be the
next. What this process holds is a cache, so any worker or replica can take any step.
"""

import secrets
import time
import uuid
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import to_json

from maskworld import wire
from maskworld.errors import ConflictError, EpisodeOverError, InvalidRequestError
from maskworld_server.episodes.batch import answer_batch
from maskworld_server.episodes.blocking import call_world
from maskworld_server.episodes.capabilities import ShowsFacts
from maskworld_server.episodes.episode import Episode, Hosted, find_host
from maskworld_server.episodes.given_tasks import GivenTasks
from maskworld_server.episodes.loading import Loader, new_generation
from maskworld_server.episodes.locks import EpisodeLocks
from maskworld_server.episodes.metrics import Metrics
from maskworld_server.episodes.records import Move, Opening, encode_task
from maskworld_server.episodes.step import advance, begin, failed_checks, starting
from maskworld_server.event_loop import pacing
from maskworld_server.event_loop.coalescing import Coalescer
from maskworld_server.stores.store import EXPIRIES_AT_ONCE, Entry, Store, no_room

_MAX_CACHED_TASKS = 64
_MAX_TOUCHED_AT_ONCE = 1024


@dataclass(frozen=True)
class Limits:
    idle_seconds: float = 3600
    episodes: int = 100_000
    queue: int = 8192
    cached_episodes: int = 10_000


class Service:
    """Serves the episodes of some worlds. Each `owner` has a namespace of episode ids of its own.

    Every method that uses a world is `time_sliced`, which is what keeps two threads out of it.
    """

    def __init__(
        self, hosted: Iterable[Hosted], store: Store, limits: Limits | None = None
    ) -> None:
        self.hosted = {entry.world.name: entry for entry in hosted}
        self.backends = {entry.backend for entry in self.hosted.values()}
        for entry in self.hosted.values():
            self.backends.update(filter(None, (entry.user_model, entry.judge_model)))
        self.store, self.limits = store, limits or Limits()
        self.locks = EpisodeLocks(self.limits.queue)
        self.metrics = Metrics(self.backends)
        self._loader = Loader(
            self.hosted, store, self.limits.cached_episodes, self.limits.idle_seconds
        )
        self._appends = Coalescer[Entry, bool](store.append)
        self._given_tasks = GivenTasks()
        # The members of a rollout group each ask for the same task.
        self._tasks: OrderedDict[tuple[str, int, wire.Split, float], wire.Task] = OrderedDict()

    @pacing.time_sliced
    async def reset(self, request: wire.ResetRequest, owner: str = "") -> wire.ResetReply:
        return await self._reset(request, owner)

    async def step(self, request: wire.StepRequest, owner: str = "") -> wire.StepReply:
        return wire.StepReply.model_validate_json(await self.step_as_json(request, owner))

    @pacing.time_sliced
    async def step_as_json(self, request: wire.StepRequest, owner: str = "") -> bytes:
        """Take a step, and return the reply's JSON, which was encoded once for the store."""
        return await self._step(request, owner)

    async def batch(self, requests: Sequence[Any], owner: str = "") -> list[bytes]:
        """Validate and answer resets, steps and closes. Return each reply or error as JSON."""

        async def answer(request: wire.BatchItem) -> bytes:
            if isinstance(request, wire.BatchStep):
                return await self._step(request, owner)
            if isinstance(request, wire.BatchReset):
                return to_json(await self._reset(request, owner))
            return to_json(await self._close(request.episode_id, owner, after_steps=True))

        return await answer_batch(requests, answer, self.metrics.count_failure)

    @pacing.time_sliced
    async def fork(self, request: wire.ForkRequest, owner: str = "") -> wire.ForkReply:
        family = uuid.uuid5(
            uuid.NAMESPACE_OID, f"{request.episode_id}/{request.request_id or uuid.uuid4()}"
        )
        ids = [f"{family.hex}-{number}" for number in range(request.count)]
        forks, created = [key_of(owner, fork) for fork in ids], None
        async with self.locks.hold(key := key_of(owner, request.episode_id)):
            while created is None:
                episode = await self._loader.current(key)
                copy = episode._replace(generation=new_generation(forked_at=episode.steps))
                created = await self.store.fork(
                    key, episode.generation, forks, copy.generation, self.limits.episodes
                )
            for fork in created:
                self._loader.remember(fork, copy)
        return wire.ForkReply(episode_ids=ids)

    @pacing.time_sliced
    async def close(self, episode_id: str, owner: str = "") -> wire.CloseReply:
        """Delete an episode, and cancel its running step. Closing it twice is no error."""
        return await self._close(episode_id, owner, after_steps=False)

    async def transcript(self, episode_id: str, owner: str = "") -> wire.Transcript:
        transcript, steps = await self.lazy_transcript(episode_id, owner)
        transcript.steps = [step async for step in steps]
        return transcript

    @pacing.time_sliced
    async def lazy_transcript(
        self, episode_id: str, owner: str = ""
    ) -> tuple[wire.Transcript, AsyncIterator[wire.TranscriptStep]]:
        """Return the transcript without its steps, and an iterator that reads those on demand."""
        log = await self._loader.read(key := key_of(owner, episode_id), 0, 1)
        opening = Opening.read(log.records[0])
        is_over = False
        if log.length > 1:
            last = (await self._move(key, log.generation, log.length - 1)).reply
            is_over = last.terminated or last.truncated
        head = opening.transcript(episode_id, is_over=is_over)
        moves = self._loader.moves(key, log.generation, 1, log.length)
        return head, (move.transcript_step() async for move in moves)

    async def step_count(self, episode_id: str, owner: str = "") -> int:
        return (await self._loader.read(key_of(owner, episode_id), 0, 0)).length - 1

    async def last_reply(self, episode_id: str, owner: str = "") -> wire.StepReply:
        """Return the reply to the episode's latest step. It must have taken one."""
        log = await self._loader.read(key := key_of(owner, episode_id), 0, 0)
        return (await self._move(key, log.generation, log.length - 1)).reply

    @pacing.time_sliced
    async def state(self, episode_id: str, owner: str = "") -> wire.StateReply:
        async with self.locks.hold(key := key_of(owner, episode_id)):
            episode = await self._loader.current(key)
        world, state = episode.setup.world, episode.state

        def describe() -> wire.StateReply:
            failed = failed_checks(world, state) if episode.over else []
            facts = world.facts(state) if isinstance(world, ShowsFacts) else {}
            return wire.StateReply(step=episode.steps, facts=facts, failed_checks=failed)

        return await pacing.in_thread(describe)

    async def expire(self) -> int:
        """Delete the idle episodes, and return their count. Waiting for a model is not idling."""
        count = 0
        while True:
            in_use = list(self._loader.looked_at.union(self.locks.busy))
            for start in range(0, len(in_use), _MAX_TOUCHED_AT_ONCE):
                await self.store.touch(keys := in_use[start : start + _MAX_TOUCHED_AT_ONCE])
                self._loader.looked_at.difference_update(keys)
            expired = await self.store.expire(self.limits.idle_seconds)
            async for key in pacing.paced(expired):
                self._loader.forget(key)
            count += len(expired)
            if len(expired) < EXPIRIES_AT_ONCE:
                return count

    async def queue_depth(self) -> int:
        """Bring the metrics up to date, and return how many requests are running or waiting."""
        self.metrics.count_engine_usage()
        return self.locks.depth

    async def shut_down(self) -> None:
        for backend in self.backends:
            await backend.close()
        await self.store.close()

    async def _reset(self, request: wire.ResetRequest, owner: str) -> wire.ResetReply:
        episode_id, hosted = request.episode_id or uuid.uuid4().hex, self._host_for(request)
        async with self.locks.hold(key := key_of(owner, episode_id)):
            # A repeat is looked for first, so that its task is not generated again.
            while not (opening := await self._earlier_opening(key, request)):
                if opening := await self._create(key, hosted, request):
                    break
        return wire.ResetReply(
            episode_id=episode_id, observation=opening.observation, info=opening.info
        )

    async def _step(self, request: wire.StepRequest, owner: str) -> bytes:
        started = time.perf_counter()
        async with self.locks.hold(key := key_of(owner, request.episode_id), interruptible=True):
            episode = self._loader.cached(key)
            self.metrics.count_lookup(hit=episode is not None)
            if episode is None or not _is_worth_trying(episode, request):
                episode = await self._loader.current(key)
            while not (earlier := await self._earlier_reply(key, episode, request)):
                after, record, reply = await advance(episode, request)
                if await self._appends.submit(Entry(key, after.generation, after.steps, record)):
                    self._loader.remember(key, after)
                    self.metrics.count_step(after, time.perf_counter() - started)
                    return reply
                episode = await self._loader.current(key)
            return to_json(earlier)

    async def _close(self, episode_id: str, owner: str, *, after_steps: bool) -> wire.CloseReply:
        key = key_of(owner, episode_id)
        if after_steps:
            async with self.locks.hold(key):
                await self.store.delete(key)
        else:
            await self.store.delete(key)
            self.locks.interrupt(key)
        self._loader.forget(key)
        return wire.CloseReply(episode_id=episode_id, closed=True)

    def _host_for(self, request: wire.ResetRequest) -> Hosted:
        task = request.task
        name = request.world or (task.world if task else "household")
        hosted = find_host(self.hosted, name)
        if task and task.world != name:
            raise InvalidRequestError(f"the task belongs to `{task.world}`, not to `{name}`")
        return hosted

    async def _generate(self, hosted: Hosted, seed: int, request: wire.ResetRequest) -> wire.Task:
        split, level = request.split, request.difficulty
        key = (hosted.world.name, seed, split, level)
        generate = partial(hosted.world.task_to_play, seed, split=split, difficulty=level)
        if hosted.world.blocks:  # Other requests go on meanwhile, so they cannot share this cache.
            return await call_world(hosted.world, generate)

        def cached_or_new() -> wire.Task:
            if key not in self._tasks:
                self._tasks[key] = generate()
            self._tasks.move_to_end(key)
            if len(self._tasks) > _MAX_CACHED_TASKS:
                self._tasks.popitem(last=False)
            return self._tasks[key]

        return cached_or_new() if key in self._tasks else await pacing.in_thread(cached_or_new)

    async def _earlier_opening(self, key: str, request: wire.ResetRequest) -> Opening | None:
        if not (log := await self.store.read(key, 0, 1)):
            return None
        self._loader.looked_at.add(key)
        opening = Opening.read(log.records[0])
        if not opening.is_repeated_by(request):
            raise ConflictError(
                f"episode {request.episode_id} exists, and was reset with other settings"
            )
        return opening

    async def _create(self, key: str, hosted: Hosted, request: wire.ResetRequest) -> Opening | None:
        """Start and store a new episode. Return None if another process has just done so."""
        await self._require_room(key)
        seed = secrets.randbits(31) if request.seed is None else request.seed
        task = request.task or await self._generate(hosted, seed, request)
        task_json, generation = encode_task(task), new_generation()
        opening, episode = await starting(
            lambda: begin(hosted, request, task, seed, generation), len(task_json), hosted.world
        )
        if request.task:
            await self._given_tasks.require_sound(hosted.world, task)
        record = opening.stored(task_json)
        if not await self.store.create(key, generation, record, self.limits.episodes):
            return None
        self._loader.remember(key, episode)
        return opening

    async def _require_room(self, key: str) -> None:
        """Refuse before a task is generated in vain. The store checks again as it creates it."""
        if await self.store.count() >= self.limits.episodes:
            await self.store.touch([key])  # A write waits for the closes of the same batch.
            if await self.store.count() >= self.limits.episodes:
                raise no_room(self.limits.episodes)

    async def _move(self, key: str, generation: str, number: int) -> Move:
        return Move.read((await self._loader.read(key, number, 1, generation)).records[0])

    async def _earlier_reply(
        self, key: str, episode: Episode, request: wire.StepRequest
    ) -> wire.StepReply | None:
        """Return the reply to a repeated request, or None for the next step. Raise on any other."""
        if number := episode.step_repeated_by(request):
            earlier = await self._move(key, episode.generation, number)
            if (earlier.action, earlier.steering) != (request.action, request.steering):
                raise ConflictError(f"step {number} was taken with another action or steering")
            return earlier.reply
        if episode.over:
            raise EpisodeOverError(
                f"the episode ended at step {episode.steps}; reset to start another"
            )
        if request.step not in (None, episode.steps + 1):
            raise ConflictError(f"the next step is {episode.steps + 1}, not {request.step}")
        return None


def _is_worth_trying(cached: Episode, request: wire.StepRequest) -> bool:
    """Return whether to step from a cached state without first asking the store if it is current.

    This is optimistic concurrency control: if the state was stale, the append fails. A step's
    number makes that unlikely, and a step with no model is cheap to take again.
    """
    is_low_risk = request.step is not None or cached.setup.request.grounding == "rules"
    return is_low_risk and cached.expects(request)


def key_of(owner: str, episode_id: str) -> str:
    """Return the episode's key in the store."""
    return f"{owner}/{episode_id}"
