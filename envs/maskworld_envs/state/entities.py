"""Finds the entities in a line of English: in `a bowl (containing an apple)`, bowl and apple."""

import functools
import re
from typing import NamedTuple

from maskworld_envs.state.actions import words

_START = re.compile(r"\b(?:[Aa]n?|the) (?=\w)")
_NEXT = re.compile(r"[()]|, (?=(?:and )?(?:an?|the) )|\.(?=\s|$)")
_HEAD = re.compile(r"[^,.:;()]*")
_NAME = re.compile(
    r"(?:(?:[Aa]n?|[Tt]he) )?(?:.*\b(?:called|named) (?:the )?)?"
    r"(.*?)(?: (?:to|in|on|from|with|that|which|is|using) .*)?"
)
_LIST = re.compile(r"(?:containing|:|\bsee) +(?=\w)")


class TextEntity(NamedTuple):
    """A noun phrase with its description, such as `a bowl (containing an apple)`."""

    text: str
    line: str
    """This is the line that the entity occurs in, without its indent."""

    @property
    def head(self) -> str:
        """Return the words before any punctuation, such as `a bowl`."""
        return match[0].strip() if (match := _HEAD.match(self.text)) else ""

    @property
    def name(self) -> str:
        """Return the head without its article and qualifiers: `a door to the hall` gives `door`."""
        return _name(self.head)

    @property
    def contents(self) -> list[str]:
        """Return the entries of its first list. One may be a word for none, such as `nothing`."""
        return [self.text[start:end] for start, end in entries(self.text)]


@functools.lru_cache(1 << 14)
def entities_in(line: str) -> tuple[tuple[TextEntity, frozenset[str]], ...]:
    """Return the line itself and each entity inside it, each with the words of its head."""
    line = line.strip()
    starts = (hit.start() for hit in _START.finditer(line, 1))
    inner = (line[start : _end(line, start)] for start in starts)
    entities = (TextEntity(text, line) for text in (line, *inner))
    return tuple((entity, frozenset(words(entity.head))) for entity in entities)


def entries(text: str) -> list[tuple[int, int]]:
    """Return the start and end offsets of each entry in the text's first list."""
    if not (opening := _LIST.search(text)):
        return []
    spans, start = [], opening.end()
    while True:
        spans.append((start, end := _end(text, start)))
        if not text.startswith(", ", end):
            return spans
        start = end + len(", and " if text.startswith(", and ", end) else ", ")


def sort_key(text: str) -> str:
    return TextEntity(text.strip(), "").name.lower()


def is_entity(text: str) -> bool:
    return bool(_START.match(text.strip()))


@functools.lru_cache(1 << 14)
def _name(head: str) -> str:
    return match[1] if (match := _NAME.fullmatch(head[:200])) else head


def _end(line: str, start: int) -> int:
    """Return the offset at which the entity that begins at `start` ends."""
    depth = 0
    for mark in _NEXT.finditer(line, start):
        depth += (mark[0] == "(") - (mark[0] == ")")
        if depth < 0 or (depth == 0 and mark[0] != ")"):
            return mark.start()
    return len(line)
