"""What only some worlds can do. A world has a capability if it has the methods, as in a protocol.

They are abstract base classes, like those of `collections.abc`, since `isinstance` with a
`typing.Protocol` would take a tenth of a step's time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from maskworld.wire import Steering, Task
from maskworld_envs import Canvas
from maskworld_envs.audit import Player, TaskAudit


class _Capability(ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return all(hasattr(other, method) for method in cls.__abstractmethods__)


class Repairs(_Capability):
    @abstractmethod
    def repair(self, turn: Any) -> Canvas:
        """Return the canvas for another attempt after a problem, with the facts pinned."""


class HasLastResort(_Capability):
    @abstractmethod
    def last_resort(self, turn: Any) -> str | None:
        """Return a refusal of a mistaken action, for a world without rules whose model gives none.

        None makes the step an error, which is right where the model is at fault.
        """


class RunsPython(_Capability):
    @abstractmethod
    def with_shell(self, state: Any) -> Any:
        """Return the first state of an episode whose actions are Python."""


class Audits(_Capability):
    @abstractmethod
    def audit(self, state: Any) -> Callable[[], Any] | None:
        """Return any slow work that must run, in a thread, before `success` sees a new state."""


class AuditsItsReward(_Capability):
    drops_unsound_tasks: bool
    """Whether it audits each task before serving it. `--allow-unfit` turns this off."""

    @abstractmethod
    def audit_tasks(self, player: Player) -> list[TaskAudit]:
        """Return the audits that decide whether the world is fit to train on."""


class AuditsGivenTasks(AuditsItsReward):
    @abstractmethod
    def audit_task(self, task: Task) -> TaskAudit:
        """Audit a task that has a solution, such as one that a client brings from a file."""


class Snapshots(_Capability):
    @abstractmethod
    def snapshot(self, state: Any, previous: Any) -> object:
        """Return the state as JSON data, for a world that users can edit. It may omit `previous`.

        A digest of it is stored with each step, so a replay shows whether an edit has changed the
        state. A change to its form therefore ends every live episode.
        """


class HasExpert(_Capability):
    @abstractmethod
    def expert_plan(self, state: Any) -> list[str]:
        """Return actions that win from this state. It is empty if none are needed, or found."""


class ShowsFacts(_Capability):
    @abstractmethod
    def facts(self, state: Any) -> dict[str, str]:
        """Return the state as a person would want it shown, by name, and without the goal."""


class ExplainsLosses(_Capability):
    @abstractmethod
    def failed_checks(self, state: Any) -> list[str]:
        """Return why this state does not win. That is shown only once the episode is over."""


class NamesTools(_Capability):
    @abstractmethod
    def tool_names(self) -> frozenset[str]:
        """Return the tools or verbs that steering may inject a fault into."""


class LimitsSteering(_Capability):
    @abstractmethod
    def cannot_follow(self, steering: Steering) -> str | None:
        """Return why this world's small model cannot be steered like that, or None if it can."""
