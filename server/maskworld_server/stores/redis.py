"""Keeps episodes in Redis or Valkey, which several replicas can share."""

import contextlib
import itertools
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
from maskworld_server.event_loop.coalescing import Coalescer
from maskworld_server.stores.store import (
    EXPIRIES_AT_ONCE,
    REMEMBERED_EXPIRIES,
    Entry,
    Log,
    Store,
    no_room,
)

_PREFIX = "maskworld:1:"  # Logs of format 1 are valid in format 2, so the prefix is unchanged.
_SCRIPT = Path(__file__).with_suffix(".lua").read_text()
_MAX_PIPELINED = 256  # A pipeline is encoded in one go, on the event loop.
_SETTINGS: dict[str, Any] = {"socket_timeout": 10, "socket_connect_timeout": 2, "protocol": 2}

_log = logging.getLogger("maskworld")


class RedisStore(Store):
    """Runs each operation atomically, as a call of the Lua script in `redis.lua`."""

    def __init__(self, url: str) -> None:
        self.name = re.sub(r"(?<=//).*@|\?.*", "", url)
        self._check_server(url)
        # Do not retry here. The client's retry is idempotent, and ours would not be.
        self._redis = redis.asyncio.from_url(
            url, decode_responses=True, retry=Retry(NoBackoff(), 0), **_SETTINGS
        )
        self._script = self._redis.register_script(_SCRIPT)
        self._calls = Coalescer[Sequence[Any], Any](self._send)

    async def create(self, key: str, generation: str, record: str, max_logs: int) -> bool:
        if (
            created := await self._calls.submit(("create", key, generation, record, max_logs))
        ) == "full":
            raise no_room(max_logs)
        return bool(created)

    async def fork(
        self, key: str, generation: str, forks: Sequence[str], their_generation: str, max_logs: int
    ) -> list[str] | None:
        new = await self._calls.submit(
            ("fork", key, generation, their_generation, max_logs, *forks)
        )
        if new == "full":
            raise no_room(max_logs)
        return None if new is None else list(new)

    async def append(self, entries: Sequence[Entry]) -> list[bool]:
        return list(map(bool, await self._calls.submit(("append", *itertools.chain(*entries)))))

    async def read(self, key: str, start: int, count: int) -> Log | None:
        found = await self._calls.submit(("read", key, start, count))
        return Log(*found) if found else None

    async def delete(self, key: str) -> None:
        await self._calls.submit(("delete", key))

    async def touch(self, keys: Collection[str]) -> None:
        await self._calls.submit(("touch", *keys))

    async def expire(self, idle_seconds: float) -> list[str]:
        call = ("expire", idle_seconds, EXPIRIES_AT_ONCE, REMEMBERED_EXPIRIES)
        return list(await self._calls.submit(call))

    async def keep_time(self, seconds_between_calls: float) -> None:
        await self._calls.submit(("keep_time", seconds_between_calls))

    async def has_expired(self, key: str) -> bool:
        return await self._calls.submit(("has_expired", key)) is not None

    async def count(self) -> int:
        return int(await self._calls.submit(("count",)))

    async def close(self) -> None:
        await self._redis.aclose()

    def _check_server(self, url: str) -> None:
        """Fail if the server is unreachable or may evict episodes. Warn if it is not durable."""
        try:
            with redis.from_url(url, **_SETTINGS) as connection:
                connection.ping()
                with contextlib.suppress(redis.ResponseError):  # Managed services may forbid INFO.
                    if not connection.info("persistence").get("aof_enabled", True):
                        _log.warning("%s has `appendonly no`: its crash loses steps", self.name)
                policy = _eviction_policy(connection)
        except (redis.RedisError, ValueError) as error:
            raise InvalidRequestError(f"cannot keep episodes in {self.name}: {error}") from None
        if policy is None:
            _log.warning("%s hides its `maxmemory-policy`: see that it is `noeviction`", self.name)
        # The `volatile-` policies evict only keys with a time to live, and ours have none.
        elif policy != "noeviction" and not policy.startswith("volatile-"):
            raise InvalidRequestError(
                f"cannot keep episodes in {self.name}: its `maxmemory-policy` is `{policy}`, "
                "which deletes live episodes when memory is full. Set it to `noeviction`"
            )

    async def _send(self, calls: list[Sequence[Any]]) -> list[Any]:
        """Send the calls in pipelines, and return a result or a `StoreError` for each."""
        results: list[Any] = []
        while pending := calls[len(results) :]:
            try:
                async with self._redis.pipeline(transaction=False) as pipeline:
                    for call in pending[:_MAX_PIPELINED]:
                        await self._script([_PREFIX], call, pipeline)
                    results += await pipeline.execute(raise_on_error=False)
            except (redis.RedisError, OSError) as error:
                results += [error] * len(pending)
        return [self._failure(r) if isinstance(r, Exception) else r for r in results]

    def _failure(self, error: Exception) -> StoreError:
        # The library quotes the failed command, which here would be somebody's episode.
        cause = str(error).rpartition("caused error: ")[2][:200] or type(error).__name__
        if "maxmemory" in cause or "No space left" in cause:
            return StoreFullError(f"the store {self.name} is full: {cause}")
        return StoreError(f"the store {self.name} failed: {cause}")


def _eviction_policy(connection: redis.Redis) -> str | None:
    """Ask both INFO and CONFIG for the policy, since a managed service may forbid either."""
    with contextlib.suppress(redis.ResponseError, KeyError):
        return str(connection.info("memory")["maxmemory_policy"])
    with contextlib.suppress(redis.ResponseError, KeyError):
        return str(connection.config_get("maxmemory-policy")["maxmemory-policy"])
    return None
