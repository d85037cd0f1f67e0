"""Necessary conditions of a win, mined from the logs, that veto a win which the model predicts.

Logs hold few near misses of a goal, so the model learns what a win looks like and not what it
takes. A policy would find that free reward. A *cue* is a phrase of the opening that is followed by
a name. A condition is a fact about actions on that name that holds in nearly all wins with the cue.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from maskworld_envs.learned.transcript.history import Action, parts_of
from maskworld_envs.learned.transcript.ledger import Ledger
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

    `once`: in any of them. `twice`: as two different objects, with the other arguments equal.
    `latest`: in the most recent one. `winning_name`: as the object that is also the first argument
    of the winning action.
    """
    kind: int
    slot: int


def are_met(
    conditions: Sequence[WinCondition], tokenizer: Tokenizer, opening: str, actions: Sequence[str]
) -> bool:
    """Return whether the accepted `actions`, the winning one last, meet their conditions."""
    cues, facts = cues_and_facts(tokenizer, opening, actions)
    return all(condition in facts for condition in conditions if condition.cue in cues)


def amounts_are_met(tokenizer: Tokenizer, opening: str, steps: Sequence[tuple[str, str]]) -> bool:
    """Return whether these accepted actions and replies reach every amount that wins reach."""
    rare: dict[str, int] = {}
    ledger = Ledger(tokenizer, tokenizer.encode(opening, rare))
    for action, reply in steps if ledger.balances else ():
        posting = ledger.journal.posting(tokenizer.encode(action, rare))
        ledger.post(posting, tokenizer.encode(reply, rare))
    return all(m >= 0 for balance in ledger.balances for m in ledger.goal_margins(balance))


def cues_and_facts(
    tokenizer: Tokenizer, opening: str, texts: Sequence[str]
) -> tuple[set[int], set[WinCondition]]:
    """Return the cues of the opening, and every condition that these actions meet."""
    rare: dict[str, int] = {}
    tokens = tokenizer.encode(opening, rare)
    template, names = tokenizer.parse([token for token in tokens if not tokenizer.is_amount(token)])
    cues: defaultdict[Name, set[int]] = defaultdict(set)
    for cue, name in zip(cues_of(template), names, strict=True):
        cues[name].add(cue)
    actions = [Action.parse(tokenizer, tokenizer.encode(text, rare)) for text in texts]
    return set().union(*cues.values()), set(_facts(cues, actions))


def cues_of(template: Sequence[int]) -> list[int]:
    """Return the token before each name of a template."""
    return [before for before, token in itertools.pairwise([START, *template]) if token == SLOT]


def _facts(cues: dict[Name, set[int]], actions: Sequence[Action]) -> Iterator[WinCondition]:
    """Yield the conditions that the actions meet.

    An argument counts as a name of the opening if it starts or ends with that name.
    """
    latest = {action.kind: action for action in actions}
    first_filler: dict[object, Name] = {}
    for action in actions:
        kind, arguments = action.kind, action.arguments
        for slot, name in enumerate(arguments if kind != OTHER_KIND else ()):
            parts = [name, *(part for part, _ in parts_of(name))]
            for cue in {cue for part in parts for cue in cues.get(part, ())}:
                yield WinCondition(cue, "once", kind, slot)
                others = (cue, kind, arguments[:slot], arguments[slot + 1 :])
                if first_filler.setdefault(others, name) != name:
                    yield WinCondition(cue, "twice", kind, slot)
                if action == latest[kind]:
                    yield WinCondition(cue, "latest", kind, slot)
                if (name,) == actions[-1].arguments[:1]:
                    yield WinCondition(cue, "winning_name", kind, slot)
