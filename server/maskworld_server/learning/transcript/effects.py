"""Finds which wordings of a reply mean that something has changed.

If an episode repeats an action and gets another reply, some step in between had an effect. The
fewest wordings that explain all such changes are the effective ones, which is a hitting set.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from maskworld_envs.learned.transcript.refusals import Wording
from maskworld_envs.learned.transcript.words import WORD
from maskworld_envs.traces.trace import Trace

MIN_CHANGES = 3
MIN_CHANGE_RATE = 0.03
"""An effective wording is the only explanation of this many changes, and at least at this rate."""


class Repeat(NamedTuple):
    """An action was taken twice. `between` has the wordings from the first time on."""

    first: Wording
    between: frozenset[Wording]
    changed: bool


class _Tally(NamedTuple):
    repeats: int = 0
    changes: int = 0

    @property
    def rate(self) -> float:
        return self.changes / max(self.repeats, 1)


def repeats_of(trace: Trace, wordings: list[Wording], inert: set[Wording]) -> Iterator[Repeat]:
    last: dict[str, int] = {}
    for index, step in enumerate(trace.steps):
        if (earlier := last.get(step.action)) is not None:
            replies = (trace.steps[earlier].observation, step.observation)
            before, after = (sorted(WORD.findall(reply)) for reply in replies)
            between = frozenset(wordings[earlier:index]) - inert
            yield Repeat(wordings[earlier], between, before != after)
        last[step.action] = index


def find_effective(repeats: Counter[Repeat], rewarded: set[Wording]) -> set[Wording]:
    """Cover the changes greedily, and then drop each wording that the others make needless."""
    effective = set(rewarded)
    while True:
        tallies, credit = _tallies(repeats, effective), defaultdict[Wording, float](float)
        for (first, between, changed), count in repeats.items():
            for wording in between if changed and effective.isdisjoint(between) else ():
                # An agent retries what failed, so a change says less about the first reply.
                credit[wording] += count * (0.5 if wording == first else 1)
        if not (open_ones := sorted(w for w in credit if _has_effect(tallies[w]))):
            break
        effective.add(max(open_ones, key=lambda w: credit[w] * tallies[w].rate))
    return _pruned(repeats, effective, keep=rewarded)


def _pruned(repeats: Counter[Repeat], causes: set[Wording], keep: set[Wording]) -> set[Wording]:
    """Drop, one at a time, the causes that change nothing when they are the only one."""
    causes = set(causes)
    while True:
        tallies = _tallies(repeats, causes)
        if not (needless := sorted(w for w in causes - keep if not _has_effect(tallies[w]))):
            return causes
        causes.remove(min(needless, key=lambda w: (tallies[w].rate, -tallies[w].repeats)))


def changes_if_effective(
    repeats: Counter[Repeat], effective: set[Wording]
) -> tuple[defaultdict[Wording, float], Counter[Wording]]:
    """Return the changes that each other wording would make as a success, and those seen with it.

    Each repeated verb is a test of its own: walking changes what is seen, but not what is carried.
    """
    by_verb: defaultdict[str, Counter[Repeat]] = defaultdict(Counter)
    for repeat, count in repeats.items():
        by_verb[repeat.first[0]][repeat] = count
    expected, observed = defaultdict[Wording, float](float), Counter[Wording]()
    for own in by_verb.values():
        present = effective & set().union(*(repeat.between for repeat in own))
        causes = _pruned(own, present, keep=set())
        tallies, rates = _tallies(own, causes), defaultdict[str, float](float)
        for cause in causes:
            rates[cause[0]] = max(rates[cause[0]], tallies[cause].rate)
        for wording in tallies.keys() - effective:
            if rate := rates[wording[0]]:
                expected[wording] += rate * tallies[wording].repeats
                observed[wording] += tallies[wording].changes
    return expected, observed


def _has_effect(tally: _Tally) -> bool:
    return tally.changes >= MIN_CHANGES and tally.rate >= MIN_CHANGE_RATE


def _tallies(repeats: Counter[Repeat], effective: set[Wording]) -> defaultdict[Wording, _Tally]:
    """Count, for each wording, the repeats around it that hold no other effective wording."""
    tallies: defaultdict[Wording, _Tally] = defaultdict(_Tally)
    for (_, between, changed), count in repeats.items():
        if len(causes := between & effective) <= 1:
            for wording in causes or between:
                total, changes = tallies[wording]
                tallies[wording] = _Tally(total + count, changes + count * changed)
    return tallies
