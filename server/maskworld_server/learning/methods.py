"""Defines what each learning method's `method.py` provides to `learn` and `eval`.

The folder also has a `dataset.py`, for `datasets.dataset_of`.
"""

import importlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned.methods import METHODS
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.draft import Draft
from maskworld_server.learning.evaluation.baselines import Baselines


@dataclass(frozen=True)
class LearnData:
    """This holds the training and held-out episodes, and the checks that reward them."""

    train: list[Trace]
    test: list[Trace]
    bad_lines: int
    rewards: Rewards
    without_calls: Sequence[Trace] = ()
    """Chats that called no tool. They show no dynamics, but may show a task."""
    started: float = field(default_factory=time.monotonic, kw_only=True)
    """When reading the logs began, for a method that bounds the time of the whole command."""


class Method(Protocol):
    """A method is a module.

    Asking whether it `suits` imports it, so it must import torch lazily.
    """

    def suits(self, config: LearnConfig, data: LearnData) -> str | None:
        """Say why this method fits these logs, as a clause to follow "because", or return None."""

    def learn(self, config: LearnConfig, data: LearnData, draft: Draft) -> LearnResult:
        """Write the world `config.name` into the draft, and score it on `data.test`."""

    def baselines(self, world: Any) -> Baselines:
        """Build the predictors that a model of this method's world is compared with."""


def load_method(name: str) -> Method:
    if name not in METHODS:
        raise InvalidRequestError(f"there is no method `{name}`; give one of {', '.join(METHODS)}")
    return cast(Method, importlib.import_module(f"maskworld_server.learning.{name}.method"))
