"""Rebuilds episodes from the store's records, and keeps the recent ones in an LRU cache."""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

from maskworld.errors import EpisodeExpiredError, EpisodeNotFoundError
from maskworld_server.episodes import replaying
from maskworld_server.episodes.episode import Episode, Hosted, find_host
from maskworld_server.episodes.records import Move, Opening
from maskworld_server.episodes.step import starting
from maskworld_server.event_loop import pacing
from maskworld_server.stores.store import Log, Store

_PAGE_RECORDS = 32
_MAX_FORK_POINTS = 64


def new_generation(forked_at: int | None = None) -> str:
    """Return a new generation id. Forks that are created together share one, with their length."""
    token = secrets.token_hex(8)
    return token if forked_at is None else f"{token}@{forked_at}"


class Loader:
    def __init__(
        self, hosted: dict[str, Hosted], store: Store, capacity: int, idle_seconds: float
    ) -> None:
        self._hosted, self._store = hosted, store
        self._capacity, self._idle_seconds = capacity, idle_seconds
        self._cache: OrderedDict[str, Episode] = OrderedDict()  # Longest idle first.
        self._fork_points: OrderedDict[str, Episode] = OrderedDict()
        self._fork_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self.looked_at: set[str] = set()
        """These keys were read since they were last marked as used."""

    def cached(self, key: str) -> Episode | None:
        """Return the cached episode. It may be behind the store, or be an earlier generation."""
        return self._cache.get(key)

    def remember(self, key: str, episode: Episode) -> None:
        self._cache[key] = episode
        self._cache.move_to_end(key)
        if len(self._cache) > self._capacity:
            self._cache.popitem(last=False)

    def forget(self, key: str) -> None:
        self._cache.pop(key, None)

    async def current(self, key: str) -> Episode:
        """Return the episode as it is after its last stored step."""
        known, log = self.cached(key), await self.read(key, 0, 0)
        # The cache is ahead of a store that has lost its last writes.
        if known and known.generation == log.generation and known.steps < log.length:
            episode = known
        else:
            episode = await self._at_creation(key, log.generation)
        episode = await self._replayed(key, episode, log.length)
        self.remember(key, episode)
        return episode

    async def read(self, key: str, start: int, count: int, generation: str | None = None) -> Log:
        if log := await self._store.read(key, start, count):
            if generation not in (None, log.generation):
                raise EpisodeNotFoundError("the episode was closed while it was being read")
            self.looked_at.add(key)
            return log
        self.forget(key)
        episode_id = key.partition("/")[2]
        if await self._store.has_expired(key):
            raise EpisodeExpiredError(
                f"episode {episode_id} expired after {self._idle_seconds:g} idle seconds"
            )
        raise EpisodeNotFoundError(f"there is no episode {episode_id}; reset to start one")

    async def moves(self, key: str, generation: str, start: int, stop: int) -> AsyncIterator[Move]:
        """Yield the stored steps from `start` to `stop`, which are read a page at a time."""
        for first in range(start, stop, _PAGE_RECORDS):
            page = await self.read(key, first, min(_PAGE_RECORDS, stop - first), generation)
            async for record in pacing.paced(page.records):
                yield Move.read(record)

    async def _at_creation(self, key: str, generation: str) -> Episode:
        """Return the episode as it was created. Forks replay their common steps only once."""
        if not (forked_at := generation.partition("@")[2]):
            return await self._at_opening(key, generation)
        async with self._fork_locks.setdefault(generation, asyncio.Lock()):
            if generation not in self._fork_points:
                episode = await self._at_opening(key, generation)
                episode = await self._replayed(key, episode, int(forked_at) + 1)
                self._fork_points[generation] = episode
                if len(self._fork_points) > _MAX_FORK_POINTS:
                    self._fork_points.popitem(last=False)
            return self._fork_points[generation]

    async def _at_opening(self, key: str, generation: str) -> Episode:
        [record] = (await self.read(key, 0, 1, generation)).records
        opening = Opening.read(record)
        hosted = find_host(self._hosted, opening.task.world)
        return await starting(
            lambda: replaying.restart(hosted, opening, generation), len(record), hosted.world
        )

    async def _replayed(self, key: str, episode: Episode, length: int) -> Episode:
        async for move in self.moves(key, episode.generation, episode.steps + 1, length):
            episode = await replaying.replay(episode, move)
        return episode
