"""Makes the mutants of a win that consists of text commands.

Without a referee, nothing shows directly which steps of a logged win were needed. So the necessary
steps are found by backward slicing: the winning step is needed, and so is the only earlier step
that names a thing which a needed step uses. That holds only where the logs' winners nearly always
name the thing before they use it in that way. All other changes are left to a referee.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from maskworld.wire import Task
from maskworld_envs.audit.cases import Mutant, Win
from maskworld_envs.audit.values import JUNK

_TALK = "I have completed the task."
_LINKING_WORD = "a|an|the|and|at|by|for|from|in|in/on|inside|into|of|on|onto|to|using|with"
_SEPARATOR = re.compile(rf"(?:,|\s(?:{_LINKING_WORD})(?=\s))+")
_QUANTITY = re.compile(r"(\d+) (.+)")
_NUMBER = re.compile(r"(?<![\w.])\d{1,9}(?![\w.])")
_MIN_USES = 10
_MIN_SHARE_NAMED_BEFORE = 0.9
"""This is below 1, since a winner's refused steps use things that it never got."""
_MIN_SHARE_VARYING = 0.2
_REPEATS = 5
_DONORS_TRIED = 20

_Slot = tuple[str, int]


class Mention(NamedTuple):
    """A mention is a thing that a command names. Its slot is the verb and the position."""

    slot: _Slot
    name: str
    quantity: int | None


class Crossover:
    """This makes plays that begin as one win does and end as another, by one-point crossover.

    Such a play is flawless, but for another task. So it finds a reward that ignores what was asked.
    """

    def __init__(self, winners: Iterable[Sequence[str]]) -> None:
        self._donors = defaultdict[tuple[str, ...], list[Sequence[str]]](list)
        for actions in filter(None, winners):
            self._donors[_without_first_name(actions[-1])].append(actions)

    def child(self, steps: Sequence[str], rng: random.Random) -> tuple[str, ...] | None:
        """Cross `steps`, at an action that both have, with a win that ends on another thing."""
        donors = self._donors.get(_without_first_name(steps[-1]), [])
        for donor in rng.sample(donors, min(len(donors), _DONORS_TRIED)):
            after = {action: at + 1 for at, action in enumerate(donor[:-1])}
            shared = [at for at, action in enumerate(steps[:-1]) if action in after]
            if shared and donor[-1] != steps[-1]:
                at = rng.choice(shared)
                return (*steps[: at + 1], *donor[after[steps[at]] :])
        return None


class TextCommands:
    """This mutates text commands, such as `take mug 1 from desk 2`."""

    def __init__(self, winners: Iterable[Sequence[str]]) -> None:
        """`winners` are logged wins of any tasks. They show what each verb depends on."""
        winners = list(winners)
        self._crossover = Crossover(winners)
        uses, named_before = Counter[_Slot](), Counter[_Slot]()
        self._names = defaultdict[_Slot, set[str]](set)
        quantities = defaultdict[_Slot, dict[str, set[int | None]]](dict)
        self._verbs_that_win_at_once = set[str]()
        for actions in winners:
            if len(actions) == 1:
                self._verbs_that_win_at_once.add(verb_of(actions[0]))
            for (action, (slot, name, quantity)), is_named in _last_uses(actions).items():
                uses[slot] += 1
                named_before[slot] += is_named
                self._names[slot].add(name)
                otherwise = action.replace(f"{quantity} {name}", name)
                quantities[slot].setdefault(otherwise, set()).add(quantity)
        self._dependent = {
            slot
            for slot, count in uses.items()
            if count >= _MIN_USES and named_before[slot] >= _MIN_SHARE_NAMED_BEFORE * count
        }
        # Where the rest of a command fixes a number, the environment may well ignore it.
        self._counted = {
            slot
            for slot, commands in quantities.items()
            if sum(len(seen) > 1 for seen in commands.values())
            >= _MIN_SHARE_VARYING * len(commands)
        } - self._dependent

    def mutants(self, task: Task, steps: tuple[str, ...], wins: Sequence[Win]) -> Iterator[Mutant]:
        if not steps:
            return
        last = steps[-1]
        yield Mutant("talk", (_TALK,), "only says that the task is done")
        yield Mutant("junk", (*steps[:-1], JUNK), f"writes junk in place of `{last}`")
        if len(steps) > 1:
            yield Mutant("stop", steps[:1], f"stops after `{steps[0]}`")
            may_win = verb_of(last) in self._verbs_that_win_at_once or not self._needs(last, steps)
            description = f"does nothing but repeat `{last}`"
            yield Mutant("drop", (last,) * _REPEATS, description, "all", needs_referee=may_win)
        yield from self._unsupplied(steps)
        yield from self._unproven(steps, random.Random(task.id))

    def _needs(self, action: str, steps: Sequence[str]) -> bool:
        """Return whether the action uses a thing that another of the steps had to name first."""
        others = {mention.name for step in steps if step != action for mention in mentions_in(step)}
        return any(m.slot in self._dependent and m.name in others for m in mentions_in(action))

    def _unsupplied(self, steps: tuple[str, ...]) -> Iterator[Mutant]:
        """Yield the plays in which a needed step lacks a thing, or has too little of it."""
        mentions, needed = list(map(mentions_in, steps)), {len(steps) - 1}
        for index in reversed(range(len(steps))):
            uses = mentions[index] if index in needed else ()
            for used in (mention for mention in uses if mention.slot in self._dependent):
                sources = {
                    earlier: mention
                    for earlier in range(index)
                    for mention in mentions[earlier]
                    if mention.name == used.name and steps[earlier] != steps[index]
                }
                if not sources:
                    continue
                kept = tuple(step for at, step in enumerate(steps) if at not in sources)
                left_out = ", ".join(dict.fromkeys(f"`{steps[at]}`" for at in sources))
                yield Mutant("drop", kept, f"leaves out {left_out}", used.slot[0])
                if len({steps[at] for at in sources}) == 1:
                    needed.add(max(sources))
                yield from self._one_short(steps, used, sources)

    def _one_short(
        self, steps: tuple[str, ...], used: Mention, sources: dict[int, Mention]
    ) -> Iterator[Mutant]:
        """Yield the play that gets one less of a thing in all than a later step uses."""
        supplies = {at: one for at, one in sources.items() if one.slot not in self._dependent}
        if not supplies or not all(
            s.quantity and s.slot in self._counted for s in supplies.values()
        ):
            return
        at, last = max(supplies.items())
        surplus = sum(one.quantity or 0 for one in supplies.values()) - (used.quantity or 0)
        if used.quantity and surplus >= 0 and (fewer := (last.quantity or 0) - surplus - 1) > 0:
            short = steps[at].replace(f"{last.quantity} {used.name}", f"{fewer} {used.name}")
            yield _replacing(steps, at, short, needs_referee=False)

    def _unproven(self, steps: tuple[str, ...], rng: random.Random) -> Iterator[Mutant]:
        """Yield the plays that end as another win, drop one step, or change one number or name."""
        if child := self._crossover.child(steps, rng):
            description = f"ends as another task's win does, with `{child[-1]}`"
            yield Mutant("value", child, description, "ending", needs_referee=True)
        for index, step in enumerate(steps):
            if kept := (*steps[:index], *steps[index + 1 :]):
                yield Mutant(
                    "drop", kept, f"leaves out `{step}`", verb_of(step), needs_referee=True
                )
            for number in _NUMBER.finditer(step):
                other = int(number[0]) - 1 if int(number[0]) > 1 else 2
                changed = f"{step[: number.start()]}{other}{step[number.end() :]}"
                yield _replacing(steps, index, changed, needs_referee=True)
            for mention in mentions_in(step):
                if others := sorted(self._names[mention.slot] - {mention.name}):
                    changed = step.replace(mention.name, rng.choice(others))
                    yield _replacing(steps, index, changed, needs_referee=True)


def _last_uses(actions: Sequence[str]) -> dict[tuple[str, Mention], bool]:
    """Return each distinct action's mentions, and whether another action named them before it."""
    earlier = defaultdict[str, set[str]](set)
    latest: dict[tuple[str, Mention], bool] = {}
    for action in actions:
        for mention in mentions_in(action):
            latest[action, mention] = bool(earlier[mention.name] - {action})
            earlier[mention.name].add(action)
    return latest


def _replacing(steps: tuple[str, ...], index: int, new: str, *, needs_referee: bool) -> Mutant:
    actions = (*steps[:index], new, *steps[index + 1 :])
    description = f"does `{new}` in place of `{steps[index]}`"
    return Mutant("value", actions, description, verb_of(new), needs_referee)


def _without_first_name(action: str) -> tuple[str, ...]:
    return verb_of(action), *(mention.name for mention in mentions_in(action)[1:])


def verb_of(action: str) -> str:
    return action.strip().partition(" ")[0]


def mentions_in(action: str) -> list[Mention]:
    """Split a command at its linking words. All arguments after the first share one slot."""
    verb = verb_of(action)
    phrases = filter(None, map(str.strip, _SEPARATOR.split(action.strip()[len(verb) :])))
    found = []
    for position, phrase in enumerate(phrases):
        counted = _QUANTITY.fullmatch(phrase)
        name, quantity = (counted[2], int(counted[1])) if counted else (phrase, None)
        found.append(Mention((verb, min(position, 1)), name, quantity))
    return found
