"""Defines what `learn` takes and returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from maskworld_server.backends.prompts import PromptKind

if TYPE_CHECKING:
    from rich.console import RenderableType

Stage = Literal["pretrain", "sft", "rl"]
ModelSize = Literal["small", "large"]


@dataclass(frozen=True, kw_only=True)
class LearnConfig:
    """Each field is a flag of `maskworld learn`. None leaves the choice to the method or stage."""

    logs: Sequence[Path]
    """Read these files or folders.

    For `rl`, or `sft` with no `name` or `world`, they are worlds.
    """
    out: Path
    force: bool = False
    stage: Stage = "sft"
    name: str | None = None
    """Make a world of this name from the logs."""
    world: str | None = None
    """Instead, fine-tune `base` on the logs for this existing world."""
    method: str | None = None
    """Use the learning method of this name. By default, the first that suits the logs is used."""
    tools: Path | None = None
    """Take only the tasks from the logs, and the dynamics from the `FunctionWorld` in this file."""
    checks: Path | None = None
    games: Path | None = None
    holdout: float = 0.2
    limit: int | None = None
    """Score only about this many held-out steps."""

    base: str | None = None
    minutes: float | None = None
    steps: int | None = None
    learning_rate: float | None = None
    threads: int | None = None
    seed: int = 0

    simulator: str | None = None
    """The logs came from this simulator, which may answer plays, and replays them for `replay`."""

    # For method `transcript`.
    simulator_steps: int | None = None
    size: ModelSize | None = None

    # For fine-tuning a chat model.
    lora: int | None = None
    diffusion: bool = False
    prompt: PromptKind | None = None

    # For method `spec`: a chat model that proposes repairs.
    repair_url: str | None = None
    repair_model: str | None = None
    repair_api_key: str | None = field(default=None, repr=False)

    # For the `rl` stage.
    objective: str | None = None
    blocks: Path | None = None
    block_size: int | None = None
    judge_url: str | None = None
    judge_model: str | None = None
    judge_api_key: str | None = field(default=None, repr=False)

    def minutes_or(self, default: float) -> float:
        """Return the time budget. A run that is given `steps` has none by default."""
        return float(self.minutes or (math.inf if self.steps else default))


@dataclass(frozen=True)
class LearnResult:
    report: dict[str, Any] | None = None
    """These are the held-out scores, as in `report.json`, or None if nothing was scored."""
    table: "RenderableType" = ""
    """This renders the report for a terminal."""
    notes: Sequence[str] = ()
    """These lines give warnings, and say what to do next."""
