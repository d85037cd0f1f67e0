"""The ways to make a world from logs. Each is a folder with a `method.py`, named in `METHODS`."""

import importlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, cast

from maskworld.errors import InvalidRequestError
from maskworld_server.learning.config import LearnConfig, LearnResult

if TYPE_CHECKING:
    from maskworld_envs.learned.rewards import Rewards
    from maskworld_envs.traces.trace import Trace

METHODS = (
    "spec",
    "transcript",
    "references",  # Last, because it takes any logs.
)
"""Without `--method`, the first that suits the logs is used."""


@dataclass(frozen=True)
class LearnData:
    """The logs, split into training and held-out episodes, and the checks that reward them."""

    train: "list[Trace]"
    test: "list[Trace]"
    bad_lines: int
    rewards: "Rewards"
    checks_text: str
    """The source of `rewards`, for the world's `checks.yaml`."""
    without_calls: "Sequence[Trace]" = ()
    """Chats that called no tool. They show no dynamics, but may show a task."""
    started: float = field(default_factory=time.monotonic, kw_only=True)
    """When the logs began to be read, for a method that bounds the whole command."""


class Method(Protocol):
    """What a method's module defines. It is imported to be asked, so it imports torch late."""

    def suits(self, config: LearnConfig, data: LearnData) -> str | None:
        """Why this method fits these logs, as a clause to follow "because". None if it does not."""

    def learn(self, config: LearnConfig, data: LearnData) -> LearnResult:
        """Write the world `config.name` into `config.out`, and score it on `data.test`."""


def load_method(name: str) -> Method:
    if name not in METHODS:
        raise InvalidRequestError(f"there is no method `{name}`; give one of {', '.join(METHODS)}")
    return cast(Method, importlib.import_module(f"maskworld_server.learning.{name}.method"))
