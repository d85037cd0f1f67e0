"""Describes a logged action without its names, so that it can be taken in another episode."""

from collections import defaultdict
from typing import NamedTuple, Self

from maskworld_envs.learned.transcript.history import NEVER, Action, History
from maskworld_envs.learned.transcript.tokenizer import Name, Template, Tokenizer


class Move(NamedTuple):
    """A move is such as "put what was last taken on the place that was last gone to"."""

    template: Template
    slots: tuple[tuple[int, int], ...]
    """Each slot gives its name's `Mention.status`, and its rank by recency among such names."""
    tokens: tuple[int, ...]

    @classmethod
    def of(cls, tokenizer: Tokenizer, history: History, action: Action) -> Self:
        slots = []
        for name in action.arguments:
            status = history.mentions.get(name, NEVER).status
            groups = enumerate(_names_with(history, status))
            slots.append((status, next((rank for rank, names in groups if name in names), 0)))
        return cls(tokenizer.parse(action.tokens)[0], tuple(slots), action.tokens)

    def candidates(self, history: History) -> list[list[Name]]:
        """Return, for each slot, the episode's names that stand where the logged one did."""
        found = ((_names_with(history, status), rank) for status, rank in self.slots)
        return [groups[min(rank, len(groups) - 1)] if groups else [] for groups, rank in found]


def _names_with(history: History, status: int) -> list[list[Name]]:
    """Return the names that have this status, grouped by their last step, newest first."""
    by_step = defaultdict(list)
    for name, mention in history.mentions.items():
        if mention.status == status:
            by_step[mention.step].append(name)
    return [by_step[step] for step in sorted(by_step, reverse=True)]
