"""Pins the clock and the random numbers of a whole process, so that its code can be replayed."""

import contextlib
import datetime
import os
import random
import sys
import zlib
from collections.abc import Iterator


class Randomness:
    """Seeds `random`, NumPy and `os.urandom`, from which `uuid` and `secrets` draw."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._entropy: random.Random | None = None
        os.urandom = random._urandom = self._urandom  # type: ignore[attr-defined]
        random.seed(seed)
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed(zlib.crc32(seed.encode()))
        self._start = _positions()

    def was_used(self) -> bool:
        return self._entropy is not None or _positions() != self._start

    def _urandom(self, size: int, /) -> bytes:
        self._entropy = self._entropy or random.Random(f"entropy/{self._seed}")
        return self._entropy.randbytes(size)


@contextlib.contextmanager
def pinned(today: datetime.date, seed: str) -> Iterator[None]:
    """Stop the clock at noon UTC for the block, and seed the random numbers."""
    import time_machine  # It imports pytest if that is installed, so the server must not load it.

    Randomness(seed)
    noon = datetime.datetime.combine(today, datetime.time(12), datetime.UTC)
    with time_machine.travel(noon.timestamp(), tick=False):
        yield


def _positions() -> object:
    """Return how far the global generators have got."""
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and numpy.get_state()[1].tobytes()
