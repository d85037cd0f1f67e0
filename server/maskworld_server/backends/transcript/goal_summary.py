"""Summarizes, as a vector of flags, what actions have done with the names that the task mentions.

A win is mostly a matter of such facts: the agent is in the room that the task names, or has put two
of its things in one place. Few steps win, so attention would be slow to find them.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskworld_envs.learned.transcript.history import KIND_COUNT, Action, History
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer
from maskworld_envs.learned.transcript.win_conditions import cues_of
from maskworld_server.backends.transcript.summary import SUMMARY_SIZE, Flags, summarize

MAX_NAMES = 3
"""The task comes last in most openings, so it is taken to have the opening's last names."""
_SLOTS = 2
_CUE_BUCKETS = 61
_CACHED_MATCHES = 1 << 14

# These are the offsets of each group of flags, within those of one name.
_CUE, _IS_REPEATED, _IN_PRESENT, _IN_EARLIER, _IN_LATEST, _IN_REPLY, _OTHERS, _NAME_SIZE = (
    0,
    *itertools.accumulate(
        (_CUE_BUCKETS, 1, _SLOTS, _SLOTS * KIND_COUNT, _SLOTS * KIND_COUNT, KIND_COUNT, 2)
    ),
)
STEP_SUMMARY_SIZE = SUMMARY_SIZE + MAX_NAMES * _NAME_SIZE + (MAX_NAMES + _SLOTS) * KIND_COUNT


class GoalName(NamedTuple):
    name: Name
    cue: int
    """This is the phrase before the name, which says what the task wants of it."""
    is_repeated: bool
    """Whether the opening has the name elsewhere too, as it has the room that one starts in."""

    def matches(self, other: Name) -> bool:
        """Return whether `other` starts or ends with this name, as "mug 1" does with "mug"."""
        return self.name in (other[: len(self.name)], other[-len(self.name) :])


# Every step asks these two again of all the earlier ones, so they are cached.
@functools.lru_cache(_CACHED_MATCHES)
def _slots_of(goal: GoalName, arguments: tuple[Name, ...]) -> tuple[int, ...]:
    return tuple(n for n, argument in enumerate(arguments[:_SLOTS]) if goal.matches(argument))


@functools.lru_cache(_CACHED_MATCHES)
def _matches_of(goal: GoalName, names: frozenset[Name]) -> tuple[Name, ...]:
    return tuple(filter(goal.matches, names))


def goal_names(tokenizer: Tokenizer, opening: Sequence[int]) -> list[GoalName]:
    template, names = tokenizer.parse(opening)
    last = list(zip(names, cues_of(template), strict=True))[::-1][:MAX_NAMES]
    return [GoalName(name, cue, names.count(name) > 1) for name, cue in last]


def summarize_step(names: Sequence[GoalName], history: History, action: Action) -> Flags:
    """Return all the flags that the network reads of a step: of its arguments, and the task's."""
    of_task = _summarize_goal(names, history, action), _staleness(names, history, action)
    return np.concatenate((summarize(history, action), *of_task))


def _staleness(names: Sequence[GoalName], history: History, action: Action) -> Flags:
    """Flag the kinds of action since each name's last mention, such as having gone elsewhere."""
    flags = np.zeros((MAX_NAMES + _SLOTS, KIND_COUNT), bool)
    rows = (*enumerate(goal.name for goal in names), *enumerate(action.arguments, MAX_NAMES))
    for row, name in rows[: len(names) + _SLOTS]:
        flags[row, history.kinds_since_mention(name)] = True
    return flags.ravel()


def _summarize_goal(names: Sequence[GoalName], history: History, action: Action) -> Flags:
    """Flag, for each name, where it stands in this action and in the earlier steps."""
    summary = np.zeros((MAX_NAMES, _NAME_SIZE), bool)
    for flags, name in zip(summary, names if history.events else (), strict=False):
        flags[list(_flags(name, history, action))] = True
    return summary.ravel()


def _flags(goal: GoalName, history: History, action: Action) -> Iterator[int]:
    yield _CUE + goal.cue % _CUE_BUCKETS
    if goal.is_repeated:
        yield _IS_REPEATED
    slots = _slots_of(goal, action.arguments)
    yield from (_IN_PRESENT + slot for slot in slots)
    alike: dict[Name, bool] = {}
    for step, (earlier, names, _) in enumerate(history.events):
        is_latest = history.latest[earlier.kind] == step
        for slot in _slots_of(goal, earlier.arguments):
            alike[earlier.arguments[slot]] = _is_like(earlier, action)
            yield _IN_EARLIER + _SLOTS * earlier.kind + slot
            if is_latest:
                yield _IN_LATEST + _SLOTS * earlier.kind + slot
        if is_latest and _matches_of(goal, names):
            yield _IN_REPLY + earlier.kind
        if 0 in slots and earlier.arguments and earlier.arguments == action.arguments[1:]:
            alike |= dict.fromkeys(_matches_of(goal, names), True)
    if 0 in slots:  # Count the other such things that were treated alike, or seen where it goes.
        alike.pop(action.arguments[0], None)
        yield from range(_OTHERS, _NAME_SIZE)[: sum(alike.values())]


def _is_like(earlier: Action, action: Action) -> bool:
    return earlier.kind == action.kind and earlier.arguments[1:] == action.arguments[1:]
