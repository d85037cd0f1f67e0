"""Training turns from several worlds at once."""

import itertools
import math
import random
from collections.abc import Sequence
from typing import Any

from maskworld_envs import Turn, World
from maskworld_envs.learned.dataset import dataset_of
from maskworld_server.learning.small.trainer import Draw


class Mixture:
    """Each world has an equal share, however long its logs are."""

    def __init__(self, worlds: Sequence[World[Any]], *, informative_only: bool = False) -> None:
        self.for_vocabulary: list[Turn[Any]] = []
        self._draws: list[Draw] = []
        for world in worlds:
            sampler = dataset_of(world).turn_sampler(informative_only=informative_only)
            self._draws.append(sampler.draw)
            self.for_vocabulary += sampler.for_vocabulary

    def draw(self, rng: random.Random, count: int) -> list[Turn[Any]]:
        per_world = math.ceil(count / len(self._draws))
        return list(itertools.chain.from_iterable(draw(rng, per_world) for draw in self._draws))
