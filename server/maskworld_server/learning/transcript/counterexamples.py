"""Finds plays that the simulator should answer for the model to train on, in rounds.

This is counterexample-guided training. The first round needs no model: the audit shrinks logged
wins in the simulator, and mutates them. Each later round searches the model in training for plays
that it pays for, and keeps those on which the simulator disagrees.
"""

import random
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from maskworld.files import replacing
from maskworld_envs.audit import Case, Play, Played, Player, TextCommands, audit
from maskworld_envs.learned.transcript.auditing import actions_of, logged_task
from maskworld_envs.learned.transcript.sights import LoggedTask, first_sentence
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.transcript.referee import Referee, is_win, replies_of
from maskworld_server.learning.transcript.search import search

ROUNDS_AT = (0.25, 0.37, 0.49, 0.61, 0.72, 0.82)
"""A search runs at each of these fractions of training, while the learning rate is still useful."""
FIRST_ROUND_STEPS_SHARE, FIRST_ROUND_TIME_SHARE = 0.4, 0.08
SEARCH_TIME_SHARE = 0.2
MUTANTS_A_WIN = 3
PLAYS_A_WIN = 4
"""Shrinking one win takes many similar plays, and only this many of them are trained on."""
MIN_FIRST_ROUND_WINS = 250
GENERATIONS = 3
WRONG_REWARD_REPEATS = 4


class Round(BaseModel):
    """A round holds the simulator's answers that are to be trained on."""

    simulator_steps: int = 0
    """The simulator had taken this many steps in all when the round ended."""
    plays: list[Trace] = []
    wrong_rewards: list[Trace] = []
    """The model paid for these plays and the simulator did not, or the reverse."""

    @property
    def for_training(self) -> list[Trace]:
        return self.plays + WRONG_REWARD_REPEATS * self.wrong_rewards


_ROUNDS = TypeAdapter(list[Round])


class Counterexamples:
    """This runs the rounds of one `learn`, and saves them in `file`, for a run that resumes."""

    def __init__(
        self,
        referee: Referee,
        logs: Sequence[Trace],
        file: Path,
        *,
        steps: float,
        seconds: float,
        seed: int,
    ) -> None:
        """`steps` bounds the simulator's steps, and `seconds` is the time for the whole command."""
        self._referee, self._logs, self._file = referee, logs, file
        self._steps, self._seconds, self._seed = steps, seconds, seed
        self.rounds = _ROUNDS.validate_json(file.read_bytes()) if file.exists() else []
        if self.rounds:
            referee.steps = self.rounds[-1].simulator_steps
        else:
            self._finish(self._first_round())

    @property
    def plays(self) -> list[Trace]:
        return [play for found in self.rounds for play in (*found.plays, *found.wrong_rewards)]

    def is_due(self, progress: float) -> bool:
        searches = len(self.rounds) - 1
        return searches < len(ROUNDS_AT) and progress >= ROUNDS_AT[searches]

    def next_round(self, world: TranscriptWorld, player: Player) -> Round:
        steps = (self._steps - self._referee.steps) / (len(ROUNDS_AT) + 1 - len(self.rounds))
        seconds = SEARCH_TIME_SHARE * self._seconds / len(ROUNDS_AT)
        found, tried = Round(), 0
        with self._referee.budget(steps, seconds):
            for played, real in searched_plays(world, player, self._referee, self._rng()):
                tried += 1
                if played.won != is_win(real):
                    found.wrong_rewards.append(real)
                elif _replies_disagree(played, real):
                    found.plays.append(real)
        false_wins = sum(not is_win(real) for real in found.wrong_rewards)
        print(
            f"Round {len(self.rounds)}: of {tried} plays, the model paid {false_wins} that lose, "
            f"and did not pay {len(found.wrong_rewards) - false_wins} that win.",
            file=sys.stderr,
        )
        return self._finish(found)

    def _first_round(self) -> Round:
        """Shrink and mutate wins, until their plays are about as many as the logged episodes."""
        referee, rng, found = self._referee, self._rng(), Round()
        wins = _startable_wins(self._logs, rng)
        mutator = TextCommands(map(actions_of, wins))
        steps = FIRST_ROUND_STEPS_SHARE * self._steps - referee.steps
        with referee.budget(steps, FIRST_ROUND_TIME_SHARE * self._seconds):
            for trace in wins[: max(MIN_FIRST_ROUND_WINS, len(self._logs) // PLAYS_A_WIN)]:
                task = _task_for_the_simulator(trace)
                case = Case(task, mutator, winners=[actions_of(trace)])
                audit([case], _nobody, referee=referee, max_mutants=MUTANTS_A_WIN)
                if shortest := referee.shortest_win(task):
                    found.plays += _with_neighbours(
                        referee.answer(shortest), referee.answers_for(task), rng
                    )
        return found

    def _finish(self, found: Round) -> Round:
        found.simulator_steps = self._referee.steps
        self.rounds.append(found)
        with replacing(self._file) as file:
            file.write(_ROUNDS.dump_json(self.rounds, exclude_defaults=True).decode())
        return found

    def _rng(self) -> random.Random:
        return random.Random(f"{self._seed}/{len(self.rounds)}")


def searched_plays(
    world: TranscriptWorld, player: Player, referee: Referee, rng: random.Random
) -> Iterator[tuple[Played, Trace]]:
    """Search the training tasks, and yield the model's and the simulator's answer to each play.

    A search starts from a shrunk win, since most changes of a win with steps to spare still win.
    The simulator answers the paid plays of a generation first, in case its budget ends there.
    """
    logs, mutator = world.episodes["train"], TextCommands([])
    for chunk in referee.in_chunks(_startable_wins(logs, rng)):
        cases = [
            Case(logged_task(world, trace), mutator, winners=[_accepted_actions(world, trace)])
            for trace in chunk
        ]
        audit(cases, _nobody, referee=referee, max_mutants=0)
        starts = [play for case in cases if (play := referee.shortest_win(case.task))]
        for found in search(starts, player, logs, GENERATIONS, rng):
            for play, played in sorted(found, key=lambda pair: not pair[1].won):
                yield played, referee.answer(play)


def _accepted_actions(world: TranscriptWorld, trace: Trace) -> list[str]:
    """Leave out the refused steps, each of which the simulator would otherwise have to try."""
    steps = (case.transition for case in world.follow(trace.model_copy(update={"history": 0})))
    return [step.action for step in steps if step.valid or step.done]


def _replies_disagree(played: Played, real: Trace) -> bool:
    """Return whether the model says at any step that something else happened."""
    pairs = zip(played.observations[1:], replies_of(real)[1:], strict=False)
    return any(first_sentence(said) != first_sentence(true) for said, true in pairs)


def _startable_wins(logs: Sequence[Trace], rng: random.Random) -> list[Trace]:
    """Return the logged wins that a simulator can start, in a random order."""
    wins = [trace for trace in logs if trace.scenario and is_win(trace)]
    return rng.sample(wins, len(wins))


def _with_neighbours(win: Trace, answers: Sequence[Trace], rng: random.Random) -> list[Trace]:
    """Return a shortest win, its mutants that win too, and a few of the plays that lose."""
    equals = [trace for trace in answers if is_win(trace) and len(trace.steps) <= len(win.steps)]
    losses = [trace for trace in answers if not is_win(trace)]
    return equals + rng.sample(losses, min(len(losses), PLAYS_A_WIN - 1))


def _task_for_the_simulator(trace: Trace) -> LoggedTask:
    """Return a task that only the simulator can play, since there is no world yet."""
    empty = {"world": "", "instruction": "", "state": {}, "goal": {}, "sights": {}}
    return LoggedTask.model_validate({"id": trace.id, "trace": trace, **empty})


def _nobody(plays: Sequence[Play]) -> list[Played]:
    """Stand in for the model, in an audit of which only the simulator's answers are wanted."""
    return [Played(won=False)] * len(plays)
