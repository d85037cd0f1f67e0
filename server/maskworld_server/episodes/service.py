"""Reset, step, fork and close, with no HTTP.

The store is the truth: a step counts once it is appended there, and only one append can be the
next. What this process holds is a cache, so any replica can take any step.
"""

import functools
import secrets
import time
import uuid
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

from maskworld import wire
from maskworld.errors import (
    ConflictError,
    EpisodeExpiredError,
    EpisodeNotFoundError,
    EpisodeOverError,
    InvalidRequestError,
    UnknownWorldError,
)
from maskworld_server.episodes import playing, records
from maskworld_server.episodes.episode import Episode, Hosted
from maskworld_server.episodes.records import Move, Opening
from maskworld_server.episodes.turns import Turns
from maskworld_server.monitoring.metrics import Metrics
from maskworld_server.stores.store import EXPIRIES_AT_ONCE, Log, Store


@dataclass(frozen=True)
class Limits:
    idle_seconds: float = 3600
    episodes: int = 100_000
    queue: int = 8192
    cached_episodes: int = 10_000


class Service:
    """An episode's id is its own to each `owner`, so no owner can name another's."""

    def __init__(
        self, hosted: Iterable[Hosted], store: Store, limits: Limits | None = None
    ) -> None:
        self.hosted = {entry.world.name: entry for entry in hosted}
        self.backends = {entry.backend for entry in self.hosted.values()}
        self.store, self.limits = store, limits or Limits()
        self.turns = Turns(self.limits.queue)
        self.metrics = Metrics(self.backends)
        self._cache: OrderedDict[str, tuple[str, Episode]] = OrderedDict()  # Longest idle first.
        self._looked_at: set[str] = set()
        # The members of a rollout group each ask for the same task.
        self._generate = functools.lru_cache(64)(self._generate_afresh)

    async def reset(self, request: wire.ResetRequest, owner: str = "") -> wire.ResetReply:
        episode_id = request.episode_id or uuid.uuid4().hex
        async with self.turns.at(key := _key(owner, episode_id)):
            opening, episode = self._begin(request)
            log = Log(_birth(), [opening.stored()])
            if await self.store.create([key], log, self.limits.episodes):
                self._remember(key, log.birth, episode)
            else:
                again, opening = opening, Opening.read((await self._read(key)).records[0])
                if not opening.is_repeated_by(again):
                    raise ConflictError(
                        f"episode {episode_id} exists, and was reset with other settings"
                    )
        return wire.ResetReply(
            episode_id=episode_id, observation=opening.observation, info=opening.info
        )

    async def step(self, request: wire.StepRequest, owner: str = "") -> wire.StepReply:
        started = time.perf_counter()
        async with self.turns.at(key := _key(owner, request.episode_id), interruptible=True):
            # Where the cache expects this very step, the append alone shows if it was right.
            known = self._cache.get(key)
            expected = known and request.step == known[1].steps + 1 and not known[1].over
            self.metrics.count_lookup(hit=known is not None)
            birth, episode = known if known and expected else await self._current(key)
            while not (reply := await self._earlier_reply(key, episode, request)):
                move, after = await playing.advance(episode, request)
                if await self.store.append(key, birth, after.steps, move.stored()):
                    self._remember(key, birth, after)
                    setup, seconds = after.setup, time.perf_counter() - started
                    self.metrics.count_step(setup.world.name, setup.backend.name, move, seconds)
                    return move.reply
                birth, episode = await self._current(key)
            return reply

    async def fork(self, request: wire.ForkRequest, owner: str = "") -> wire.ForkReply:
        family = uuid.uuid5(
            uuid.NAMESPACE_OID, f"{request.episode_id}/{request.request_id or uuid.uuid4()}"
        )
        ids = [f"{family.hex}-{number}" for number in range(request.count)]
        async with self.turns.at(key := _key(owner, request.episode_id)):
            log = await self._read(key)
            _, episode = await self._caught_up(key, log)
            twins, copy = [_key(owner, twin) for twin in ids], Log(_birth(), log.records)
            for twin in await self.store.create(twins, copy, self.limits.episodes):
                self._remember(twin, copy.birth, episode)
        return wire.ForkReply(episode_ids=ids)

    async def close(
        self, episode_id: str, owner: str = "", *, after_steps: bool = False
    ) -> wire.CloseReply:
        """Cancels a running step, or waits for it. Closing twice is no error: a retry is safe."""
        key = _key(owner, episode_id)
        if after_steps:
            async with self.turns.at(key):
                await self.store.delete(key)
        else:
            await self.store.delete(key)
            self.turns.interrupt(key)
        self._cache.pop(key, None)
        return wire.CloseReply(episode_id=episode_id, closed=True)

    async def transcript(self, episode_id: str, owner: str = "") -> wire.Transcript:
        log = await self._read(_key(owner, episode_id))
        return records.transcript(episode_id, log.records)

    async def state(self, episode_id: str, owner: str = "") -> wire.StateReply:
        async with self.turns.at(key := _key(owner, episode_id)):
            _, episode = await self._current(key)
        return wire.StateReply(step=episode.steps, facts=episode.setup.world.facts(episode.state))

    async def expire(self) -> int:
        """Drops the idle episodes, and says how many. Waiting for a slow model is not idling."""
        count = 0
        while True:
            in_use = self._looked_at | set(self.turns.busy)
            expired = await self.store.expire(self.limits.idle_seconds, in_use)
            self._looked_at -= in_use
            for key in expired:
                self._cache.pop(key, None)
            count += len(expired)
            if len(expired) < EXPIRIES_AT_ONCE:
                return count

    async def shut_down(self) -> None:
        for backend in self.backends:
            await backend.close()
        await self.store.close()

    def _host(self, name: str) -> Hosted:
        if name not in self.hosted:
            raise UnknownWorldError(f"no world `{name}`; this server has: {', '.join(self.hosted)}")
        return self.hosted[name]

    def _generate_afresh(self, name: str, seed: int, split: wire.Split, level: float) -> wire.Task:
        return self.hosted[name].world.generate(seed, split=split, difficulty=level)

    def _begin(self, request: wire.ResetRequest) -> tuple[Opening, Episode]:
        task = request.task
        hosted = self._host(name := request.world or (task.world if task else "household"))
        if task and task.world != name:
            raise InvalidRequestError(f"the task belongs to `{task.world}`, not to `{name}`")
        seed = secrets.randbits(31) if request.seed is None else request.seed
        task = task or self._generate(name, seed, request.split, request.difficulty)
        return playing.begin(hosted, request, task, seed)

    async def _read(self, key: str, start: int = 0) -> Log:
        if log := await self.store.read(key, start):
            self._looked_at.add(key)
            return log
        self._cache.pop(key, None)
        episode_id = key.partition("/")[2]
        if await self.store.has_expired(key):
            raise EpisodeExpiredError(
                f"episode {episode_id} expired after {self.limits.idle_seconds:g} idle seconds"
            )
        raise EpisodeNotFoundError(f"there is no episode {episode_id}; reset to start one")

    async def _current(self, key: str) -> tuple[str, Episode]:
        if known := self._cache.get(key):
            birth, episode = known
            news = await self._read(key, episode.steps + 1)
            if news.birth == birth:
                return await self._replayed(key, episode, news)
        return await self._caught_up(key, await self._read(key))

    async def _caught_up(self, key: str, whole: Log) -> tuple[str, Episode]:
        birth, episode = self._cache.get(key, (None, None))
        if episode is None or birth != whole.birth:
            opening = Opening.read(whole.records[0])
            hosted = self._host(opening.task.world)
            episode = playing.at_opening(hosted, opening, hosted.world.start(opening.task))
        news = Log(whole.birth, whole.records[episode.steps + 1 :])
        return await self._replayed(key, episode, news)

    async def _replayed(self, key: str, episode: Episode, news: Log) -> tuple[str, Episode]:
        for move in map(Move.read, news.records):
            episode = await playing.replay(episode, move)
        self._remember(key, news.birth, episode)
        return news.birth, episode

    def _remember(self, key: str, birth: str, episode: Episode) -> None:
        self._cache[key] = (birth, episode)
        self._cache.move_to_end(key)
        if len(self._cache) > self.limits.cached_episodes:
            self._cache.popitem(last=False)

    async def _earlier_reply(
        self, key: str, episode: Episode, request: wire.StepRequest
    ) -> wire.StepReply | None:
        """The reply that `request` has already had. Raises if it can neither repeat nor go next."""
        if number := episode.step_repeated_by(request):
            stored = (await self._read(key, number)).records
            earlier = Move.read(stored[0]) if stored else None
            if not earlier or (earlier.action, earlier.steering) != (
                request.action,
                request.steering,
            ):
                raise ConflictError(f"step {number} was taken with another action or steering")
            return earlier.reply
        if episode.over:
            raise EpisodeOverError(
                f"the episode ended at step {episode.steps}; reset to start another"
            )
        if request.step not in (None, episode.steps + 1):
            raise ConflictError(f"the next step is {episode.steps + 1}, not {request.step}")
        return None


def _key(owner: str, episode_id: str) -> str:
    return f"{owner}/{episode_id}"


def _birth() -> str:
    return secrets.token_hex(8)
