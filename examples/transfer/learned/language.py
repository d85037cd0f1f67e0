"""Splits actions and observations into names, counts and the fixed words between them."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

PREPOSITIONS = {
    "to",
    "from",
    "with",
    "using",
    "in",
    "on",
    "into",
    "at",
    "around",
    "up",
    "down",
    ",",
}
MAX_NAME_WORDS = 5


class Segment(NamedTuple):
    """This is one part of an action, such as `using 3 paper`. The part `look` has no name."""

    words: str
    count: int
    name: str


class Mention(NamedTuple):
    """This is a name in an observation, with the few fixed words on each side of it."""

    name: str
    count: int
    before: str
    after: str


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+|[,.]", text.lower())


def kind_of(name: str) -> str:
    """Return `mug` for `mug 2`."""
    return re.sub(r" \d+$", "", name)


def text_of(segments: Iterable[Segment]) -> str:
    parts = (part for words, count, name in segments for part in (words, count, name) if part)
    return " ".join(map(str, parts)).replace(" ,", ",")


class Language:
    """This knows the verbs of the logged actions, and the kinds of thing that they named."""

    def __init__(self, actions: set[str]) -> None:
        self.verbs = {action.split()[0] for action in actions}
        self.kinds = {kind for action in actions for kind in self.kinds_in(action)}
        self.mentions = functools.lru_cache(100_000)(self._mentions)

    def segments(self, action: str) -> list[Segment]:
        groups: list[tuple[list[str], list[str]]] = []
        for position, word in enumerate(words_of(action)):
            is_fixed = position == 0 or word in PREPOSITIONS
            if is_fixed and (not groups or groups[-1][1]):
                groups.append(([], []))
            groups[-1][0 if is_fixed else 1].append(word)
        segments = []
        for fixed, name in groups:
            count = int(name.pop(0)) if len(name) > 1 and name[0].isdecimal() else 0
            segments.append(Segment(" ".join(fixed), count, " ".join(name)))
        return segments

    def kinds_in(self, action: str) -> set[str]:
        return {kind_of(segment.name) for segment in self.segments(action) if segment.name}

    def new_kinds(self, opening: str) -> frozenset[str]:
        """Return the unknown names in those lines of the opening that read like actions."""
        lines = (line for line in opening.splitlines() if line.partition(" ")[0] in self.verbs)
        return frozenset(kind for line in lines for kind in self.kinds_in(line)) - self.kinds

    def _mentions(self, line: str, new_kinds: frozenset[str]) -> tuple[str, list[Mention]]:
        """Return the line's first fixed words, which tell what it is about, and its names."""
        words, found, gaps = words_of(line), [], [[]]
        while words:
            length = self._name_length(words, new_kinds)
            if not length:
                gaps[-1].append(words.pop(0))
                continue
            if words[length:] and words[length].isdecimal():
                length += 1
            count = int(gaps[-1].pop()) if gaps[-1] and gaps[-1][-1].isdecimal() else 0
            found.append((" ".join(words[:length]), count))
            del words[:length]
            gaps.append([])
        fixed = [[word for word in gap if not word.isdecimal()] for gap in gaps]
        mentions = [
            Mention(name, count, " ".join(fixed[n][-3:]), " ".join(fixed[n + 1][:2]))
            for n, (name, count) in enumerate(found)
        ]
        return " ".join(fixed[0][:4]), mentions

    def _name_length(self, words: list[str], new_kinds: frozenset[str]) -> int:
        """Return how many leading words the longest known kind covers."""
        for length in range(min(MAX_NAME_WORDS, len(words)), 0, -1):
            kind = " ".join(words[:length])
            if kind in self.kinds or kind in new_kinds:
                return length
        return 0
