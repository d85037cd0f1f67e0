"""The built-in apps.

`apps.yaml` is the spec of Apps-v1, and `composed/` makes its long tasks. `v0/` holds Apps-v0.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Self

from maskworld.wire import Split, Task
from maskworld_envs.apps.composed.composer import compose, compose_without_solution, is_composed
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.dataset import training_turns
from maskworld_envs.tools.spec.loading import SpecFiles
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.turns import ToolTurn

SPEC = Path(__file__).parent / "apps.yaml"
V0_SPEC = Path(__file__).parent / "v0" / "apps.yaml"


class Apps(ToolWorld):
    """A tool world that also makes the small tool model's data, and Apps-v1's long tasks."""

    drops_unsound_tasks = False  # The tests audit its tasks, so no reset has to.

    @classmethod
    def built_in(cls, path: Path) -> Self:
        """Load one of the two specs above. The tests lint them, so no server has to."""
        return cls(_read(path))

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        if self._composes(seed, split, difficulty):
            return compose(self, seed, split, difficulty).task
        return super().generate(seed, split=split, difficulty=difficulty)

    def task_to_play(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        """Leave out a composed task's solution, which would double the time of a reset."""
        if self._composes(seed, split, difficulty):
            return compose_without_solution(self, seed, split, difficulty).task
        return super().generate(seed, split=split, difficulty=difficulty)

    def practice(self, seed: int) -> Iterator[ToolTurn]:
        return training_turns(self, seed)

    def _composes(self, seed: int, split: Split, difficulty: float) -> bool:
        return self.name == "apps-v1" and is_composed(seed, split, difficulty)


@cache
def _read(path: Path) -> Spec:
    return Spec.model_validate(SpecFiles.read(path).merged)
