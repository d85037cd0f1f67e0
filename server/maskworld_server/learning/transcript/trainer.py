"""Trains the network, on a GPU if there is one.

Other processes prepare the batches. A GPU takes one large batch in each step. On a CPU each thread
takes a small one, since the operations are too small to split.
"""

import contextlib
import functools
import itertools
import random
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from maskworld_server.backends.devices import choose_device
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.network import Network
from maskworld_server.engine.device import usable_threads
from maskworld_server.learning.checkpoint import Checkpoint, fingerprint
from maskworld_server.learning.loop import LoopConfig, OnStep, TrainingLoop, optimizer_step
from maskworld_server.learning.muon import Muon
from maskworld_server.learning.transcript.lessons import Lesson, make_lesson
from maskworld_server.learning.transcript.objective import loss
from maskworld_server.learning.transcript.rows import TrainingData
from maskworld_server.learning.transcript.win_probe import pretrain_summary

MAX_WORKERS = 4
"""Workers contend for the GIL, so further cores go to each worker's operations instead."""
WORKER_TOKENS = 800
GPU_TOKENS_PER_PROCESS = 350
"""A GPU's batch is about as large as the processes can prepare while it takes a step."""
MAX_GPU_FEEDERS = 15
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
    network = model.network.to(choose_device())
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
    if not network.summary.any():  # It starts at zero.
        pretrain_summary(network, model.tokenizer, data.episodes)

    cores = config.threads or usable_threads()
    if network.device.type == "cpu":
        workers, tokens = min(cores, MAX_WORKERS), WORKER_TOKENS
        threads, processes = cores // workers, workers // 2
    else:
        workers, threads, processes = 1, 1, min(cores - 1, MAX_GPU_FEEDERS)
        tokens = WORKER_TOKENS + GPU_TOKENS_PER_PROCESS * processes
    seed = f"{config.seed}/{loop.step}"
    lessons = _lessons(data, tokens, network.shape.block_size, processes, seed)
    parameters = list(network.parameters())

    def gradients(lesson: Lesson) -> tuple[Tensor, Sequence[Tensor]]:
        value = loss(network, lesson, len(model.tokenizer.vocabulary.endings)) / workers
        return value.detach(), torch.autograd.grad(value, parameters, materialize_grads=True)

    with (
        contextlib.closing(lessons),
        ThreadPoolExecutor(workers, initializer=_init_worker, initargs=(threads,)) as pool,
    ):
        for _ in loop:
            work = list(itertools.islice(lessons, workers))
            losses, parts = zip(*pool.map(gradients, work), strict=True)
            for index, parameter in enumerate(parameters):
                parameter.grad = sum((part[index] for part in parts[1:]), parts[0][index])
            pool.submit(optimizer_step, network, optimizers).result()
            loop.report(float(sum(losses)))
    model.save(out, {"steps": loop.step, "seconds": round(loop.seconds)})
    checkpoint.delete()


def _lessons(
    data: TrainingData, tokens: int, block_size: int, processes: int, seed: str
) -> Generator[Lesson, None, None]:
    """Yield lessons forever. The processes hold a copy of the data, so they restart if it grows."""
    seeds = (f"{seed}/{number}" for number in itertools.count())
    work = zip(data.batches(tokens, random.Random(seed)), seeds, strict=False)
    loader = DataLoader(
        _Lessons(data, block_size), None, sampler=work, num_workers=processes, collate_fn=_unchanged
    )
    while True:
        added = len(data.added)
        for lesson in loader:
            yield lesson
            if len(data.added) > added:
                break


@dataclass(frozen=True)
class _Lessons(Dataset[Lesson]):
    data: TrainingData
    block_size: int

    def __getitem__(self, work: tuple[Sequence[TokenEpisode], str]) -> Lesson:
        episodes, seed = work
        return make_lesson(self.data, episodes, self.block_size, seed)


def _unchanged(lesson: Any) -> Any:
    """Keep the arrays as they are. Tensors would need shared memory, which containers limit."""
    return lesson


def make_optimizers(network: Network, rate: float) -> list[torch.optim.Optimizer]:
    """Use Muon for the hidden matrices, and AdamW for the rest."""
    tables = [network.embedding.weight, network.features, network.readings]
    hidden = [*network.layers.modules(), *network.denoiser.layers.modules(), network.denoiser.draft]
    matrices: list[Tensor] = [m.weight for m in hidden if isinstance(m, torch.nn.Linear)]
    taken = {*tables, *matrices}
    rest = [parameter for parameter in network.parameters() if parameter not in taken]
    # A checkpoint restores step counts to the CPU, where a GPU's fused kernel cannot use them.
    adamw = functools.partial(
        torch.optim.AdamW, betas=(0.9, 0.98), fused=network.device.type == "cpu" or None
    )
    return [
        Muon(matrices, rate, weight_decay=0.02),
        adamw(tables, 3 * rate, weight_decay=0),
        adamw(rest, rate / 3, weight_decay=0.02),
    ]


def _init_worker(threads: int) -> None:
    torch.get_num_threads()  # Trigger torch's lazy thread setup, which would reset the count.
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Sharp softmaxes make denormals, which are slow.
