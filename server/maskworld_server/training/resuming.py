"""What lets a stopped run go on where it was."""

import json
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from maskworld.errors import InvalidRequestError


def fingerprint(network: torch.nn.Module, data: Any) -> int:
    """Of the weights that a run starts from, and of some JSON."""
    checksum = zlib.crc32(json.dumps(data).encode())
    for weight in network.parameters():
        checksum = zlib.crc32(weight.detach().cpu().numpy().tobytes(), checksum)
    return checksum


class Clock:
    """How far a run has come, by its steps or its minutes, whichever end first."""

    def __init__(self, steps: int, minutes: float, seconds_so_far: float) -> None:
        self._steps, self._limit = steps, 60 * minutes
        self._started = time.monotonic() - seconds_so_far

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def share(self, step: int) -> float:
        return max(step / self._steps, self.seconds / self._limit if step else 0)


@dataclass(frozen=True)
class Checkpoint:
    """The trained weights and their optimisers' state, as safetensors: never a pickle."""

    path: Path
    run: dict[str, Any]
    """What must be the same to go on."""
    network: torch.nn.Module
    optimisers: Sequence[torch.optim.Optimizer]

    def save(self, step: int, seconds: float) -> None:
        tensors = {}
        for name, weight in self._trained().items():
            tensors[name] = weight.detach()
            for optimiser in self.optimisers:
                state = optimiser.state.get(weight, {})
                tensors |= {f"{name}:{key}": value for key, value in state.items()}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".partial")
        save_file(tensors, draft, {"run": self._run, "step": str(step), "seconds": str(seconds)})
        draft.replace(self.path)

    def restore(self) -> tuple[int, float]:
        """The steps taken so far, and the seconds that they took."""
        if not self.path.exists():
            return 0, 0.0
        with safe_open(self.path, "pt") as file:
            metadata = file.metadata()
        if metadata["run"] != self._run:
            raise InvalidRequestError(
                f"{self.path} is from a run with other data or settings: {metadata['run']}. "
                "Repeat those, or choose another folder."
            )
        tensors = load_file(self.path)
        names = {weight: name for name, weight in self._trained().items()}
        for optimiser in self.optimisers:
            for weight in optimiser.param_groups[0]["params"]:
                weight.data.copy_(tensors[names[weight]])
                prefix = f"{names[weight]}:"
                optimiser.state[weight] = {
                    key.removeprefix(prefix): value.to(weight.device if value.ndim else "cpu")
                    for key, value in tensors.items()
                    if key.startswith(prefix)
                }
        return int(metadata["step"]), float(metadata["seconds"])

    @property
    def _run(self) -> str:
        return json.dumps({"version": 1, **self.run})

    def _trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.network.named_parameters() if p.requires_grad}
