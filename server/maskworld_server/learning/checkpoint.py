"""Saves and restores an unfinished training run."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from maskworld.errors import InvalidRequestError
from maskworld_server.learning.draft import CHECKPOINT_FILE


def fingerprint(network: torch.nn.Module, data: Any) -> int:
    """Return a checksum of the initial weights and of `data`, which must serialize as JSON."""
    checksum = zlib.crc32(json.dumps(data).encode())
    for weight in network.parameters():
        checksum = zlib.crc32(weight.detach().cpu().numpy().tobytes(), checksum)
    return checksum


def _parse_run(run: str) -> dict[str, Any]:
    """Parse a run's description. A setting that is None counts as absent."""
    return {name: value for name, value in json.loads(run).items() if value is not None}


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint stores trainable weights and optimizer state as safetensors, not a pickle."""

    folder: Path
    run: dict[str, Any]
    """This describes the data and the settings. Only a run with the same values may resume."""
    network: torch.nn.Module
    optimizers: Sequence[torch.optim.Optimizer]

    @property
    def path(self) -> Path:
        return self.folder / CHECKPOINT_FILE

    def save(self, step: int, seconds: float) -> None:
        tensors = {}
        for name, weight in self._trained().items():
            tensors[name] = weight.detach()
            for optimizer in self.optimizers:
                state = optimizer.state.get(weight, {})
                tensors |= {f"{name}:{key}": value for key, value in state.items()}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.path.with_suffix(".partial")
        save_file(tensors, partial, {"run": self._run, "step": str(step), "seconds": str(seconds)})
        partial.replace(self.path)

    def restore(self) -> tuple[int, float]:
        """Load the checkpoint, if there is one. Return the steps and the seconds spent so far."""
        if not self.path.exists():
            return 0, 0.0
        with safe_open(self.path, "pt") as file:
            metadata = file.metadata()
        if _parse_run(metadata["run"]) != _parse_run(self._run):
            raise InvalidRequestError(
                f"{self.path} is from a run with other data or settings: {metadata['run']}. "
                "Repeat those to resume it, or delete that file to start again."
            )
        tensors = load_file(self.path)
        names = {weight: name for name, weight in self._trained().items()}
        for optimizer in self.optimizers:
            for weight in (w for group in optimizer.param_groups for w in group["params"]):
                weight.data.copy_(tensors[names[weight]])
                prefix = f"{names[weight]}:"
                optimizer.state[weight] = {
                    key.removeprefix(prefix): value.to(weight.device if value.ndim else "cpu")
                    for key, value in tensors.items()
                    if key.startswith(prefix)
                }
        return int(metadata["step"]), float(metadata["seconds"])

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)

    @property
    def _run(self) -> str:
        return json.dumps({"version": 1, **self.run})

    def _trained(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.network.named_parameters() if p.requires_grad}
