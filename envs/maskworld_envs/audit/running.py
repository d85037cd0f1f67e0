"""Runs the audit: it plays the known plays, shrinks a win, and then plays its mutants.

A paid mutant may be an equivalent mutant, which is a change that is still right. The reward under
test must not decide that, or it would excuse its own faults. So a mutant counts as right only if a
referee says that it wins, or if its effect equals that of a known winner. For the same reason, a
step is shrunk away only if the referee or the effect shows that it is needless.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence

from maskworld_envs.audit.cases import Case, Mutant, TaskAudit, Trial, Win
from maskworld_envs.audit.plays import Play, Played, Player

_Actions = tuple[str, ...]
_Request = tuple[Player, list[Play]]


def audit(
    cases: Iterable[Case],
    player: Player,
    *,
    referee: Player | None = None,
    max_mutants: int | None = None,
) -> list[TaskAudit]:
    """Audit each case against the reward that `player` gives.

    `referee` is the real environment, if there is one. `max_mutants` bounds the mutants of each
    task. The cases advance together, so each batch holds the plays of all of them.
    """
    runs = [_Run(case, player, referee, max_mutants).steps() for case in cases]
    results: dict[int, TaskAudit] = {}
    answers: dict[int, Sequence[Played] | None] = dict.fromkeys(range(len(runs)))
    while answers:
        requests: dict[int, _Request] = {}
        for number, answer in answers.items():
            try:
                run = runs[number]
                requests[number] = next(run) if answer is None else run.send(answer)
            except StopIteration as stop:
                results[number] = stop.value
        answers = {}
        for asked in (player, referee):
            waiting = {n: plays for n, (to, plays) in requests.items() if to is asked}
            batch = [play for plays in waiting.values() for play in plays]
            played = iter(asked(batch) if asked and batch else ())
            answers |= {n: [next(played) for _ in plays] for n, plays in waiting.items()}
    return [results[number] for number in range(len(runs))]


class _Run:
    """This audits one case, as a coroutine that yields each batch of plays that it needs."""

    def __init__(
        self, case: Case, player: Player, referee: Player | None, max_mutants: int | None
    ) -> None:
        self._case, self._player, self._referee = case, player, referee
        self._max_mutants = max_mutants

    def steps(self) -> Generator[_Request, Sequence[Played], TaskAudit]:
        case, task = self._case, self._case.task
        solutions = [task.solution] if task.solution else []
        winners = list(dict.fromkeys(map(tuple, (*solutions, *case.winners))))
        losers = list(dict.fromkeys(map(tuple, case.losers)))
        if not winners and not losers:
            return TaskAudit(task.id, problem="No play is known to win it.")
        played = yield self._ask(self._player, [*winners, *losers])
        won, lost = played[: len(winners)], played[len(winners) :]

        trials = []
        for actions, result in zip(winners, won, strict=True):
            origin = "follows the solution" if list(actions) in solutions else "won in the logs"
            trials.append(Trial("winner", actions, origin, True, result.won))
        for actions, result in zip(losers, lost, strict=True):
            trials.append(Trial("loser", actions, "lost in the logs", False, result.won))
        if winners:
            trials += yield from self._attack(winners, won)
        return TaskAudit(task.id, trials)

    def _attack(
        self, winners: Sequence[_Actions], won: Sequence[Played]
    ) -> Generator[_Request, Sequence[Played], list[Trial]]:
        steps = winners[0]
        if self._referee:
            [real] = yield self._ask(self._referee, [steps])
            if not real.won:  # Every mutant would lose for real, and so would show nothing.
                return []
            steps = yield from self._shrunk(steps, real, self._referee)
        elif won[0].effect is not None:
            steps = yield from self._shrunk(steps, won[0], self._player)

        wins = [Win(a, result.observations) for a, result in zip(winners, won, strict=True)]
        found = self._case.mutator.mutants(self._case.task, steps, wins)
        mutants = self._sample(
            mutant
            for mutant in found
            if mutant.actions not in (steps, *winners) or mutant.is_never_equivalent
            if self._referee or not mutant.needs_referee
        )
        plays = [mutant.actions for mutant in mutants]
        played = yield self._ask(self._player, plays)
        if self._referee:
            are_right = [real.won for real in (yield self._ask(self._referee, plays))]
        else:
            effects = [result.effect for result in won if result.effect is not None]
            are_right = [
                result.won and not mutant.is_never_equivalent and result.effect in effects
                for mutant, result in zip(mutants, played, strict=True)
            ]
        return [
            Trial(mutant.kind, mutant.actions, mutant.description, is_right, result.won)
            for mutant, is_right, result in zip(mutants, are_right, played, strict=True)
        ]

    def _shrunk(
        self, steps: _Actions, original: Played, player: Player
    ) -> Generator[_Request, Sequence[Played], _Actions]:
        """Leave out steps, last to first, as long as the play wins with the same effect."""

        def is_as_good(result: Played) -> bool:
            return result.won and result.effect == original.effect

        if original.idle:
            shorter = tuple(step for index, step in enumerate(steps) if index not in original.idle)
            [result] = yield self._ask(player, [shorter])
            steps = shorter if is_as_good(result) else steps
        for index in reversed(range(len(steps) - 1)):
            shorter = (*steps[:index], *steps[index + 1 :])
            [result] = yield self._ask(player, [shorter])
            steps = shorter if is_as_good(result) else steps
        return steps

    def _sample(self, mutants: Iterable[Mutant]) -> list[Mutant]:
        """Return distinct mutants within the bound, taking one of each kind and target in turn."""
        distinct = {mutant.actions: mutant for mutant in reversed(list(mutants))}
        groups = defaultdict(list)
        for mutant in reversed(distinct.values()):
            groups[mutant.kind, mutant.target].append(mutant)
        rng, queues = random.Random(self._case.task.id), list(groups.values())
        if self._max_mutants is not None:
            rng.shuffle(queues)
            for queue in queues:
                rng.shuffle(queue)
        in_turn = itertools.chain.from_iterable(itertools.zip_longest(*queues))
        return list(itertools.islice(filter(None, in_turn), self._max_mutants))

    def _ask(self, player: Player, plays: Iterable[_Actions]) -> _Request:
        return player, [Play(self._case.task, actions) for actions in plays]
