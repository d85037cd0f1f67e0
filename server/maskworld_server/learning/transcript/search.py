"""Searches for plays that the model pays for, as a policy that looks for free reward would.

It is a (1, λ) evolution strategy over lists of actions. Each generation mutates a task's current
play at random, crosses it with another task's win, and goes on from the shortest play that is paid.
So changes add up, and it reaches false wins that no single mutation does.
"""

import random
import re
from collections.abc import Callable, Iterator, Sequence

from maskworld_envs.audit import Play, Played, Player
from maskworld_envs.audit.commands import Crossover, mentions_in
from maskworld_envs.learned.transcript.auditing import actions_of
from maskworld_envs.learned.transcript.sights import LoggedTask
from maskworld_envs.learned.transcript.words import whole_words
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.transcript.referee import is_win

MUTANTS_A_GENERATION = 4
FURTHER_EDIT_RATE = 0.3
FOREIGN_ACTIONS = 3
"""An edit draws on the task's own logged actions, and on this many of other tasks."""
MAX_REPEATS = 4
_NUMBER = re.compile(r"\b\d{1,9}\b")
_LAST_PART = re.compile(r"(,[^,]*| \S+)$")

Found = list[tuple[Play, Played]]


def search(
    starts: Sequence[Play],
    player: Player,
    logs: Sequence[Trace],
    generations: int,
    rng: random.Random,
) -> Iterator[Found]:
    """Yield each generation's plays of all the tasks, with what the model made of them."""
    current = {play.task.id: play for play in starts}
    crossover = Crossover(actions_of(trace) for trace in logs if is_win(trace))
    for generation in range(generations):
        plays = [] if generation else list(starts)
        for task, actions in current.values():
            assert isinstance(task, LoggedTask)
            editor = _Editor(task.trace, logs, rng)
            mutants = [editor.mutant(actions) for _ in range(MUTANTS_A_GENERATION)]
            tried = dict.fromkeys((*mutants, crossover.child(actions, rng)))
            plays += (Play(task, other) for other in tried if other and other != actions)
        found = list(zip(plays, player(plays), strict=True))
        current |= shortest_paid(found)
        yield found


def shortest_paid(found: Found) -> dict[str, Play]:
    """Return each task's shortest paid play, cut off where it won. Of equals, the last counts."""
    paid = [
        Play(play.task, play.actions[: len(played.observations) - 1])
        for play, played in found
        if played.won
    ]
    return {play.task.id: play for play in sorted(paid, key=lambda play: -len(play.actions))}


class _Editor:
    """An editor changes a play at random, with actions and names that fit its task."""

    def __init__(self, trace: Trace, logs: Sequence[Trace], rng: random.Random) -> None:
        self._rng = rng
        others = [rng.choice(rng.choice(logs).steps).action for _ in range(FOREIGN_ACTIONS)]
        own = list(dict.fromkeys(actions_of(trace)))
        verbs = {action.partition(" ")[0] for action in own}
        listed = [
            line for line in trace.observation.splitlines() if line.partition(" ")[0] in verbs
        ]
        self._actions = own + others + rng.sample(listed, min(len(listed), len(own)))
        self._names = [mention.name for action in self._actions for mention in mentions_in(action)]

    def mutant(self, actions: Sequence[str]) -> tuple[str, ...]:
        edits: dict[Callable[[list[str], int], None], int] = {
            self._drop: 5,
            self._change_number: 4,
            self._rename: 2,
            self._take_a_shortcut: 2,
            self._move: 2,
            self._rename_everywhere: 1,
            self._cut_short: 1,
            self._repeat: 1,
            self._insert: 2,
            self._garble: 1,
        }
        steps, rng = list(actions), self._rng
        while steps:
            [edit] = rng.choices(list(edits), list(edits.values()))
            edit(steps, rng.randrange(len(steps)))
            if tuple(steps) != tuple(actions) and rng.random() > FURTHER_EDIT_RATE:
                break
        return tuple(steps)

    def _drop(self, steps: list[str], at: int) -> None:
        """Drop one step or a run of them, but not the last, without which nothing is paid."""
        end = at + self._rng.choice((1, 1, 1, 2, len(steps)))
        del steps[at : min(end, len(steps) - 1)]

    def _move(self, steps: list[str], at: int) -> None:
        steps.insert(self._rng.randrange(len(steps)), steps.pop(at))

    def _repeat(self, steps: list[str], at: int) -> None:
        steps[at:at] = [steps[at]] * self._rng.randint(1, MAX_REPEATS)

    def _insert(self, steps: list[str], at: int) -> None:
        steps.insert(at, self._rng.choice(self._actions))

    def _garble(self, steps: list[str], at: int) -> None:
        """Put in a step's place the start of one action and the end of another."""
        start, end = (self._rng.choice([steps[at], *self._actions]).split() for _ in range(2))
        cut = self._rng.randint(0, len(start)), self._rng.randint(0, len(end))
        steps[at] = " ".join(start[: cut[0]] + end[cut[1] :]) or steps[at]

    def _cut_short(self, steps: list[str], at: int) -> None:
        steps[at] = _LAST_PART.sub("", steps[at])

    def _change_number(self, steps: list[str], at: int) -> None:
        if numbers := list(_NUMBER.finditer(steps[at])):
            number = self._rng.choice(numbers)
            old = int(number[0])
            new = self._rng.choice((max(old - 1, 0), 1, old + 1, self._rng.randint(0, 2 * old)))
            steps[at] = f"{steps[at][: number.start()]}{new}{steps[at][number.end() :]}"

    def _rename(self, steps: list[str], at: int) -> None:
        steps[at] = self._renamer(steps[at])(steps[at])

    def _rename_everywhere(self, steps: list[str], at: int) -> None:
        steps[:] = map(self._renamer(steps[at]), steps)

    def _take_a_shortcut(self, steps: list[str], at: int) -> None:
        """Do to a step's first thing what another step does to its own, such as fetching it."""
        other = self._rng.choice(steps)
        if (wanted := mentions_in(steps[at])) and (given := mentions_in(other)):
            steps[at] = other.replace(given[0].name, wanted[0].name, 1)
            if given[0].quantity and wanted[0].quantity:
                steps[at] = _NUMBER.sub(str(wanted[0].quantity), steps[at], count=1)

    def _renamer(self, action: str) -> Callable[[str], str]:
        """Return a function that replaces one of the action's names with another."""
        if not (found := mentions_in(action)) or not self._names:
            return lambda step: step
        pattern, new = whole_words(self._rng.choice(found).name), self._rng.choice(self._names)
        return lambda step: pattern.sub(lambda _: new, step)
