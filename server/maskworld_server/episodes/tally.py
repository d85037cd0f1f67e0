"""Counts who wrote the observations, and warns about a model that keeps falling back."""

import logging
from collections import Counter

from maskworld.wire import Source

_log = logging.getLogger("maskworld")
_WINDOW = 50


class Tally:
    def __init__(self) -> None:
        self.steps: Counter[tuple[str, Source]] = Counter()
        self._recent: dict[str, list[bool]] = {}
        self._failing: set[str] = set()

    def count(self, world: str, model: str, source: Source) -> None:
        self.steps[world, source] += 1
        if source == "rules":
            return
        recent = self._recent.setdefault(world, [])
        recent.append(source == "fallback")
        if len(recent) < _WINDOW:
            return
        share = sum(self._recent.pop(world)) / _WINDOW
        if share <= 0.2:
            self._failing.discard(world)
        elif world not in self._failing:
            self._failing.add(world)
            _log.warning(
                "%.0f%% of the last %d answers of %s in `%s` ended in the rules' text",
                *(100 * share, _WINDOW, model, world),
            )
