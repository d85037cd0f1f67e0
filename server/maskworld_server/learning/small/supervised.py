"""Supervised training of one small model for several worlds, under the flags of `learn`."""

import itertools
import math
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from maskworld.errors import InvalidRequestError
from maskworld_envs import Turn, World
from maskworld_server.backends.loading import folder_of, is_small, is_transcript_model
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.learning.config import LearnConfig
from maskworld_server.learning.datasets import dataset_of
from maskworld_server.learning.small import trainer
from maskworld_server.learning.small.trainer import TrainConfig
from maskworld_server.progress import training_bar

DEFAULT_MINUTES = 10
MIN_STEPS = 400
MAX_EPOCHS = 120
LEARNING_RATE_FROM_BASE = 0.004


def train_small(config: LearnConfig, worlds: Sequence[World[Any]], out: Path) -> None:
    """Train from scratch or from `config.base`. Each world has an equal share of every batch."""
    is_pretraining = config.stage == "pretrain"
    samplers = [dataset_of(w).turn_sampler(informative_only=is_pretraining) for w in worlds]

    def draw(rng: random.Random, count: int) -> list[Turn[Any]]:
        per_world = math.ceil(count / len(samplers))
        return list(itertools.chain.from_iterable(s.draw(rng, per_world) for s in samplers))

    torch.set_num_threads(config.threads or 1)
    turns = [turn for sampler in samplers for turn in sampler.for_vocabulary]
    base = load_base(config.base) if config.base else None
    default_rate = LEARNING_RATE_FROM_BASE if base else TrainConfig.learning_rate
    training = TrainConfig(
        steps=config.steps or max(MIN_STEPS, MAX_EPOCHS * len(turns) // TrainConfig.batch_size),
        minutes=config.minutes_or(DEFAULT_MINUTES),
        learning_rate=config.learning_rate or default_rate,
        seed=config.seed,
    )
    model = trainer.extended(base, turns, training) if base else trainer.untrained(turns, training)
    with training_bar("Training", "loss") as on_step:
        trainer.fit(model, draw, out, [] if is_pretraining else plays(worlds), training, on_step)


def load_base(base: str) -> SmallModel:
    if is_transcript_model(base):
        raise InvalidRequestError(
            f"`{base}` is of method `transcript`; only --stage rl goes on from it"
        )
    if not is_small(base):
        raise InvalidRequestError(f"`{base}` is no small model, and this stage trains no other")
    return SmallModel.load(folder_of(base))


def plays(worlds: Sequence[World[Any]]) -> list[str]:
    """Return the names to store in `SmallModel.plays`, for a model trained on these worlds."""
    return sorted({world.small_model or world.name for world in worlds})
