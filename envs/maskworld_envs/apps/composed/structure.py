"""A task's structure: the parts that it is made of, how they are worded, and how it is solved."""

import itertools
import random
import zlib
from dataclasses import asdict, dataclass
from functools import cache
from typing import Self

from maskworld.wire import Split
from maskworld_envs.apps.composed.actions import Action
from maskworld_envs.apps.composed.parts import ACTIONS, FILTERS, FOLLOW_UPS, SOURCES
from maskworld_envs.apps.composed.views import Agent, Entry, Terms

_PAIRS_PER_TEST_PAIR = 5
_NUMBERS = {"money", "quantity"}
_NAMES = {"people": "full name", "songs": "song title", "products": "product name"}
_KEEPING = (
    ("{action}", "the {kind} {selection}, but only those {join}"),
    ("{action} Include only those {join}.", "the {kind} {selection}"),
    ("Find the {kind} {selection}, and keep only those {join}. {action}", "these"),
)
_DROPPING = (
    ("{action}", "the {kind} {selection}, except those {join}"),
    ("{action} Skip those {join}.", "the {kind} {selection}"),
    ("Find the {kind} {selection}, and set aside those {join}. {action}", "the others"),
)
"""Each of these frames holds the sentences around the action, and the action's `{them}`."""


@dataclass(frozen=True)
class Structure:
    """The names of a task's parts. Two tasks of one structure differ only in words and records."""

    selection: str
    filter: str
    keeps: bool
    """Whether the targets are the selected subjects that are in the join, or those that are not."""
    join: str
    action: str
    follow_up: str | None

    @classmethod
    def draw(cls, rng: random.Random, split: Split) -> Self:
        selection, join = rng.choice(source_pairs(split))
        first, second = SOURCES[selection], SOURCES[join]
        # If both sources gave the targets an amount, it would be unclear which one is meant.
        keeps = not first.tags & second.tags & _NUMBERS and rng.random() < 0.5
        tags = first.tags | second.tags if keeps else first.tags
        fitting = [n for n, a in ACTIONS.items() if a.needs <= first.tags and not a.clashes & tags]
        [action] = rng.choices(fitting, [ACTIONS[name].weight for name in fitting])
        filters = [name for name, f in FILTERS.items() if f"{{{f.slot}}}" in first.clause]
        follow_ups: list[str] = []
        if (tool := ACTIONS[action].tool) and not tool.startswith(first.app):
            follow_ups = [name for name, f in FOLLOW_UPS.items() if f.needs <= first.tags]
        filter_, follow_up = rng.choice(["all", *filters]), rng.choice([None, *follow_ups])
        return cls(selection, filter_, keeps, join, action, follow_up)

    @property
    def actions(self) -> list[Action]:
        return [ACTIONS[self.action], *([FOLLOW_UPS[self.follow_up]] if self.follow_up else [])]

    def instruction(self, terms: Terms, rng: random.Random) -> str:
        source, chosen = SOURCES[self.selection], FILTERS[self.filter]
        has_quantities = "quantity" in source.tags
        quantities = f"Take each quantity from the {source.noun}."
        words = asdict(terms) | {
            "noun": source.noun,
            "name": _NAMES[terms.kind],
            "how_many": quantities if has_quantities else "I mean one of each.",
        }
        words |= {other.slot: "" for other in FILTERS.values()}
        words["join"] = SOURCES[self.join].clause.format_map(words)
        words[chosen.slot] = chosen.phrase.format_map(words)
        words["selection"] = source.clause.format_map(words)

        frame, them = rng.choice(_KEEPING if self.keeps else _DROPPING)
        words["them"] = them.format_map(words)
        action, *follow_ups = self.actions
        words["action"] = rng.choice(action.phrasings).format_map(words)
        sentences = [frame, action.details, *(rng.choice(f.phrasings) for f in follow_ups)]
        return " ".join(filter(None, sentences)).format_map(words)

    def targets(self, agent: Agent) -> list[Entry]:
        """Read both sources, and return the selection's entries that are to be acted on."""
        holds = FILTERS[self.filter].holds
        selected = [e for e in SOURCES[self.selection].read(agent) if holds(e, agent.terms)]
        joined = {entry.subject for entry in SOURCES[self.join].read(agent)}
        return [entry for entry in selected if (entry.subject in joined) == self.keeps]

    def finish(self, agent: Agent, targets: list[Entry]) -> None:
        """Act on the targets, and complete the task."""
        answer, *_ = [action.perform(agent, targets) for action in self.actions]
        agent.call("supervisor__complete_task", **({} if answer is None else {"answer": answer}))


@cache
def source_pairs(split: Split) -> list[tuple[str, str]]:
    """Return the split's pairs of a selection and a join, which lie in different apps.

    Two sources meet in only one of the splits, whichever of them is the selection.
    """
    return [
        (one, other)
        for one, other in itertools.permutations(SOURCES, 2)
        if SOURCES[one].kind == SOURCES[other].kind and SOURCES[one].app != SOURCES[other].app
        if _is_held_out(one, other) == (split == "test")
    ]


def _is_held_out(*names: str) -> bool:
    return zlib.crc32(" ".join(sorted(names)).encode()) % _PAIRS_PER_TEST_PAIR == 0
