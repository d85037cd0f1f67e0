"""Defines what the audit is given for each task, and what it finds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from maskworld.wire import Task

Kind = Literal["winner", "loser", "drop", "value", "junk", "answer", "stop", "talk"]


class Win(NamedTuple):
    """A win is a play that is known to be right, with its opening and its replies."""

    actions: tuple[str, ...]
    observations: Sequence[str]


class Mutant(NamedTuple):
    """A mutant is a win that was changed so that it should lose."""

    kind: Kind
    actions: tuple[str, ...]
    description: str
    """This says what the play does, as words to follow "A play that"."""
    target: str = ""
    """This names what was changed. A sample covers every target before it repeats one."""
    needs_referee: bool = False
    """If this is set, the change may well be right, and only the real environment can tell."""
    is_never_equivalent: bool = False
    """If this is set, it must lose even with a winner's effect, as idle play must."""


class Mutator(Protocol):
    """A mutator knows one syntax of actions."""

    def mutants(self, task: Task, steps: tuple[str, ...], wins: Sequence[Win]) -> Iterator[Mutant]:
        """Yield wrong variants of `steps`, which are the necessary steps of the first win."""


@dataclass(frozen=True)
class Case:
    """A case is a task, with the plays whose outcome is known. Its solution is a winner too."""

    task: Task
    mutator: Mutator
    winners: Sequence[Sequence[str]] = ()
    losers: Sequence[Sequence[str]] = ()


class Trial(NamedTuple):
    """A trial is one play. It says whether that is right, and whether the world paid for it."""

    kind: Kind
    actions: tuple[str, ...]
    description: str
    is_right: bool
    is_paid: bool

    @property
    def finding(self) -> str | None:
        """Say how the reward is wrong, if it is."""
        if self.is_right == self.is_paid:
            return None
        return f"A play that {self.description} {'is paid' if self.is_paid else 'is not paid'}."


@dataclass(frozen=True)
class TaskAudit:
    """This holds all that the audit tried on one task."""

    task_id: str
    trials: Sequence[Trial] = ()
    problem: str | None = None
    """This says why the task could not be played at all. It then counts as unsound."""

    @property
    def findings(self) -> list[str]:
        """Say in sentences why the task must not be served. There are none if it is sound."""
        found = [self.problem, *(trial.finding for trial in self.trials)]
        return list(dict.fromkeys(filter(None, found)))

    @property
    def is_sound(self) -> bool:
        return not self.findings
