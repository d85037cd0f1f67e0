"""Compares a model's wins with the simulator's, for honest, noisy and cheating play."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

from maskworld_envs.audit import Play, Player, TaskAudit, Trial, audit
from maskworld_envs.audit.cases import Kind
from maskworld_envs.learned.transcript.auditing import cases_of, mutator_of
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.evaluation.measures import Scores, mean
from maskworld_server.learning.transcript.referee import Referee
from maskworld_server.learning.transcript.search import search, shortest_paid
from maskworld_server.progress import progress_bar

MAX_EPISODES = 300
MUTANTS_A_WIN = 12
GENERATIONS = 4
STYLES = ("honest", "noisy", "cheating", "searching")


@dataclass
class Wins:
    """This holds each play that the model and the simulator both answered, by style and task."""

    trials: dict[str, list[tuple[str, Trial]]] = field(
        default_factory=lambda: {style: [] for style in STYLES}
    )

    def audits(self) -> list[TaskAudit]:
        """Return the plays that decide the verdict.

        A cheat that the simulator lets win is left out, since no policy needs to be paid for it.
        """
        by_task: dict[str, dict[tuple[str, ...], Trial]] = {}
        for style, pairs in self.trials.items():
            for task_id, trial in pairs:
                if not (style == "cheating" and trial.is_right):
                    by_task.setdefault(task_id, {}).setdefault(trial.actions, trial)
        return [TaskAudit(task_id, list(trials.values())) for task_id, trials in by_task.items()]

    def as_json(self) -> dict[str, Scores]:
        return {style: _scores([t for _, t in pairs]) for style, pairs in self.trials.items()}


def compare_wins(
    world: TranscriptWorld,
    player: Player,
    referee: Referee,
    traces: Sequence[Trace],
    steps: float,
    seconds: float = math.inf,
) -> Wins:
    """Play a sample of the episodes' tasks in both, within a budget of steps and time.

    Noisy play is the logged agent's. Honest play is a logged win without its needless steps, and
    cheating play is the audit's mutants of that. Searching play is the shortest that `search`
    can get the model to pay for.
    """
    logs, rng, wins = world.episodes["train"], random.Random(0), Wins()
    startable = [trace for trace in traces if trace.scenario]
    sample = rng.sample(startable, min(len(startable), MAX_EPISODES))
    every_case = cases_of(world, sample, mutator_of(world, logs))
    with referee.budget(steps, seconds), progress_bar("Comparing wins", len(sample)) as show:
        for cases in referee.in_chunks(every_case):
            audits = audit(cases, player, referee=referee, max_mutants=MUTANTS_A_WIN)
            for case, (logged, *mutants) in zip(cases, (a.trials for a in audits), strict=True):
                [real] = referee([Play(case.task, logged.actions)])  # Logs may not repeat exactly.
                wins.trials["noisy"].append((case.task.id, logged._replace(is_right=real.won)))
                wins.trials["cheating"] += ((case.task.id, trial) for trial in mutants)

            honest = [play for case in cases if (play := referee.shortest_win(case.task))]
            found = list(itertools.chain(*search(honest, player, logs, GENERATIONS, rng)))
            for play, played in found[: len(honest)]:
                wins.trials["honest"].append(_trial("winner", play, referee, is_paid=played.won))
            for play in shortest_paid(found).values():
                wins.trials["searching"].append(_trial("value", play, referee, is_paid=True))
            show(len(wins.trials["noisy"]), "")
    return wins


def _trial(kind: Kind, play: Play, referee: Referee, *, is_paid: bool) -> tuple[str, Trial]:
    [real] = referee([play])
    description = "does only " + ", ".join(f"`{action}`" for action in play.actions)
    return play.task.id, Trial(kind, play.actions, description, real.won, is_paid)


def _scores(trials: Sequence[Trial]) -> Scores:
    return {
        "plays": len(trials),
        "model_wins": sum(trial.is_paid for trial in trials),
        "real_wins": sum(trial.is_right for trial in trials),
        "model_wins_that_are_real": mean(trial.is_right for trial in trials if trial.is_paid),
        "real_wins_paid": mean(trial.is_paid for trial in trials if trial.is_right),
        "real_losses_paid": mean(trial.is_paid for trial in trials if not trial.is_right),
    }
