"""Counts which words the logs accept in each slot of each kind of action."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from maskworld_envs.learned.transcript.history import Action
from maskworld_envs.learned.transcript.preferences import MIN_USES, Preferences
from maskworld_envs.learned.transcript.tokenizer import OTHER_KIND, Name, Tokenizer
from maskworld_envs.learned.transcript.words import opening_of, task_line
from maskworld_envs.traces.trace import Trace


class Uses(NamedTuple):
    """These are the names in an episode's opening and accepted actions, without their numbers."""

    task: str
    opening: tuple[Name, ...]
    actions: list[tuple[int, tuple[Name, ...]]]
    """Each is a kind of action, with its names."""


def count_preferences(episodes: Iterable[Uses]) -> Preferences:
    uses: dict[int, list[Counter[int]]] = {}
    pairs = Counter[tuple[int, int, int]]()
    for _, (kind, names) in {(e.task, action) for e in episodes for action in e.actions}:
        slots = uses.setdefault(kind, [Counter() for _ in names])
        for slot, words in zip(slots, names, strict=True):
            slot.update(words)
        if len(names) > 1:
            pairs.update(itertools.product([kind], names[0], names[-1]))
    partners = defaultdict[int, dict[int, list[int]]](dict)
    for (kind, word, other), count in sorted(pairs.items()):
        if count >= MIN_USES:
            partners[kind].setdefault(word, []).append(other)
    in_order = {kind: [dict(sorted(s.items())) for s in uses[kind]] for kind in sorted(uses)}
    return Preferences(uses=in_order, partners=partners)


def accepted_uses(tokenizer: Tokenizer, traces: Iterable[Trace]) -> Iterator[Uses]:
    """Yield each episode's task, and the names that its opening and accepted actions have."""
    words = {token for token, text in enumerate(tokenizer.texts) if not text.isdecimal()}

    def plain(names: Iterable[Name]) -> tuple[Name, ...]:
        return tuple(tuple(filter(words.__contains__, name)) for name in names)

    for trace in traces:
        opening, actions = opening_of(trace.observation, trace.instruction), []
        for step in trace.steps:
            if step.valid is False or tokenizer.refuses(step.action, step.observation):
                continue
            _, kind, names = Action.parse(tokenizer, tokenizer.encode(step.action, {}))
            if names and kind != OTHER_KIND:
                actions.append((kind, plain(names)))
        shown = tokenizer.parse(tokenizer.encode(opening, {}))[1]
        yield Uses(task_line(opening), plain(shown), actions)
