"""The training loop that every trainer shares: budget, learning-rate schedule and checkpoints.

    loop = TrainingLoop(checkpoint, config, on_step)
    for step in loop:
        loss = compute_loss(step)  # Seed each batch by `step`, so that a resumed run agrees.
        loss.backward()
        optimizer_step(network, optimizers)
        loop.report(loss.item())
    save(network)
    checkpoint.delete()

It is an iterator and takes no callback for the step, so that RL can await its rollouts in the body.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch

from maskworld_server.learning.checkpoint import Checkpoint

MAX_GRADIENT_NORM = 1.0

OnStep = Callable[[int, float, float], None]
"""This callback gets the step's number, the progress from 0 to 1, and the loss or reward."""


@dataclass(frozen=True, kw_only=True)
class LoopConfig:
    steps: int
    minutes: float = math.inf
    """The run and its schedule end after `steps` or this wall-clock time, whichever comes first."""
    warmup_steps: int
    decay_share: float = 0.6
    """The learning rate falls linearly to zero over this final fraction of the run."""
    checkpoint_steps: int | None = None
    checkpoint_seconds: float = math.inf
    """A checkpoint is saved at multiples of `checkpoint_steps`, and this long after the last."""

    def lr_scale(self, step: int, progress: float) -> float:
        """Return the learning rate's multiplier under a warmup-stable-decay schedule."""
        return min((step + 1) / self.warmup_steps, 1, (1 - progress) / self.decay_share)


class TrainingLoop:
    """This iterator restores the checkpoint, if any, and yields the remaining step numbers.

    `setup_seconds` count against the budget of a new run. With several processes, `synchronize`
    maps each one's progress to a common value, so that all stop at the same step.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        config: LoopConfig,
        on_step: OnStep,
        *,
        setup_seconds: float = 0.0,
        synchronize: Callable[[float], float] = lambda progress: progress,
        is_main_process: bool = True,
    ) -> None:
        self._checkpoint, self._config, self._on_step = checkpoint, config, on_step
        self._synchronize, self._is_main_process = synchronize, is_main_process
        self.step, self._saved_at = checkpoint.restore()
        self.progress = 0.0
        self._started = time.monotonic() - (self._saved_at or setup_seconds)

    @property
    def seconds(self) -> float:
        """Return the time spent so far, including that of the runs which this one resumed."""
        return time.monotonic() - self._started

    def __iter__(self) -> Iterator[int]:
        while True:
            self.progress = self._synchronize(self._own_progress())
            if self.progress >= 1:
                return
            scale = self._config.lr_scale(self.step, self.progress)
            for optimizer in self._checkpoint.optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = group.setdefault("initial_lr", group["lr"]) * scale
            yield self.step
            self.step += 1
            if self._is_main_process and self._checkpoint_is_due():
                self._saved_at = self.seconds
                self._checkpoint.save(self.step, self._saved_at)

    def report(self, metric: float) -> None:
        if self._is_main_process:
            self._on_step(self.step + 1, self.progress, metric)

    def _own_progress(self) -> float:
        if self.step == 0:  # However short the budget, a run takes one step.
            return 0.0
        return max(self.step / self._config.steps, self.seconds / (60 * self._config.minutes))

    def _checkpoint_is_due(self) -> bool:
        interval = self._config.checkpoint_steps
        if interval and self.step % interval == 0:
            return True
        return self.seconds - self._saved_at > self._config.checkpoint_seconds


def optimizer_step(network: torch.nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> None:
    """Clip the gradients, apply them, and clear them."""
    torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
