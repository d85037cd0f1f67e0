"""Keeps the pauses of Python's cycle collector short.

A full collection visits every object, which takes a second with thousands of cached episodes. So
whatever survives a slow one is frozen: it is not visited again, and reference counting still frees
it. Frozen cycles would leak, so once an hour a collection visits everything.
"""

import gc
import time

_MAX_PAUSE_SECONDS = 0.02
_SECONDS_BETWEEN_THAWS = 3600
_OLDEST_GENERATION = 2
_THRESHOLDS = (10_000, 1, 3)
"""These let a batch's temporary objects die before a young collection visits them.

Full collections come after about 80,000 new objects, as they do by default.
"""


class _Freezer:
    """This `gc` callback freezes the survivors of a slow full collection."""

    def __init__(self) -> None:
        self._started, self._thawed = 0.0, time.monotonic()

    def __call__(self, phase: str, info: dict[str, int]) -> None:
        if info["generation"] != _OLDEST_GENERATION:
            return
        if phase == "start":
            self._started = time.thread_time()
            if time.monotonic() > self._thawed + _SECONDS_BETWEEN_THAWS:
                self._thawed = time.monotonic()
                gc.unfreeze()
        elif time.thread_time() > self._started + _MAX_PAUSE_SECONDS:
            gc.freeze()


def keep_collections_short() -> None:
    """Tune the collector for the whole process. Call it once the worlds and models are loaded."""
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)
    gc.callbacks.append(_Freezer())
