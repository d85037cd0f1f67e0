"""Summarizes, as a vector of flags, the order in which things happened to an action's arguments.

Much of a world's state is a matter of order. A door is open if it was opened after it was last
closed, and a hand is full if something was taken after the last thing was put down. Attention would
need far more training to learn this than a CPU can give.
"""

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
    parts = [_order(history.latest)]
    for name in (*action.arguments[:1], *action.arguments[1:][-1:]):
        parts += _argument(history, name, action.arguments[0])
    found = np.concatenate(parts)
    summary = np.zeros(SUMMARY_SIZE, bool)
    summary[: len(found)] = found
    return summary


def _argument(history: History, name: Name, first_argument: Name) -> list[Flags]:
    status, is_latest = np.zeros(STATUS_COUNT, bool), np.zeros(KIND_COUNT, bool)
    status[history.mentions.get(name, NEVER).status] = True
    is_latest[history.kinds_last_used_on(name)] = True
    in_opening = history.events[0].names
    relations = [
        name in in_opening,
        any(part in in_opening for part, _ in parts_of(name)),
        history.last_seen_with(first_argument, name),
    ]
    return [_order(history.last_uses(name)), status, is_latest, np.array(relations)]


def _order(last_steps: dict[int, int]) -> Flags:
    """Flag each pair of kinds where the first has occurred, and the second has not since."""
    steps = np.zeros(KIND_COUNT, np.int32)
    steps[list(last_steps)] = list(last_steps.values())
    return ((steps[:, None] >= steps) & (steps[:, None] > 0)).ravel()
