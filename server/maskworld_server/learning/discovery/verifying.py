"""Filters proposals: drops those that are contradicted, explain nothing, or conflict."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from maskworld_envs.discovery.facts import Scalar
from maskworld_envs.discovery.rules import Condition, Effect
from maskworld_server.learning.discovery.proposing import changes
from maskworld_server.learning.discovery.transitions import FactTransition
from maskworld_server.learning.predicates import Predicate, indexes_of, mask_of

_MAX_EXCEPTION_RATE = 0.01
"""This share of successes may break a condition, since a log's validity labels can be wrong."""
_SIGNIFICANCE = 0.05
_MIN_EFFECT_RATE = 0.8
"""An effect this frequent counts as certain. It is below 1 because other events can mask one."""
_MIN_SUPPORT = 2
_EXCEPTION_COST = 3
"""A condition must explain this many refusals to make up for each success that breaks it."""
_MIN_USES_PER_RARE_OPTION = 5
_MIN_TASKS_FOR_INVARIANT = 12
_MAX_OPTIONS = 6
_MIN_RATE_RATIO = 100
"""A random effect is this action's own if it follows it this many times as often as others."""


@dataclass
class GlobalStatistics:
    """What the logs show across all actions."""

    lowest: dict[str, float] = field(default_factory=dict)
    highest: dict[str, float] = field(default_factory=dict)
    changes: Counter[Effect] = field(default_factory=Counter)
    steps: int = 0

    @classmethod
    def of(cls, steps: Sequence[FactTransition]) -> Self:
        found = cls(steps=len(steps))
        for step in steps:
            found.changes.update(changes(step))
            for fact, value in step.after.items():
                if isinstance(value, int | float):
                    found.lowest[fact] = min(value, found.lowest.get(fact, value))
                    found.highest[fact] = max(value, found.highest.get(fact, value))
        return found


def verified_conditions(
    proposed: Iterable[Condition], successes: Sequence[FactTransition]
) -> list[Condition]:
    """Keep the conditions that hold in nearly all successes, after widening each `one_of`."""
    kept = []
    for condition in proposed:
        if condition.one_of is not None and not condition.proposed_by:
            if not (options := _closed_options(condition.fact, successes)):
                continue
            condition = Condition(fact=condition.fact, one_of=options)
        exceptions = sum(condition.fails(success.before) for success in successes)
        if exceptions <= _MAX_EXCEPTION_RATE * len(successes):
            kept.append(condition)
    return kept


def select_preconditions(
    verified: Sequence[Condition],
    certain: Sequence[Condition],
    successes: Sequence[FactTransition],
    refused: Sequence[FactTransition],
) -> list[Condition]:
    """Choose the conditions that explain the refusals, by greedy set cover.

    Those that are `certain` are always kept. Any other must pass a one-sided Fisher exact test,
    with a Bonferroni correction.
    """
    steps = [*refused, *successes]
    all_refusals = (1 << len(refused)) - 1
    all_successes = (1 << len(steps)) - 1 - all_refusals

    def tested(condition: Condition) -> Predicate[Condition]:
        return Predicate(condition, mask_of(not condition.fails(step.before) for step in steps))

    def gain(candidate: Predicate[Condition], refusals: int) -> int:
        return candidate.fails_in(refusals) - _EXCEPTION_COST * candidate.fails_in(all_successes)

    kept, uncovered, candidates = list(certain), all_refusals, list(map(tested, verified))
    for condition in certain:
        uncovered &= tested(condition).mask
    while candidates := [c for c in candidates if c.fails_in(uncovered)]:
        best = min(
            candidates,
            key=lambda c: (-gain(c, uncovered), c.condition.complexity, _strictness(c.condition)),
        )
        explained = [steps[index] for index in indexes_of(uncovered & ~best.mask)]
        p_value = _fisher_p_value(
            len(explained), best.fails_in(all_successes), uncovered.bit_count(), len(successes)
        )
        distinct = len({uncovered & candidate.mask for candidate in candidates})
        if gain(best, uncovered) < _MIN_SUPPORT or p_value * distinct > _SIGNIFICANCE:
            break
        if _is_general(explained, of_arguments=False):
            kept.append(best.condition.model_copy(update={"refusals": len(explained)}))
            uncovered &= best.mask
        candidates = [candidate for candidate in candidates if candidate is not best]
    return kept


def invariants(
    verified: Sequence[Condition], needed: Sequence[Condition], successes: Sequence[FactTransition]
) -> list[Condition]:
    """Return conditions on the arguments that explain no refusal, but held in many tasks."""
    kept = list(needed)
    for condition in verified:
        is_shape = condition.has if condition.fact.startswith("$") else condition.fact == "form"
        if (
            not is_shape
            or _has_no_arguments(successes[0])
            or any(_are_redundant(condition, k) for k in kept)
        ):
            continue
        tasks = {success.episode for success in successes if condition.fact in success.before}
        always = not any(condition.fails(success.before) for success in successes)
        if always and len(tasks) >= _MIN_TASKS_FOR_INVARIANT:
            kept.append(condition)
    return kept[len(needed) :]


def verified_effects(
    proposed: Iterable[Effect], successes: Sequence[FactTransition], statistics: GlobalStatistics
) -> list[Effect]:
    """Keep the effects that nearly always follow, and random ones that only this action causes.

    At most one is kept for each fact, or for each entry that a list gains, so none conflict.
    """
    seen = defaultdict(list)
    for success in successes:
        for effect in changes(success):
            seen[effect].append(success)
    kept: dict[tuple[str, str | None], Effect] = {}
    for effect in sorted(proposed, key=lambda effect: -len(seen[effect])):
        capped, count = _capped(effect, successes, statistics), len(seen[effect])
        opportunities = sum(
            capped.applied(before := success.before.get(effect.fact)) not in (None, before)
            for success in successes
        )
        elsewhere = (statistics.changes[effect] - count) / max(1, statistics.steps - len(successes))
        key = (effect.fact, effect.gains)
        if key in kept or not _is_general(seen[effect], of_arguments=True):
            continue
        amounts = sum(other.fact == effect.fact for other in seen if seen[other])
        is_chance_gain = effect.add and amounts == 1 and _has_no_arguments(successes[0])
        # A list gains entries by itself as things pass by, so that takes more evidence.
        is_supported = effect.gains is None or count >= 2 * _MIN_SUPPORT
        if is_supported and count >= _MIN_EFFECT_RATE * opportunities:
            kept[key] = capped
        elif is_chance_gain and elsewhere < count / opportunities / _MIN_RATE_RATIO:
            kept[key] = capped.model_copy(
                update={"chance": max(0.01, round(count / opportunities, 2))}
            )
    return sorted(kept.values(), key=lambda effect: effect.fact)


def resource_preconditions(
    effects: Iterable[Effect], statistics: GlobalStatistics
) -> list[Condition]:
    """Require n of a counter that the action consumes n of, if the counter's lowest value is 0."""
    return [
        Condition(fact=effect.fact, at_least=-effect.add)
        for effect in effects
        if effect.add and effect.add < 0 and not effect.chance
        if statistics.lowest.get(effect.fact) == 0
    ]


def _closed_options(fact: str, successes: Sequence[FactTransition]) -> tuple[Scalar, ...]:
    """Return the fact's values in successes, or none if they seem to be an open set.

    They do if there are many, or if many occur in only one task, which suggests unseen values.
    """
    uses = {(success.episode, success.before.get(fact)) for success in successes}
    tasks = Counter(option for _, option in uses)
    options = [option for option in tasks if option is not None and not isinstance(option, tuple)]
    rare = list(tasks.values()).count(1)
    is_closed = rare * _MIN_USES_PER_RARE_OPTION <= len(uses) and len(options) <= _MAX_OPTIONS
    return tuple(sorted(options, key=str)) if is_closed else ()


def _capped(
    effect: Effect, successes: Sequence[FactTransition], statistics: GlobalStatistics
) -> Effect:
    """Give an increase an `up_to`, if a success leaves the counter at its highest known value."""
    top = statistics.highest.get(effect.fact)
    stays = (s.before.get(effect.fact) == top == s.after.get(effect.fact) for s in successes)
    is_capped = effect.add is not None and effect.add > 0 and any(stays)
    return effect.model_copy(update={"up_to": top}) if is_capped else effect


def _are_redundant(one: Condition, other: Condition) -> bool:
    """Return whether the conditions test one fact, or tie one argument to the same action."""
    subjects = [(c.fact.partition("/")[0], c.since[0] if c.since else c.has) for c in (one, other)]
    return one.fact == other.fact or subjects[0] == subjects[1]


def _is_general(steps: Sequence[FactTransition], *, of_arguments: bool) -> bool:
    """Return whether the steps span several tasks and, with `of_arguments`, several arguments."""
    if len({step.episode for step in steps}) < _MIN_SUPPORT:
        return False
    return (
        not of_arguments or _has_no_arguments(steps[0]) or len({step.action for step in steps}) > 2
    )


def _has_no_arguments(step: FactTransition) -> bool:
    return not any(fact.startswith("$") for fact in step.before)


def _strictness(condition: Condition) -> float:
    """Rank a bound by how much it demands, so that ties go to the loosest."""
    return (condition.at_least or 0) - (condition.at_most or 0)


def _fisher_p_value(explained: int, exceptions: int, refusals: int, successes: int) -> float:
    """Return the hypergeometric tail: the chance of drawing this many refusals or more."""
    drawn = explained + exceptions
    ways = (math.comb(refusals, drawn - n) * math.comb(successes, n) for n in range(exceptions + 1))
    return sum(ways) / math.comb(refusals + successes, drawn)
