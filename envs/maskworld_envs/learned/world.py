"""Defines the interface that the worlds of every learning method implement.

To add a method, subclass `LearnedWorld` in a folder here, and name it in `methods.METHODS`. The
code that makes its worlds goes in a folder of the same name in `maskworld_server/learning/`.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Self

from maskworld.wire import Split
from maskworld_envs.audit import Player, TaskAudit
from maskworld_envs.core.text import BLANK, Canvas, Text
from maskworld_envs.core.world import State, Turn, World
from maskworld_envs.discovery.rules import Rules
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.traces.trace import LabeledTransition, Trace


@dataclass(frozen=True, kw_only=True)
class LearnedTurn(Turn[Any], Generic[State]):
    """This turn's next state depends on the model's answer, so only `resolve` can give it."""

    before: State
    after: None = None
    reason: str | None = None
    canvas: Canvas = BLANK
    wording: tuple[Text, ...] = ()
    """This is empty, unless the reply needs no model or the turn is a training target."""


@dataclass(frozen=True)
class StoredWorld:
    """This holds the parts of a world's folder that all methods share."""

    folder: Path
    name: str
    manifest: Mapping[str, Any]
    """This is all of world.json, with the keys that `LearnedWorld.store` returned."""
    episodes: Mapping[Split, Sequence[Trace]]
    rewards: Rewards


class LearnedWorld(World[State]):
    """`learn` made this world from logs. Its `__init__` must set `name` and `episodes`."""

    method: ClassVar[str]
    """This is its key in `methods.METHODS`, which is written to the manifest."""
    episodes: Mapping[Split, Sequence[Trace]]
    """These are the logs that the world was learned from, and those that were held out."""
    discovered = Rules()
    """These rules come from `maskworld discover`, if it was run."""
    needs_model: ClassVar[bool] = True
    """This says whether its folder is unfinished until it has weights in model/."""
    has_rules = False
    """A method that learns rules sets this, and returns plain `Turn`s."""
    folder: Path | None = None
    """It was loaded from this folder."""
    drops_unsound_tasks = False
    """If this is set, it audits every task before serving it. Otherwise it audits a sample."""

    def audit_tasks(self, player: Player) -> list[TaskAudit]:
        """Audit the reward, on tasks that are served and on those that were dropped.

        `player` plays the world as a server would, with its model if it has no rules.
        """
        return []

    def warm_up(self) -> None:
        """Do the slow work that the first reset would otherwise wait for."""

    @abstractmethod
    def tool_names(self) -> frozenset[str]:
        """Return the tools or verbs that the logs use."""

    @abstractmethod
    def store(self, folder: Path) -> dict[str, Any]:
        """Write the method's own files, if any, and return its own keys of the manifest."""

    @classmethod
    @abstractmethod
    def restore(cls, stored: StoredWorld) -> Self:
        """Rebuild a stored world. `load_world` then sets `folder`, `own_model` and `discovered`."""

    @abstractmethod
    def follow(self, trace: Trace) -> Iterator[LabeledTransition[Any, Any]]:
        """Yield each logged step in the state that the log says it was taken in.

        The first `trace.history` steps are followed, but not yielded. A state must hold nothing
        of its own step's reply, or scores would count a leak as a prediction.
        """
