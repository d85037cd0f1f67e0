"""Defines the interface of a store, which keeps an append-only log of records for each key."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

from maskworld.errors import OverloadedError

REMEMBERED_EXPIRIES = 100_000
EXPIRIES_AT_ONCE = 256


class Log(NamedTuple):
    """This is the result of reading a log. `length` counts all of its records."""

    generation: str
    """This id, which has no spaces, tells the log from an earlier one under the same key."""
    length: int
    records: list[str]
    """These are only the records that were asked for."""


class Entry(NamedTuple):
    """An entry's record is appended only if the log has this generation and `number` records."""

    key: str
    generation: str
    number: int
    record: str


class Store(ABC):
    """Each call is atomic, and returns once its change would survive the death of this process.

    Any of them may raise `StoreError`. The change may then have been made all the same.
    """

    name: str
    """This is the store's path or address, for messages. It holds no password."""

    @abstractmethod
    async def create(self, key: str, generation: str, record: str, max_logs: int) -> bool:
        """Start a log, unless the key has one. Raise `OverloadedError` past `max_logs` logs."""

    @abstractmethod
    async def fork(
        self, key: str, generation: str, forks: Sequence[str], their_generation: str, max_logs: int
    ) -> list[str] | None:
        """Give the log's records to each of `forks` that has no log, and return those keys.

        The records are shared, and are deleted with the last log that has them. Return None if the
        log is gone. Raise `OverloadedError`, and create none, past `max_logs` logs.
        """

    @abstractmethod
    async def append(self, entries: Sequence[Entry]) -> list[bool]:
        """Append each entry that comes next in its log, and return which of them did."""

    @abstractmethod
    async def read(self, key: str, start: int, count: int) -> Log | None:
        """Return up to `count` records, from number `start` on."""

    @abstractmethod
    async def delete(self, key: str) -> None: ...

    @abstractmethod
    async def touch(self, keys: Collection[str]) -> None:
        """Mark the logs as used now."""

    @abstractmethod
    async def expire(self, idle_seconds: float) -> list[str]:
        """Delete up to `EXPIRIES_AT_ONCE` idle logs, and return their keys."""

    @abstractmethod
    async def keep_time(self, seconds_between_calls: float) -> None:
        """Record a heartbeat. A gap between heartbeats is downtime, and is not counted as idle."""

    @abstractmethod
    async def has_expired(self, key: str) -> bool: ...

    @abstractmethod
    async def count(self) -> int: ...

    @abstractmethod
    async def close(self) -> None: ...


def no_room(max_logs: int) -> OverloadedError:
    return OverloadedError(
        f"at most {max_logs} episodes may be live; close some, or see --max-episodes"
    )
