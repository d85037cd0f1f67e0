"""Trains a small model on a world's own practice steps. A stopped run goes on where it was."""

import itertools
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from maskworld.errors import InvalidRequestError
from maskworld_envs import Turn, World
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.backends.vocabulary import Vocabulary
from maskworld_server.engine.transformer import Shape, Transformer
from maskworld_server.training.muon import Muon
from maskworld_server.training.objective import Example, noised_row, summed_loss


@dataclass(frozen=True)
class Settings:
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


def train(
    world: World[Any], out: Path, settings: Settings, report: Callable[[int, float], None]
) -> None:
    """Writes the model to `out`, and tells `report` each step's number and loss."""
    model = _untrained(world, settings)
    network = model.network.to("cuda" if torch.cuda.is_available() else "cpu")
    matrices = [p for p in network.layers.parameters() if p.ndim == 2]
    others = [p for p in network.parameters() if all(p is not matrix for matrix in matrices)]
    optimisers = [
        Muon(matrices, settings.learning_rate, weight_decay=0.03),
        torch.optim.AdamW(others, settings.learning_rate / 2, (0.9, 0.98), weight_decay=0),
    ]
    checkpoint = _Checkpoint(out / "resume.safetensors", world.name, settings, network, optimisers)

    for first in range(checkpoint.restore(), settings.steps, settings.round_steps):
        steps = range(first, min(first + settings.round_steps, settings.steps))
        rng = random.Random(f"{settings.seed}/{first}")
        turns = _practice(world, rng, len(steps) * settings.batch_size)
        rows = [noised_row(Example.of(turn, model.vocabulary), rng) for turn in turns]
        rows = [row for row in rows if row[:, 1].max() < network.shape.max_position_embeddings]
        rng.shuffle(rows)
        for index, step in enumerate(steps):
            loss = _backward(network, rows[index :: len(steps)])
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            # Warm up, hold, then decay to nothing over the last 60%.
            pace = min((step + 1) / 50, 1, (1 - step / settings.steps) / 0.6)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * pace
                optimiser.step()
                optimiser.zero_grad()
            report(step + 1, loss)
        checkpoint.save(steps.stop)
        model.save(out, worlds=[world.small_model or world.name])
    checkpoint.path.unlink(missing_ok=True)


def _untrained(world: World[Any], settings: Settings) -> SmallModel:
    turns = _practice(world, random.Random(settings.seed), settings.vocabulary_examples)
    pins = (tuple(part for part in turn.canvas if isinstance(part, str)) for turn in turns)
    vocabulary = Vocabulary.learn(
        (turn.context for turn in turns if turn.context),
        itertools.chain(pins, (text for turn in turns for text in turn.wording)),
    )
    shape = Shape(
        vocab_size=len(vocabulary),
        hidden_size=settings.width,
        intermediate_size=settings.mlp_width,
        num_hidden_layers=settings.layers,
        num_attention_heads=settings.heads,
        num_key_value_heads=settings.heads,
        head_dim=settings.width // settings.heads,
    )
    torch.manual_seed(settings.seed)
    network = Transformer(shape)
    torch.nn.init.normal_(network.embed_tokens.weight, std=settings.width**-0.5)
    for name, weight in network.named_parameters():
        if name.endswith(("o_proj.weight", "down_proj.weight")):
            torch.nn.init.zeros_(weight)
    return SmallModel(network, vocabulary)


def _practice(world: World[Any], rng: random.Random, count: int) -> list[Turn[Any]]:
    episodes = (world.practice(rng.getrandbits(48)) for _ in itertools.count())
    turns = (turn for episode in episodes for turn in episode if turn.context)
    return list(itertools.islice(turns, count))


def _backward(network: Transformer, rows: list[np.ndarray]) -> float:
    total = 0.0
    for group in _by_length(rows):
        loss = summed_loss(network, group) / (16 * len(rows))
        loss.backward()  # type: ignore[no-untyped-call]
        total += loss.item()
    return total


def _by_length(rows: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Groups that need little padding. Their gradients add up, so each batch stays a fair mix."""
    group: list[np.ndarray] = []
    for row in sorted(rows, key=len):
        if len(group) * len(row) - sum(map(len, group)) > 160:
            yield group
            group = []
        group.append(row)
    yield group


@dataclass(frozen=True)
class _Checkpoint:
    path: Path
    world: str
    settings: Settings
    network: Transformer
    optimisers: list[torch.optim.Optimizer]

    @property
    def _run(self) -> str:
        return json.dumps({"version": 1, "world": self.world, **asdict(self.settings)})

    def save(self, step: int) -> None:
        tensors = self.network.published_weights()
        for name, weight in self.network.named_parameters():
            for optimiser in self.optimisers:
                state = optimiser.state.get(weight, {})
                tensors |= {f"{name}:{key}": value for key, value in state.items()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".partial")
        save_file(tensors, draft, {"run": self._run, "step": str(step)})
        draft.replace(self.path)

    def restore(self) -> int:
        """The step to go on from."""
        if not self.path.exists():
            return 0
        with safe_open(self.path, "pt") as file:
            metadata = file.metadata()
        if metadata["run"] != self._run:
            raise InvalidRequestError(
                f"{self.path} is from a run with other settings: {metadata['run']}. "
                "Repeat those, or choose another folder."
            )
        tensors = load_file(self.path)
        self.network.load_published(tensors)
        names = {weight: name for name, weight in self.network.named_parameters()}
        for optimiser in self.optimisers:
            for weight in optimiser.param_groups[0]["params"]:
                prefix = f"{names[weight]}:"
                optimiser.state[weight] = {
                    key.removeprefix(prefix): value.to(weight.device if value.ndim else "cpu")
                    for key, value in tensors.items()
                    if key.startswith(prefix)
                }
        return int(metadata["step"])
