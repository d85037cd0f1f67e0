"""Counts which words the logs accept in each slot of each kind of action."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from maskworld_envs.learned.transcript.history import Action
from maskworld_envs.learned.transcript.preferences import MIN_USES, Preferences
from maskworld_envs.learned.transcript.tokenizer import OTHER_KIND, Name, Tokenizer
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_envs.traces.trace import Trace


def count_preferences(tokenizer: Tokenizer, traces: Iterable[Trace]) -> Preferences:
    uses: dict[int, list[Counter[int]]] = {}
    pairs = Counter[tuple[int, int, int]]()
    for _, kind, names in set(_accepted_uses(tokenizer, traces)):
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


def _accepted_uses(
    tokenizer: Tokenizer, traces: Iterable[Trace]
) -> Iterator[tuple[str, int, tuple[Name, ...]]]:
    """Yield the task, the kind and the names of each accepted action, without their numbers.

    A task is taken to be the opening's last line.
    """
    words = {token for token, text in enumerate(tokenizer.texts) if not text.isdecimal()}
    for trace in traces:
        task = opening_of(trace.observation, trace.instruction).rstrip().rpartition("\n")[2]
        for step in trace.steps:
            if step.valid is False or tokenizer.refuses(step.action, step.observation):
                continue
            _, kind, names = Action.parse(tokenizer, tokenizer.encode(step.action, {}))
            if names and kind != OTHER_KIND:
                yield task, kind, tuple(tuple(filter(words.__contains__, name)) for name in names)
