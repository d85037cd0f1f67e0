"""Describes a logged action without its names, so that it can be taken in another episode."""

from collections import defaultdict
from typing import NamedTuple, Self

from maskworld_envs.learned.transcript.history import NEVER, Action, History
from maskworld_envs.learned.transcript.tokenizer import Name, Template, Tokenizer

Standings = dict[int, list[list[Name]]]
"""This maps a `Mention.status` to its names, grouped by their last step, newest first."""


class Move(NamedTuple):
    """A move is such as "put what was last taken on the place that was last gone to"."""

    template: Template
    slots: tuple[tuple[int, int], ...]
    """Each slot gives its name's `Mention.status`, and its rank by recency among such names."""
    tokens: tuple[int, ...]

    @classmethod
    def of(cls, tokenizer: Tokenizer, history: History, action: Action) -> Self:
        slots, standings = [], standings_in(history)
        for name in action.arguments:
            status = history.mentions.get(name, NEVER).status
            groups = enumerate(standings.get(status, ()))
            slots.append((status, next((rank for rank, names in groups if name in names), 0)))
        return cls(tokenizer.parse(action.tokens)[0], tuple(slots), action.tokens)

    def candidates(self, standings: Standings) -> list[list[Name]]:
        """Return, for each slot, the episode's names that stand where the logged one did."""
        found = ((standings.get(status), rank) for status, rank in self.slots)
        return [groups[min(rank, len(groups) - 1)] if groups else [] for groups, rank in found]


def standings_in(history: History) -> Standings:
    names = defaultdict[tuple[int, int], list[Name]](list)
    for name, mention in history.mentions.items():
        names[mention.step, mention.status].append(name)
    standings: Standings = {}
    for step, status in sorted(names, reverse=True):
        standings.setdefault(status, []).append(names[step, status])
    return standings
