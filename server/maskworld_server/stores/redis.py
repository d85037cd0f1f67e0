"""Episodes in Redis or Valkey, which several replicas can share."""

import contextlib
import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import redis
import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from maskworld.errors import InvalidRequestError, StoreError, StoreFullError
from maskworld_server.coalescing import Coalescer
from maskworld_server.stores.store import EXPIRIES_AT_ONCE, REMEMBERED_EXPIRIES, Log, Store, no_room

FORMAT_VERSION = 1
_PREFIX = f"maskworld:{FORMAT_VERSION}:"
_SCRIPT = Path(__file__).with_suffix(".lua").read_text()
_SETTINGS: dict[str, Any] = {"socket_timeout": 10, "socket_connect_timeout": 2, "protocol": 2}

_log = logging.getLogger("maskworld")


class RedisStore(Store):
    def __init__(self, url: str) -> None:
        self.name = re.sub(r"(?<=//).*@|\?.*", "", url)
        self._greet(url)
        # No retry here: the client's own repeat finds out whether a change was made.
        self._redis = redis.asyncio.from_url(
            url, decode_responses=True, retry=Retry(NoBackoff(), 0), **_SETTINGS
        )
        self._script = self._redis.register_script(_SCRIPT)
        self._calls = Coalescer[Sequence[Any], Any](self._send)

    async def create(self, keys: Sequence[str], log: Log, most: int) -> list[str]:
        call = ("create", most, len(keys), *keys, log.birth, *log.records)
        if (new := await self._calls.submit(call)) is None:
            raise no_room(most)
        return list(new)

    async def append(self, key: str, birth: str, number: int, record: str) -> bool:
        return bool(await self._calls.submit(("append", key, birth, number, record)))

    async def read(self, key: str, start: int = 0) -> Log | None:
        found = await self._calls.submit(("read", key, start))
        return Log(*found) if found else None

    async def delete(self, key: str) -> None:
        await self._calls.submit(("delete", key))

    async def expire(self, idle_seconds: float, in_use: Collection[str]) -> list[str]:
        call = ("expire", idle_seconds, EXPIRIES_AT_ONCE, REMEMBERED_EXPIRIES, *in_use)
        return list(await self._calls.submit(call))

    async def has_expired(self, key: str) -> bool:
        return await self._calls.submit(("has_expired", key)) is not None

    async def count(self) -> int:
        return int(await self._calls.submit(("count",)))

    async def close(self) -> None:
        await self._redis.aclose()

    def _greet(self, url: str) -> None:
        try:
            with redis.from_url(url, **_SETTINGS) as connection:
                connection.ping()
                with contextlib.suppress(redis.ResponseError):  # A hosted one may not say.
                    if not connection.info("persistence").get("aof_enabled", True):
                        _log.warning("%s has `appendonly no`: its crash loses steps", self.name)
        except (redis.RedisError, ValueError) as error:
            raise InvalidRequestError(f"cannot keep episodes in {self.name}: {error}") from None

    async def _send(self, calls: list[Sequence[Any]]) -> list[Any]:
        try:
            async with self._redis.pipeline(transaction=False) as pipeline:
                for call in calls:
                    await self._script([_PREFIX], call, pipeline)
                results = await pipeline.execute(raise_on_error=False)
        except (redis.RedisError, OSError) as error:
            raise self._failure(error) from error
        return [self._failure(r) if isinstance(r, Exception) else r for r in results]

    def _failure(self, error: Exception) -> StoreError:
        # The library quotes the failed command, which here would be somebody's episode.
        cause = str(error).rpartition("caused error: ")[2][:200] or type(error).__name__
        if "maxmemory" in cause or "No space left" in cause:
            return StoreFullError(f"the store {self.name} is full: {cause}")
        return StoreError(f"the store {self.name} failed: {cause}")
