"""Reads, writes and applies the rules file, which says what each action needs and does."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from maskworld.files import replacing
from maskworld_envs.core.documents import Document, on_one_line
from maskworld_envs.discovery.facts import Facts, Scalar, Value

ANY_ACTION = "*"
_HEADER = """\
# Found by `maskworld discover`, and yours to edit. See docs/reference/discovered-rules.md.
# A rule holds in the logs, which is no proof. `refusals` counts those that only it explained.
"""
_TESTS = {
    "at_least": "is at least",
    "has": "has",
    "one_of": "is",
    "since": "has",
    "at_most": "is at most",
    "not_since": "does not have",
    "lacks": "lacks",
}


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Condition(_StrictModel):
    """One test of one fact, such as `inventory/wood` is `at_least` 2."""

    fact: str
    at_least: int | float | None = None
    has: str | None = None
    one_of: tuple[Scalar, ...] | None = None
    since: tuple[str, str] | None = Field(default=None, description="Has A, and no newer B.")
    at_most: int | float | None = None
    not_since: tuple[str, str] | None = None
    lacks: str | None = None
    refusals: int | None = None
    proposed_by: str | None = None

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if sum(getattr(self, test) is not None for test in _TESTS) != 1:
            raise ValueError(f"a condition has exactly one of: {', '.join(_TESTS)}")
        return self

    @cached_property
    def test(self) -> tuple[str, Any]:
        """Return the name of the one test that is set, and its operand."""
        return next((t, getattr(self, t)) for t in _TESTS if getattr(self, t) is not None)

    @property
    def complexity(self) -> int:
        """Rank the kind of test. The lower wins if two conditions explain the same refusals."""
        return list(_TESTS).index(self.test[0])

    def fails(self, facts: Facts) -> bool:
        """Return whether the facts break the condition. A missing or mistyped fact does not."""
        test, wanted = self.test
        value = facts.get(self.fact)
        if isinstance(value, tuple):
            if test == "has":
                return wanted not in value
            if test == "lacks":
                return wanted in value
            if test in ("since", "not_since"):
                newest = next((entry for entry in value if entry in wanted), None)
                return bool(newest != wanted[0] if test == "since" else newest == wanted[0])
            return False
        if test == "one_of":
            return value is not None and value not in wanted
        if isinstance(value, int | float) and test in ("at_least", "at_most"):
            return bool(value < wanted if test == "at_least" else value > wanted)
        return False

    def __str__(self) -> str:
        test, wanted = self.test
        between = " or " if test == "one_of" else " since any "
        shown = between.join(map(str, wanted)) if isinstance(wanted, tuple) else wanted
        return f"{self.fact} {_TESTS[test]} {shown}"


class Effect(_StrictModel):
    """One change to one fact: a number is added, a value is set, or a list gains an entry."""

    fact: str
    add: int | float | None = None
    up_to: int | float | None = None
    becomes: Scalar | None = None
    gains: str | None = None
    chance: float | None = Field(default=None, gt=0, le=1, description="Without it: always.")

    @model_validator(mode="after")
    def _has_one_change(self) -> Self:
        if [self.add, self.becomes, self.gains].count(None) != 2:
            raise ValueError("an effect has exactly one of: add, becomes, gains")
        return self

    def applied(self, value: Value | None) -> Value | None:
        """Return the fact's new value, or None if the fact is missing or has the wrong type."""
        if self.gains is not None:
            return tuple(dict.fromkeys((*value, self.gains))) if isinstance(value, tuple) else None
        if self.add is None:
            return None if value is None else self.becomes
        if not isinstance(value, int | float):
            return None
        return (
            value + self.add
            if self.up_to is None
            else min(value + self.add, max(value, self.up_to))
        )

    def __str__(self) -> str:
        if self.add is not None:
            change = f"{'rises' if self.add > 0 else 'falls'} by {abs(self.add)}"
        else:
            change = f"becomes {self.becomes}" if self.gains is None else f"gains {self.gains}"
        return f"{self.fact} {change}" + (
            f" ({self.chance:.0%} of the time)" if self.chance else ""
        )


class Rule(_StrictModel):
    """The preconditions and effects of an action, optionally only `when` a condition holds."""

    action: str = Field(description="A verb or a tool, or `*` for all.")
    when: Condition | None = Field(default=None, description="The case that it is about.")
    needs: tuple[Condition, ...] = ()
    effects: tuple[Effect, ...] = ()

    @property
    def title(self) -> str:
        action = "any action" if self.action == ANY_ACTION else f"`{self.action}`"
        return action + (f" when {self.when}" if self.when else "")

    def __str__(self) -> str:
        parts = {"needs": self.needs, "then": self.effects}
        clauses = (f"{label}: {', '.join(map(str, some))}" for label, some in parts.items() if some)
        return f"{self.title} {'; '.join(clauses)}."


class Rules(_StrictModel):
    version: Literal[1, 2] = 2
    rules: tuple[Rule, ...] = ()

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        return Document.read_versioned(Path(path)).validated(cls)

    def write(self, path: Path) -> None:
        rules = [rule.model_dump(mode="json", exclude_defaults=True) for rule in self.rules]
        with replacing(path) as file:
            file.write(f"{_HEADER}version: {self.version}\n")
            file.write("rules:\n" if rules else "rules: []\n")
            for rule in rules:
                for number, (key, value) in enumerate(rule.items()):
                    file.write(f"{'    ' if number else '  - '}{key}:")
                    lead = "\n      - " if isinstance(value, list) else " "
                    entries = value if isinstance(value, list) else [value]
                    file.write("".join(lead + on_one_line(entry) for entry in entries) + "\n")

    def unknown_names(self, actions: Iterable[str], sections: Iterable[str]) -> list[str]:
        """Return the actions and facts that the rules name but the logs lack, as likely typos."""
        verbs = {ANY_ACTION, *map(str.lower, actions)}
        roots = {"verb", "form", "done", *sections}
        parts = (p for rule in self.rules for p in (rule.when, *rule.needs, *rule.effects) if p)
        facts = (p.fact for p in parts if p.fact[:1] != "$" and p.fact.split("/")[0] not in roots)
        return sorted({*facts, *(r.action for r in self.rules if r.action.lower() not in verbs)})

    def objection(self, facts: Facts) -> str | None:
        """Return why the action that `facts` describe must be refused, or None."""
        broken = (
            (r, need) for r in self._applicable(facts) for need in r.needs if need.fails(facts)
        )
        return next((f"{rule.title} needs: {need}" for rule, need in broken), None)

    def outcome(self, facts: Facts) -> dict[str, Value]:
        """Return the facts' values that are sure to follow if the action takes effect."""
        sure = (e for rule in self._applicable(facts) for e in rule.effects if e.chance is None)
        values = ((effect.fact, effect.applied(facts.get(effect.fact))) for effect in sure)
        return {fact: value for fact, value in values if value is not None}

    def _applicable(self, facts: Facts) -> Iterator[Rule]:
        for action in (ANY_ACTION, str(facts["verb"]).lower()):
            for rule in self._by_action.get(action, ()):
                if not rule.when or (rule.when.fact in facts and not rule.when.fails(facts)):
                    yield rule

    @cached_property
    def _by_action(self) -> dict[str, list[Rule]]:
        found = defaultdict(list)
        for rule in self.rules:
            found[rule.action.lower()].append(rule)
        return found
