"""What is asked of a store. It keeps a log of records for each key, and knows no more of them."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import NamedTuple

from maskworld.errors import OverloadedError

REMEMBERED_EXPIRIES = 100_000
EXPIRIES_AT_ONCE = 256


class Log(NamedTuple):
    birth: str
    """Tells this log from an earlier one under the same key."""
    records: list[str]


class Store(ABC):
    """Each call is atomic, and returns once its change would survive the death of this process.

    Any of them may raise `StoreError`. The change may then have been made all the same.
    """

    name: str
    """Where it is, for messages. It holds no password."""

    @abstractmethod
    async def create(self, keys: Sequence[str], log: Log, most: int) -> list[str]:
        """Gives the log to each key that has none, and returns those keys.

        Raises `OverloadedError`, and creates none, if the store would hold over `most` logs.
        """

    @abstractmethod
    async def append(self, key: str, birth: str, number: int, record: str) -> bool:
        """Adds the record only if it would be number `number` of that very log."""

    @abstractmethod
    async def read(self, key: str, start: int = 0) -> Log | None:
        """The records from number `start` on."""

    @abstractmethod
    async def delete(self, key: str) -> None: ...

    @abstractmethod
    async def expire(self, idle_seconds: float, in_use: Collection[str]) -> list[str]:
        """Marks `in_use` as used now, then drops up to `EXPIRIES_AT_ONCE` idle logs."""

    @abstractmethod
    async def has_expired(self, key: str) -> bool: ...

    @abstractmethod
    async def count(self) -> int: ...

    @abstractmethod
    async def close(self) -> None: ...


def no_room(most: int) -> OverloadedError:
    return OverloadedError(
        f"at most {most} episodes may be live; close some, or see --max-episodes"
    )
