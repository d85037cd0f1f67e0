"""Chooses the order in which unseeded resets play a task list."""

import random
import secrets
from collections.abc import Iterable


class TaskSampler:
    """Samples task indices without replacement, and reshuffles after each epoch.

    The order is a function of the seed, so restoring `position` undoes a draw.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self.restart(secrets.randbits(31))

    def restart(self, seed: int, played: Iterable[int] = ()) -> None:
        """Start a new epoch, in which the tasks of the seeds in `played` count as already drawn."""
        self._seed = seed
        self._played = {played_seed % self._size for played_seed in played}
        self._cached: tuple[int, list[int]] | None = None
        self.position = len(self._played)

    def draw(self) -> int:
        epoch, offset = divmod(self.position, self._size)
        if self._cached is None or self._cached[0] != epoch:
            self._cached = epoch, self._order(epoch)
        self.position += 1
        return self._cached[1][offset]

    def _order(self, epoch: int) -> list[int]:
        order = list(range(self._size))
        random.Random(f"{self._seed}/{epoch}").shuffle(order)
        if epoch == 0:
            order.sort(key=lambda index: index not in self._played)
        return order
