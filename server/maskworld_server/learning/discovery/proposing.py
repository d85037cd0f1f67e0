"""Proposes every condition that holds in a few demonstrations, and every change in them."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from maskworld_envs.discovery.facts import Value
from maskworld_envs.discovery.rules import Condition, Effect
from maskworld_server.learning.discovery.transitions import FactTransition


def demonstrations(successes: Sequence[FactTransition], episodes: int) -> list[FactTransition]:
    """Return the successes of the first few episodes, leaving at least half to verify on."""
    names = list(dict.fromkeys(success.episode for success in successes))
    chosen = set(names[: max(1, min(episodes, len(names) // 2))])
    return [success for success in successes if success.episode in chosen]


def conditions(
    demonstrated: Sequence[FactTransition], refused: Sequence[FactTransition]
) -> Iterator[Condition]:
    """Yield the conditions that every demonstration meets. Refusals suggest what must be absent."""
    in_successes, in_refusals = _values(demonstrated), _values(refused)
    for fact, values in in_successes.items():
        lists = [value for value in values if isinstance(value, tuple)]
        numbers = [v for v in values if isinstance(v, int | float) and not isinstance(v, bool)]
        if lists:
            others = [value for value in in_refusals.get(fact, ()) if isinstance(value, tuple)]
            yield from _about_lists(fact, lists, others)
        elif numbers:
            low = min(numbers)
            yield from (Condition(fact=fact, at_least=n) for n in sorted({0, 1, low}) if n <= low)
            yield Condition(fact=fact, at_most=max(numbers))
        else:
            scalars = {value for value in values if not isinstance(value, tuple)}
            yield Condition(fact=fact, one_of=tuple(sorted(scalars, key=str)))


def changes(step: FactTransition) -> Iterator[Effect]:
    """Yield an effect for each fact that the step changed."""
    for fact, new in step.after.items():
        if (old := step.before.get(fact, new)) == new:
            continue
        if isinstance(new, tuple):
            yield from (
                Effect(fact=fact, gains=e) for e in new if isinstance(old, tuple) and e not in old
            )
        elif isinstance(new, str | bool):
            yield Effect(fact=fact, becomes=new)
        elif isinstance(old, int | float) and abs(new - old) < 1e100:
            yield Effect(fact=fact, add=round(new - old, 9))


def _about_lists(
    fact: str, in_successes: list[tuple[str, ...]], in_refusals: list[tuple[str, ...]]
) -> Iterator[Condition]:
    """Yield what a list always has or lacks, and for a list of past verbs, their order."""
    counts = Counter(entry for entries in in_successes for entry in dict.fromkeys(entries))
    suspects = Counter(entry for entries in in_refusals for entry in dict.fromkeys(entries))
    yield from (
        Condition(fact=fact, has=entry) for entry, n in counts.items() if n == len(in_successes)
    )
    absent = (entry for entry, count in suspects.items() if count > 1 and entry not in counts)
    yield from (Condition(fact=fact, lacks=entry) for entry in absent)
    if fact.rpartition("/")[2] == "done":
        for pair in itertools.permutations(counts | suspects, 2):
            for order in (Condition(fact=fact, since=pair), Condition(fact=fact, not_since=pair)):
                if not any(order.fails({fact: entries}) for entries in in_successes):
                    yield order


def _values(steps: Sequence[FactTransition]) -> dict[str, list[Value]]:
    found = defaultdict(list)
    for step in steps:
        for fact, value in step.before.items():
            if not isinstance(value, float) or math.isfinite(value):
                found[fact].append(value)
    return found
