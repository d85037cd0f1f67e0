"""Checkpoints a training run's progress with its weights, so that a stopped run can resume."""

import json
import time
from pathlib import Path

import psutil
from safetensors import safe_open
from safetensors.torch import load_model, save_model

SECONDS_BETWEEN_SAVES = 60


class Progress:
    """Counts steps and CPU time. Optimiser state is not saved, so a resumed run warms up again."""

    def __init__(self, folder: Path, model) -> None:
        self._path, self._model = folder / "unfinished.safetensors", model
        saved = {"steps": 0, "seconds": 0.0, "curve": []}
        if self._path.exists():
            load_model(model, self._path)
            with safe_open(self._path, "pt") as file:
                saved = json.loads(file.metadata()["progress"])
        self.steps, self.seconds, self.curve = saved["steps"], saved["seconds"], saved["curve"]
        self._zero, self._saved_at = cpu_seconds() - self.seconds, time.monotonic()

    def advance(self) -> None:
        self.steps, self.seconds = self.steps + 1, cpu_seconds() - self._zero
        if time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._path.with_suffix(".tmp")
        save_model(self._model, draft, {"progress": json.dumps(self.as_json())})
        draft.replace(self._path)
        self._saved_at = time.monotonic()

    def as_json(self) -> dict:
        return {"steps": self.steps, "seconds": self.seconds, "curve": self.curve}

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)


def cpu_seconds() -> float:
    """Return the CPU time of this process and its server, so that GRPO pays for its environment."""
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children(recursive=True)))
