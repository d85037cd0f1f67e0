"""Supervised training of a small model on a world's turns."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from maskworld_envs import Turn, World
from maskworld_server.backends.devices import choose_device
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.backends.vocabulary import Vocabulary
from maskworld_server.engine.transformer import Shape, Transformer
from maskworld_server.learning.checkpoint import Checkpoint, fingerprint
from maskworld_server.learning.datasets import GeneratedDataset
from maskworld_server.learning.loop import LoopConfig, OnStep, TrainingLoop, optimizer_step
from maskworld_server.learning.muon import Muon
from maskworld_server.learning.rows import Row, by_length
from maskworld_server.learning.small.objective import (
    EncodedTurn,
    Objective,
    noised_row,
    token_losses,
)

WARMUP_STEPS = 50
NOMINAL_REPLY_TOKENS = 16
"""The loss is divided by this constant, since a row's own length would favour short replies."""


@dataclass(frozen=True)
class TrainConfig:
    """Checkpoints store these fields by name, so renaming one stops old runs from resuming."""

    steps: int = 6000
    batch_size: int = 64
    width: int = 96
    layers: int = 4
    heads: int = 4
    mlp_width: int = 192
    learning_rate: float = 0.008
    round_steps: int = 50
    """Each round draws fresh episodes and ends with a checkpoint."""
    vocabulary_examples: int = 80_000
    seed: int = 0
    minutes: float = math.inf
    """This can end the run before `steps`. The weights then depend on the machine's speed."""
    objective: Objective = "both"


Draw = Callable[[random.Random, int], Sequence[Turn[Any]]]
"""`draw(rng, count)` samples about `count` training turns."""


def train(world: World[Any], out: Path, config: TrainConfig, on_step: OnStep) -> None:
    """Train a new model on episodes that `world` generates."""
    draw = GeneratedDataset(world).draw
    sample = draw(random.Random(config.seed), config.vocabulary_examples)
    fit(untrained(sample, config), draw, out, [world.small_model or world.name], config, on_step)


def fit(
    model: SmallModel,
    draw: Draw,
    out: Path,
    plays: Sequence[str],
    config: TrainConfig,
    on_step: OnStep,
) -> None:
    """Train `model` on turns from `draw`, and save it in `out` as a model for `plays`."""
    network = model.network.to(choose_device())
    optimizers = muon_and_adamw(network, config.learning_rate)
    run = {"plays": plays, "start": fingerprint(network, model.vocabulary.phrases)}
    checkpoint = Checkpoint(out, run | asdict(config), network, optimizers)
    schedule = LoopConfig(
        steps=config.steps,
        minutes=config.minutes,
        warmup_steps=WARMUP_STEPS,
        checkpoint_steps=config.round_steps,
    )
    loop = TrainingLoop(checkpoint, schedule, on_step)
    batches = _batches(model, draw, config, loop.step)
    for _ in loop:
        loss = _backward(network, next(batches))
        optimizer_step(network, optimizers)
        loop.report(loss)
    replace(model, plays=tuple(plays)).save(out)
    checkpoint.delete()


def muon_and_adamw(network: Transformer, learning_rate: float) -> list[torch.optim.Optimizer]:
    """Use Muon for the layers' matrices, and AdamW at half the rate for embeddings and norms."""
    matrices = [p for p in network.layers.parameters() if p.ndim == 2]
    others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    return [
        Muon(matrices, learning_rate, weight_decay=0.03),
        torch.optim.AdamW(others, learning_rate / 2, (0.9, 0.98), weight_decay=0),
    ]


def untrained(turns: Sequence[Turn[Any]], config: TrainConfig) -> SmallModel:
    """Return a model with random weights, and a vocabulary learned from `turns`."""
    vocabulary = _vocabulary(turns)
    shape = Shape(
        vocab_size=len(vocabulary),
        hidden_size=config.width,
        intermediate_size=config.mlp_width,
        num_hidden_layers=config.layers,
        num_attention_heads=config.heads,
        num_key_value_heads=config.heads,
        head_dim=config.width // config.heads,
    )
    torch.manual_seed(config.seed)
    network = Transformer(shape)
    torch.nn.init.normal_(network.embed_tokens.weight, std=config.width**-0.5)
    for name, weight in network.named_parameters():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            torch.nn.init.zeros_(weight)
    return SmallModel(network, vocabulary)


def extended(model: SmallModel, turns: Sequence[Turn[Any]], config: TrainConfig) -> SmallModel:
    """Return a copy of a trained model, with new embeddings for the phrases that it lacks."""
    known, old = model.vocabulary, model.network.state_dict()
    new = [phrase for phrase in _vocabulary(turns).phrases if phrase not in known.ids]
    torch.manual_seed(config.seed)
    rows = old["embed_tokens.weight"]
    rows = torch.cat([rows, torch.randn(len(new), rows.size(1)) * rows.size(1) ** -0.5])
    network = Transformer(replace(model.network.shape, vocab_size=len(rows)))
    network.load_state_dict(old | {"embed_tokens.weight": rows, "lm_head.weight": rows})
    return SmallModel(network, Vocabulary([*known.phrases, *new]))


def _vocabulary(turns: Sequence[Turn[Any]]) -> Vocabulary:
    pins = (tuple(part for part in turn.canvas if isinstance(part, str)) for turn in turns)
    return Vocabulary.learn(
        (turn.context for turn in turns if turn.context),
        itertools.chain(pins, (text for turn in turns for text in turn.wording)),
    )


def _batches(
    model: SmallModel, draw: Draw, config: TrainConfig, first_step: int
) -> Iterator[list[Row]]:
    """Draw a round's turns at once and shuffle them, so that a batch mixes many episodes."""
    max_position = model.network.shape.max_position_embeddings
    for step in range(first_step, config.steps, config.round_steps):
        steps = min(config.round_steps, config.steps - step)
        rng = random.Random(f"{config.seed}/{step}")
        examples = (
            EncodedTurn.of(t, model.vocabulary) for t in draw(rng, steps * config.batch_size)
        )
        rows = [noised_row(example, rng, config.objective) for example in examples]
        rows = [row for row in rows if row["position"].max() < max_position]
        rng.shuffle(rows)
        for index in range(steps):
            yield rows[index::steps]


def _backward(network: Transformer, rows: list[Row]) -> float:
    """Accumulate one batch's gradients, and return its loss."""
    total = 0.0
    for bucket in by_length(rows):
        loss = token_losses(network, bucket).sum() / (NOMINAL_REPLY_TOKENS * len(rows))
        loss.backward()  # type: ignore[no-untyped-call]
        total += loss.item()
    return total
