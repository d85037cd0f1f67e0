"""Splits text into words and separators, and joins them again."""

import itertools
import re
from collections.abc import Iterable

_PIECE = re.compile(r"\w+|[^\w ]\W*| \W+|^ | $")
WORD = re.compile(r"\w+")


def split(text: str) -> list[str]:
    """Split text into words and separators. A single space between two words is implied."""
    return _PIECE.findall(text)


def is_word(piece: str) -> bool:
    return bool(WORD.match(piece))


def space_between(left: str, right: str) -> str:
    return " " if is_word(left[-1:]) and is_word(right) else ""


def join(pieces: Iterable[str]) -> str:
    """Invert `split`."""
    pairs = itertools.pairwise(["", *pieces])
    return "".join(space_between(left, right) + right for left, right in pairs)


def whole_words(*names: str) -> re.Pattern[str]:
    """Compile a pattern that matches any of the names, but not inside a longer word."""
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(rf"(?<!\w)(?:{choices})(?!\w)")


def opening_of(observation: str, instruction: str) -> str:
    """Return the first observation, followed by the instruction unless it already contains it."""
    return observation if instruction in observation else f"{observation}\n\n{instruction}".lstrip()


def task_line(opening: str) -> str:
    """Return the opening's last line, which states the task in most worlds."""
    return opening.rstrip().rpartition("\n")[2]
