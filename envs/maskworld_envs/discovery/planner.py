"""A backward-chaining planner over discovered rules. Every step of a strategy is a rule."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from maskworld_envs.discovery.facts import Facts, Value, state_facts
from maskworld_envs.discovery.rules import ANY_ACTION, Condition, Rule, Rules

_MAX_STEPS = 60


@dataclass(frozen=True)
class Strategy:
    """A goal, such as `get inventory/stone`, with the rules to apply in order to reach it."""

    goal: str
    steps: tuple[Rule, ...]

    def __str__(self) -> str:
        runs = ((rule, len(list(run))) for rule, run in itertools.groupby(self.steps))
        steps = (_describe(rule) + (f" {times} times" if times > 1 else "") for rule, times in runs)
        return f"To {self.goal}: {'; then '.join(steps)}."


def strategies(rules: Rules, state: Mapping[str, Any]) -> list[Strategy]:
    """Plan for each rule whose outcome the state still lacks. The shortest plans come first."""
    facts, found = state_facts(state), []
    for rule in rules.rules:
        if (goal := _goal(rule, facts)) and (steps := _plan(rule, dict(facts), rules, ())):
            found.append(Strategy(goal, tuple(steps)))
    return sorted(found, key=lambda strategy: len(strategy.steps))


def location_conditions(rule: Rule) -> list[Condition]:
    """Return the conditions on where the agent is, which it must meet by exploring."""
    return [c for c in (rule.when, *rule.needs) if c and _is_location(c)]


def _goal(rule: Rule, facts: Facts) -> str | None:
    """Describe what the rule would newly achieve: raising a counter from 0, or flipping a flag."""
    for effect in rule.effects:
        value = facts.get(effect.fact)
        if effect.add and effect.add > 0 and value == 0:
            return f"get {effect.fact}"
        if isinstance(effect.becomes, bool) and value not in (None, effect.becomes):
            return f"make {effect.fact} {effect.becomes}"
    return None


def _plan(
    rule: Rule, facts: dict[str, Value], rules: Rules, ancestors: tuple[Rule, ...]
) -> list[Rule] | None:
    """Chain back from the rule's unmet needs, and return the steps, or None if there is no way.

    Each step's effects are applied to `facts` in place, so that the resources it uses are spent.
    """
    steps: list[Rule] = []
    needs = sorted(rule.needs, key=lambda need: need.has is not None)
    while need := next((n for n in needs if n.fails(facts) and not _is_location(n)), None):
        achievers = (r for r in rules.rules if r not in (*ancestors, rule) and _achieves(r, need))
        achiever = min(achievers, key=lambda r: sum(n.fails(facts) for n in r.needs), default=None)
        more = achiever and _plan(achiever, facts, rules, (*ancestors, rule))
        if not more or len(steps := steps + more) > _MAX_STEPS:
            return None
    for effect in rule.effects:
        if (value := effect.applied(facts.get(effect.fact))) is not None:
            facts[effect.fact] = value
    # Setting up what must be near comes last, since fetching the rest may lead away from it.
    for need in (need for need in needs if need.has is not None):
        at = max((at for at, step in enumerate(steps) if _achieves(step, need)), default=None)
        if at is not None and not any(n.has == need.has for s in steps[at + 1 :] for n in s.needs):
            steps.append(steps.pop(at))
    return [*steps, rule]


def _is_location(condition: Condition) -> bool:
    """Return whether the condition wants a text in the state, such as what the agent faces."""
    of_the_action = condition.fact.startswith("$") or condition.fact in ("verb", "form")
    return not of_the_action and any(isinstance(option, str) for option in condition.one_of or ())


def _achieves(rule: Rule, need: Condition) -> bool:
    """Return whether one of the rule's effects moves the fact towards meeting `need`."""
    return rule.action != ANY_ACTION and any(
        (need.at_least is not None and (effect.add or 0) > 0)
        or (need.at_most is not None and (effect.add or 0) < 0)
        or (need.has is not None and effect.gains == need.has)
        or (effect.becomes is not None and effect.becomes in (need.one_of or ()))
        for effect in rule.effects
        if effect.fact == need.fact
    )


def _describe(rule: Rule) -> str:
    where = " and ".join(map(str, location_conditions(rule)))
    return f"`{rule.action}`" + (f" when {where}" if where else "")
