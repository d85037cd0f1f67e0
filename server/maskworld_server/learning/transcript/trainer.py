"""Trains the network with a batch on each thread, since its operations are too small to split."""

import itertools
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.network import Network
from maskworld_server.engine.device import usable_threads
from maskworld_server.learning.checkpoint import Checkpoint, fingerprint
from maskworld_server.learning.loop import LoopConfig, OnStep, TrainingLoop, optimizer_step
from maskworld_server.learning.muon import Muon
from maskworld_server.learning.transcript.objective import loss
from maskworld_server.learning.transcript.rows import TrainingData

MAX_WORKERS = 4
"""Workers contend for the GIL, so further cores go to each worker's operations instead."""
WORKER_TOKENS = 700
WARMUP_STEPS = 20
SECONDS_BETWEEN_CHECKPOINTS = 30


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Training ends after `steps` or `minutes`, whichever comes first."""

    steps: int = 1 << 30
    minutes: float
    setup_seconds: float = 0.0
    """This much of `minutes` was spent before training began."""
    learning_rate: float = 0.01
    threads: int | None = None
    """The default is one thread for each core."""
    seed: int = 0


def train(
    model: TranscriptModel, data: TrainingData, out: Path, config: TrainConfig, on_step: OnStep
) -> None:
    """Train the model and save it in `out`, resuming from a checkpoint there if there is one."""
    network = model.network
    optimizers = make_optimizers(network, config.learning_rate)
    run = {"data": fingerprint(network, data.episodes), "seed": config.seed}
    checkpoint = Checkpoint(out, run, network, optimizers)
    schedule = LoopConfig(
        steps=config.steps,
        minutes=config.minutes,
        warmup_steps=WARMUP_STEPS,
        checkpoint_seconds=SECONDS_BETWEEN_CHECKPOINTS,
    )
    loop = TrainingLoop(checkpoint, schedule, on_step, setup_seconds=config.setup_seconds)

    cores = config.threads or usable_threads()
    workers = min(cores, MAX_WORKERS)
    batches = data.batches(WORKER_TOKENS, random.Random(f"{config.seed}/{loop.step}"))
    parameters = list(network.parameters())

    def gradients(episodes: Sequence[TokenEpisode], worker: int) -> tuple[float, Sequence[Tensor]]:
        rng = random.Random(f"{config.seed}/{loop.step}/{worker}")
        examples = [data.example(episode, rng) for episode in episodes]
        value = loss(network, examples, np.random.default_rng(rng.getrandbits(64)))
        return value.item(), torch.autograd.grad(value / workers, parameters)

    with ThreadPoolExecutor(
        workers, initializer=_init_worker, initargs=(cores // workers,)
    ) as pool:
        for _ in loop:
            work = itertools.islice(batches, workers)
            losses, parts = zip(*pool.map(gradients, work, range(workers)), strict=True)
            for index, parameter in enumerate(parameters):
                parameter.grad = sum((part[index] for part in parts[1:]), parts[0][index])
            pool.submit(optimizer_step, network, optimizers).result()
            loop.report(sum(losses) / workers)
    model.save(out, {"steps": loop.step, "seconds": round(loop.seconds)})
    checkpoint.delete()


def make_optimizers(network: Network, rate: float) -> list[torch.optim.Optimizer]:
    """Use Muon for the hidden matrices, and AdamW for the rest."""
    tables = [network.embedding.weight, network.features]
    hidden = [*network.layers.modules(), *network.denoiser.layers.modules(), network.denoiser.draft]
    matrices: list[Tensor] = [m.weight for m in hidden if isinstance(m, torch.nn.Linear)]
    taken = {*tables, *matrices}
    rest = [parameter for parameter in network.parameters() if parameter not in taken]
    return [
        Muon(matrices, rate, weight_decay=0.02),
        torch.optim.AdamW(tables, 3 * rate, betas=(0.9, 0.98), weight_decay=0, fused=True),
        torch.optim.AdamW(rest, rate / 3, betas=(0.9, 0.98), weight_decay=0.02, fused=True),
    ]


def _init_worker(threads: int) -> None:
    torch.get_num_threads()  # Trigger torch's lazy thread setup, which would reset the count.
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Sharp softmaxes make denormals, which are slow.
