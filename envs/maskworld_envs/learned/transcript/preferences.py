"""Selectional preferences: which words the logs accept in each slot of each kind of action.

A microwave heats and a cabinet does not. The network would have to learn that word by word, from
more refusals than the logs hold. So it is told when a name, or a pair of names, is out of place.
"""

import functools
from collections.abc import Sequence

from pydantic import BaseModel

MIN_USES = 2
"""A word or a pair is usual from this many uses. So the logs have unusual ones that do work."""
MIN_KNOWN_USES = 5
"""A word that is an argument less often than this in every slot is never out of place."""
SURPRISES = (0.5, 3)
"""These grade an unusual pair, by how many uses chance alone would have given it."""


class Preferences(BaseModel):
    """Uses are counted once for each task, so they say what to expect of a new task."""

    uses: dict[int, list[dict[int, int]]] = {}
    """This maps a kind of action to the uses of each word, for each of its slots."""
    partners: dict[int, dict[int, list[int]]] = {}
    """This maps a kind, and a word of its first name, to the usual words of its last name."""

    def is_odd(self, kind: int, slot: int, name: Sequence[int]) -> bool:
        """Return whether the name is a common argument, but not in this slot."""
        if kind not in self.uses or self._known_words.isdisjoint(name):
            return False
        return self._uses(kind, slot, name) < MIN_USES

    def surprise(self, kind: int, names: Sequence[Sequence[int]]) -> int:
        """Return how many of `SURPRISES` the first and the last name reach together."""
        if kind not in self.uses or len(names) < 2:
            return 0
        first, last, partners = names[0], names[-1], self.partners.get(kind, {})
        if any(other in partners.get(word, ()) for word in first for other in last):
            return 0
        total = max(1, sum(self.uses[kind][0].values()))
        expected = self._uses(kind, 0, first) * self._uses(kind, -1, last) / total
        return sum(expected >= level for level in SURPRISES)

    def _uses(self, kind: int, slot: int, name: Sequence[int]) -> int:
        return max(self.uses[kind][slot].get(word, 0) for word in name)

    @functools.cached_property
    def _known_words(self) -> frozenset[int]:
        slots = (slot for slots in self.uses.values() for slot in slots)
        return frozenset(w for slot in slots for w, uses in slot.items() if uses >= MIN_KNOWN_USES)
