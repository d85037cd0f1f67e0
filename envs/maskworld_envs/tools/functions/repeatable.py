"""Pins the clock and the random numbers of a whole process, so that its code can be replayed."""

import contextlib
import datetime
import os
import random
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

_seed_generator = random.Random.seed


class Randomness:
    """Seeds `random`, NumPy, and `os.urandom`, from which `uuid` and `secrets` draw."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._entropy: random.Random | None = None
        os.urandom = random._urandom = self._urandom  # type: ignore[attr-defined]
        random.Random.seed = _seed_from_urandom  # type: ignore[method-assign,assignment]
        random.seed(seed)
        np.random.seed(zlib.crc32(seed.encode(errors="replace")))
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


def _seed_from_urandom(generator: random.Random, a: Any = None, version: int = 2) -> None:
    """Replace `Random.seed`, which otherwise asks the system directly if it is given no seed."""
    _seed_generator(generator, os.urandom(16) if a is None else a, version)


def _positions() -> object:
    """Return how far the global generators have got. NumPy's key changes at its first draw."""
    state: Any = np.random.get_state()
    return random.getstate(), state[1].tobytes()
