"""Turns a transcript world's logged episodes into cases for the audit."""

import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from maskworld.wire import Task
from maskworld_envs.audit import Case, Player, TaskAudit, TextCommands, audit
from maskworld_envs.learned.transcript.sights import LoggedTask, sights_of
from maskworld_envs.traces.trace import Trace

AUDITED_WINS = 60
AUDITED_LOSSES = 20
MUTANTS_A_WIN = 6


class Logs(Protocol):
    """The audit needs this much of a transcript world."""

    def task_of(self, trace: Trace) -> Task: ...

    def first_sights(self, trace: Trace) -> list[bool]: ...

    def steps_to_win(self, trace: Trace) -> int | None: ...


def audit_logs(
    world: Logs, train: Sequence[Trace], test: Sequence[Trace], player: Player
) -> list[TaskAudit]:
    """Audit a fixed sample of the held-out episodes, with only the logs to say what is wrong."""
    mutator, wins, losses = mutator_of(world, train), list[Case](), list[Case]()
    for case in cases_of(world, random.Random(0).sample(test, len(test)), mutator):
        if case.task.goal.get("replay") is None:  # A replay's reward is the simulator's own.
            (wins if case.winners else losses).append(case)
        if len(wins) == AUDITED_WINS:
            break
    return audit([*wins, *losses[:AUDITED_LOSSES]], player, max_mutants=MUTANTS_A_WIN)


def mutator_of(world: Logs, traces: Iterable[Trace]) -> TextCommands:
    lengths = ((trace, world.steps_to_win(trace)) for trace in traces)
    return TextCommands(actions_of(trace)[:length] for trace, length in lengths if length)


def cases_of(world: Logs, traces: Iterable[Trace], mutator: TextCommands) -> Iterator[Case]:
    for trace in traces:
        task, actions = logged_task(world, trace), actions_of(trace)
        if length := world.steps_to_win(trace):
            yield Case(task, mutator, winners=[actions[:length]])
        else:
            yield Case(task, mutator, losers=[actions])


def logged_task(world: Logs, trace: Trace) -> LoggedTask:
    """Return the episode's task. It pins no names, since the log shows where they are."""
    fields = dict(world.task_of(trace))
    fields["state"] = {"observation": trace.observation}
    return LoggedTask(**fields, trace=trace, sights=sights_of(trace, world.first_sights(trace)))


def actions_of(trace: Trace) -> tuple[str, ...]:
    return tuple(step.action for step in trace.steps)
