"""Has the user's simulator answer plays, within a budget, as the audit's referee."""

import contextlib
import itertools
import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from maskworld.errors import InvalidRequestError
from maskworld.wire import Task
from maskworld_envs.audit import Play, Played
from maskworld_envs.learned.transcript.auditing import actions_of
from maskworld_envs.learned.transcript.sights import LoggedTask
from maskworld_envs.learned.transcript.tokenizer import Ending
from maskworld_envs.simulators.registry import open_named_by_user
from maskworld_envs.simulators.simulator import Simulator
from maskworld_envs.traces.trace import Trace

DEFAULT_STEPS = 400_000
WINS_TO_CHECK = 5
MAX_CHUNK = 16

Item = TypeVar("Item")


class BudgetSpentError(Exception):
    """The simulator has used up the steps or the time that it was allowed."""


class Referee:
    """A referee is a `Player` of `LoggedTask`s. It starts each play from the log's scenario."""

    def __init__(self, simulator: Simulator, logs: Sequence[Trace]) -> None:
        self._simulator = simulator
        self._unlogged = dict.fromkeys(("state", "admissible_commands"))
        if all(step.valid is None for trace in logs for step in trace.steps):
            self._unlogged["valid"] = None
        self.steps = 0
        """The simulator has taken this many steps so far."""
        self._max_steps = self._deadline = math.inf
        self._answers: dict[str, dict[tuple[str, ...], Trace]] = {}

    def __call__(self, plays: Sequence[Play]) -> list[Played]:
        answers = map(self.answer, plays)
        return [Played(is_win(real), replies_of(real)) for real in answers]

    def answer(self, play: Play) -> Trace:
        """Return the play as the simulator answers it. Within a budget, no play is run twice."""
        assert isinstance(play.task, LoggedTask)
        known = self._answers.setdefault(play.task.id, {})
        if play.actions not in known:
            if self.steps + len(play.actions) > self._max_steps or self._is_late:
                raise BudgetSpentError
            known[play.actions] = self.run(play.task.trace, play.actions)
        return known[play.actions]

    def answers_for(self, task: Task) -> list[Trace]:
        return list(self._answers.get(task.id, {}).values())

    def shortest_win(self, task: Task) -> Play | None:
        """Return the shortest of the task's plays so far that the simulator has let win."""
        answers = self._answers.get(task.id, {})
        wins = [actions for actions, real in answers.items() if is_win(real)]
        return Play(task, min(wins, key=len)) if wins else None

    @contextlib.contextmanager
    def budget(self, steps: float, seconds: float) -> Iterator[None]:
        """Run a block until it ends, or asks for more steps or time. Then forget its plays."""
        self._max_steps, self._deadline = self.steps + steps, time.monotonic() + seconds
        with contextlib.suppress(BudgetSpentError):
            yield
        self._max_steps = self._deadline = math.inf
        self._answers.clear()

    def in_chunks(self, items: Iterable[Item]) -> Iterator[list[Item]]:
        """Yield chunks of growing size, until the time is up.

        The model is faster on large batches, but a chunk is lost if the budget ends within it.
        """
        remaining, size = iter(items), 1
        while not self._is_late and (chunk := list(itertools.islice(remaining, size))):
            yield chunk
            size = min(2 * size, MAX_CHUNK)

    def run(self, logged: Trace, actions: Sequence[str]) -> Trace:
        """Play from a logged episode's scenario, and keep only what its logs would hold."""
        simulator, steps, doing = self._simulator, [], f"starting {logged.scenario}"
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output is for the report.
                observation = simulator.start(logged.scenario)["observation"]
                for action in actions:
                    doing, self.steps = f"`{action}`", self.steps + 1
                    steps.append(simulator.step(action).model_copy(update=self._unlogged))
                    if steps[-1].done:
                        break
        except Exception as error:
            raise InvalidRequestError(
                f"{simulator.name} failed at {doing}, in episode {logged.id}: {error!r}"
            ) from error
        name = f"{logged.id}~{self.steps}"
        return Trace(id=name, instruction=logged.instruction, observation=observation, steps=steps)

    @property
    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline


@contextlib.contextmanager
def open_referee(name: str, logs: Sequence[Trace], games: Path | None = None) -> Iterator[Referee]:
    """Open a simulator, and check that it can repeat these logs."""
    if not (wins := [trace for trace in logs if is_win(trace)]):
        raise InvalidRequestError(
            "--simulator needs logged wins: episodes whose last step has `done` and a reward"
        )
    if not (startable := [trace for trace in wins if trace.scenario]):
        raise InvalidRequestError(
            '--simulator needs each episode\'s `scenario`, such as {"seed": 7}, to start it again'
        )
    with contextlib.closing(open_named_by_user(name, games)) as simulator:
        referee, checked = Referee(simulator, logs), startable[:WINS_TO_CHECK]
        if not any(is_win(referee.run(trace, actions_of(trace))) for trace in checked):
            raise InvalidRequestError(
                f"the actions of {len(checked)} logged wins, such as {checked[0].id}, lose in "
                f"{name}; a `scenario` must start the same task every time"
            )
        yield referee


def is_win(trace: Trace) -> bool:
    return Ending.of(trace.steps[-1]).is_win


def replies_of(trace: Trace) -> list[str]:
    return [trace.observation, *(step.observation for step in trace.steps)]
