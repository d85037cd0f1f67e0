"""Which workers are ready, and which of them has each episode, in memory that they all share.

A placement is only a hint that keeps the caches warm. The store decides what happened, so a lost
update or a hash collision costs a replay and nothing else. That is why the table needs no lock.
"""

import mmap
import zlib
from collections.abc import Sequence
from pathlib import Path

from maskworld_server.serving.config import MAX_WORKERS

_SLOTS = 1 << 20


class Placement:
    """Maps a file that has a flag for each worker, and then a slot for each hash of a key.

    A slot is one byte, which holds a worker's number plus one.
    """

    def __init__(self, path: Path) -> None:
        with path.open("a+b") as file:
            file.truncate(MAX_WORKERS + _SLOTS)
            self._table = mmap.mmap(file.fileno(), 0)
        self._turn = 0

    def ready_workers(self) -> list[int]:
        flags = self._table[:MAX_WORKERS].rstrip(b"\0")
        return [worker for worker, is_ready in enumerate(flags) if is_ready]

    def add_worker(self, worker: int) -> None:
        """Mark the worker as ready. Every episode is placed anew, so that it gets its share."""
        self._table[worker] = 1
        self._table[MAX_WORKERS:] = bytes(_SLOTS)

    def remove_worker(self, worker: int) -> None:
        self._table[worker] = 0

    def place(
        self, keys: Sequence[str], ready: Sequence[int], *, new: Sequence[str] = ()
    ) -> dict[str, int]:
        """Return a ready worker for each of the episodes that one request names.

        An episode stays with its worker. One that is `new`, or has lost its worker, goes to the
        worker with the fewest of these episodes, since a batch lasts as long as its largest share.
        """
        table, workers, homeless = self._table, {}, list(new)
        self._turn = (self._turn + 1) % len(ready)  # Ties go round robin.
        shares = dict.fromkeys([*ready[self._turn :], *ready[: self._turn]], 0)
        for key in keys:
            if (worker := table[_slot(key)] - 1) in shares:
                workers[key] = worker
                shares[worker] += 1
            else:
                homeless.append(key)
        for key in homeless:
            worker = workers[key] = min(shares, key=shares.__getitem__)
            shares[worker] += 1
            table[_slot(key)] = worker + 1
        return workers


def _slot(key: str) -> int:
    return MAX_WORKERS + zlib.crc32(key.encode(errors="replace")) % _SLOTS
