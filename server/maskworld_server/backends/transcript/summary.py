"""Summarizes, as a vector of flags, the order in which things happened to an action's arguments.

Much of a world's state is a matter of order. A door is open if it was opened after it was last
closed, and a hand is full if something was taken after the last thing was put down. Attention would
need far more training to learn this than a CPU can give.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from maskworld_envs.learned.transcript.history import (
    KIND_COUNT,
    NEVER,
    STATUS_COUNT,
    Action,
    History,
    parts_of,
)
from maskworld_envs.learned.transcript.tokenizer import Name

Flags = NDArray[np.bool_]

_ORDER_SIZE = KIND_COUNT**2
_ARGUMENT_SIZE = _ORDER_SIZE + STATUS_COUNT + KIND_COUNT + 3
SUMMARY_SIZE = _ORDER_SIZE + 2 * _ARGUMENT_SIZE


def summarize(history: History, action: Action) -> Flags:
    """Concatenate the flags of the episode, of the first argument, and of the last argument."""
    flags = _order(history.latest)
    for number, name in enumerate((*action.arguments[:1], *action.arguments[1:][-1:])):
        start = _ORDER_SIZE + number * _ARGUMENT_SIZE
        flags += [start + flag for flag in _argument(history, name, action.arguments[0])]
    summary = np.zeros(SUMMARY_SIZE, bool)
    summary[flags] = True
    return summary


def _argument(history: History, name: Name, first_argument: Name) -> list[int]:
    """Return the indices of the flags that are set for one argument."""
    in_opening = history.events[0].names
    relations = (
        name in in_opening,
        any(part in in_opening for part, _ in parts_of(name)),
        history.last_seen_with(first_argument, name),
    )
    first_kind = _ORDER_SIZE + STATUS_COUNT
    return [
        *_order(history.last_uses(name)),
        _ORDER_SIZE + history.mentions.get(name, NEVER).status,
        *(first_kind + kind for kind in history.kinds_last_used_on(name)),
        *itertools.compress(itertools.count(first_kind + KIND_COUNT), relations),
    ]


def _order(last_steps: dict[int, int]) -> list[int]:
    """Index each pair of kinds where the first has occurred, and the second has not since."""
    flags: list[int] = []
    not_since = list(range(KIND_COUNT))
    for kind in sorted(last_steps, key=last_steps.__getitem__, reverse=True):
        if last_steps[kind]:  # Step 0 is the opening.
            flags += [kind * KIND_COUNT + other for other in not_since]
            not_since.remove(kind)
    return flags
