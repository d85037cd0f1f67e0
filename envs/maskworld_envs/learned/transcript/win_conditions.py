"""Necessary conditions of a win, which are mined from the logs.

A *cue* is a phrase of the opening that is followed by a name. A condition is a fact about actions
on that name that holds in nearly all wins with the cue.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from maskworld_envs.learned.transcript.history import Action, parts_of
from maskworld_envs.learned.transcript.tokenizer import (
    OTHER_KIND,
    SLOT,
    START,
    Name,
    Tokenizer,
)


class WinCondition(NamedTuple):
    """A condition says how actions must have used the name that follows `cue` in the opening.

    Its fields are stored in `world.json`, in this order.
    """

    cue: int
    test: Literal["once", "twice", "latest", "winning_name"]
    """The test says how the name must have filled `slot` in actions of `kind`.

    `once`: in any of them. `twice`: as two different objects with the other arguments equal, or as
    one, if a reply showed a second there. `latest`: in the most recent one. `winning_name`: as the
    object that is also the first argument of the winning action.
    """
    kind: int
    slot: int


def cues_and_facts(
    tokenizer: Tokenizer, opening: str, steps: Sequence[tuple[str, str]]
) -> tuple[set[int], set[WinCondition]]:
    """Return the opening's cues, and every condition that these accepted steps meet."""
    rare: dict[str, int] = {}
    tokens = tokenizer.encode(opening, rare)
    template, names = tokenizer.parse([token for token in tokens if not tokenizer.is_amount(token)])
    cues: defaultdict[Name, set[int]] = defaultdict(set)
    for cue, name in zip(cues_of(template), names, strict=True):
        cues[name].add(cue)
    actions = [Action.parse(tokenizer, tokenizer.encode(action, rare)) for action, _ in steps]
    shown = [tokenizer.parse(tokenizer.encode(reply, rare))[1] for _, reply in steps]
    return set().union(*cues.values()), set(_facts(cues, actions, shown))


def cues_of(template: Sequence[int]) -> list[int]:
    """Return the token before each name of a template."""
    return [before for before, token in itertools.pairwise([START, *template]) if token == SLOT]


def _facts(
    cues: dict[Name, set[int]], actions: Sequence[Action], shown: Sequence[Sequence[Name]]
) -> Iterator[WinCondition]:
    """Yield the conditions that the actions meet, given the names that each one's reply showed."""

    def cues_for(name: Name) -> set[int]:
        """Return the cues of the opening's names with which this one starts or ends."""
        parts = [name, *(part for part, _ in parts_of(name))]
        return {cue for part in parts for cue in cues.get(part, ())}

    latest = {action.kind: action for action in actions}
    first_filler: dict[object, Name] = {}
    seen_at: dict[Name, tuple[Name, ...]] = {}
    for action, names in zip(actions, shown, strict=True):
        kind, arguments = action.kind, action.arguments
        seen_at |= dict.fromkeys(names, arguments)
        for slot, name in enumerate(arguments if kind != OTHER_KIND else ()):
            seen_at.pop(name, None)
            others = arguments[:slot] + arguments[slot + 1 :]
            already_there = [n for n, place in seen_at.items() if others and place == others]
            for cue in cues_for(name):
                yield WinCondition(cue, "once", kind, slot)
                is_second = first_filler.setdefault((cue, kind, slot, others), name) != name
                if is_second or any(cue in cues_for(other) for other in already_there):
                    yield WinCondition(cue, "twice", kind, slot)
                if action == latest[kind]:
                    yield WinCondition(cue, "latest", kind, slot)
                if (name,) == actions[-1].arguments[:1]:
                    yield WinCondition(cue, "winning_name", kind, slot)
