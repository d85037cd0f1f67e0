"""Mines rules: for each action, it proposes preconditions and effects, and then verifies them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from maskworld_envs.discovery.facts import Scalar
from maskworld_envs.discovery.rules import ANY_ACTION, Condition, Effect, Rule, Rules
from maskworld_server.learning.discovery import proposing, verifying
from maskworld_server.learning.discovery.transitions import FactTransition

_MAX_CASES = 24


@dataclass
class Discovery:
    """One run of rule mining. `counts` tallies what became of the proposals."""

    steps: Sequence[FactTransition]
    episodes: int = 5
    """An action's proposals come from at most this many episodes in which it works."""
    suggestions: Mapping[str, Sequence[Condition]] = field(default_factory=dict)
    """This maps an action to further proposals, which are verified like any other."""
    counts: Counter[str] = field(default_factory=Counter)

    def rules(self, tick: Callable[[], None] = lambda: None) -> Rules:
        """Mine the rules of every action, and call `tick` after each action."""
        self._statistics = verifying.GlobalStatistics.of(self.steps)
        found = list(self._known_verbs())
        for action, steps in sorted(by_action(self.steps).items()):
            for when, case in self._cases(steps):
                found.append(self._rule(action, when, case))
            tick()
        return Rules(rules=tuple(rule for rule in found if rule.needs or rule.effects))

    def _known_verbs(self) -> Iterator[Rule]:
        """Yield a rule that refuses unknown verbs, unless some verb worked only once."""
        works = Counter(str(step.before["verb"]) for step in self.steps if step.accepted)
        refusals = sum(step.before["verb"] not in works for step in self.steps)
        if refusals > 1 and 1 not in works.values():
            need = Condition(fact="verb", one_of=tuple(sorted(works)), refusals=refusals)
            self.counts.update(("proposed", "kept"))
            yield Rule(action=ANY_ACTION, needs=(need,))

    def _cases(
        self, steps: list[FactTransition]
    ) -> list[tuple[Condition | None, list[FactTransition]]]:
        """Split an action's steps by the one fact, if any, that its effects depend on."""
        splits: dict[str, dict[Scalar, list[FactTransition]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for step in steps:
            for fact, value in step.before.items():
                if isinstance(value, str) and fact in step.after:
                    splits[fact][value].append(step)

        def distinct_cases(fact: str) -> int:
            """Count the fact's values that change only counters which no other value changes."""
            changed = [
                {e.fact for e in self._certain_effects(case)} for case in splits[fact].values()
            ]
            every = Counter(name for names in changed for name in names)
            return sum(bool(names) and all(every[n] == 1 for n in names) for names in changed)

        candidates = (name for name, cases in splits.items() if 1 < len(cases) <= _MAX_CASES)
        best_count, best_fact = max(
            ((distinct_cases(name), name) for name in candidates), default=(0, "")
        )
        if best_count < 2:
            return [(None, steps)]
        cases = sorted(splits[best_fact].items(), key=lambda case: str(case[0]))
        return [(Condition(fact=best_fact, one_of=(value,)), case) for value, case in cases]

    def _certain_effects(self, steps: list[FactTransition]) -> list[Effect]:
        """Return the changes of counters that follow nearly every success among these steps."""
        successes = [step for step in steps if step.accepted]
        seen = dict.fromkeys(e for step in successes for e in proposing.changes(step) if e.add)
        return [
            e for e in verifying.verified_effects(seen, successes, self._statistics) if not e.chance
        ]

    def _rule(self, action: str, when: Condition | None, steps: list[FactTransition]) -> Rule:
        """Propose a rule from a few demonstrations, and keep what all the steps support."""
        successes, refused = ([s for s in steps if s.accepted == ok] for ok in (True, False))
        demonstrated = proposing.demonstrations(successes, self.episodes)
        if len(demonstrated) == len(successes):  # Nothing is left to verify on.
            return Rule(action=action)
        changes = dict.fromkeys(
            effect for step in demonstrated for effect in proposing.changes(step)
        )
        effects = verifying.verified_effects(changes, successes, self._statistics)

        proposed = [*proposing.conditions(demonstrated, refused), *self.suggestions.get(action, ())]
        verified = verifying.verified_conditions(proposed, successes)
        certain = verifying.verified_conditions(
            verifying.resource_preconditions(effects, self._statistics), successes
        )
        needs = verifying.select_preconditions(verified, certain, successes, refused)
        needs += verifying.invariants(verified, needs, successes)
        self.counts["proposed"] += len(proposed) + len(changes) + len(certain)
        self.counts["false"] += len(proposed) - len(verified) + len(changes) - len(effects)
        self.counts["needless"] += len(verified) + len(certain) - len(needs)
        self.counts["kept"] += len(needs) + len(effects)
        return Rule(action=action, when=when, needs=tuple(needs), effects=tuple(effects))


def by_action(steps: Sequence[FactTransition]) -> dict[str, list[FactTransition]]:
    found = defaultdict(list)
    for step in steps:
        found[str(step.before["verb"])].append(step)
    return found
