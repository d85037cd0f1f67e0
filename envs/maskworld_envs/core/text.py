"""Defines the text types that worlds give to models: phrases, names, and canvases with holes."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

_MAX_NGRAM = 40


class Name(str):
    """A name is a literal from the state or the action, such as `mug 2`, that must stay intact.

    A small model sees each distinct name as one token, so it can copy names that it never met.
    """

    __slots__ = ()


Text = tuple[str, ...]
"""A text is a sequence of fixed phrases and `Name`s. Concatenated, they read as plain text."""

HoleKind = Literal["text", "string", "integer", "number", "boolean"]


@dataclass(frozen=True, slots=True)
class Hole:
    """A hole is a span that the model writes.

    `text` is anything, `string` is the inside of a JSON string, and the other kinds are JSON
    values. With a `size`, the hole holds at most that many phrases and names, and a small model
    sees what is pinned after it while it writes. Without one, it must end the canvas.
    """

    kind: HoleKind = "text"
    size: int | None = None


Canvas = tuple[str | Hole, ...]
"""A canvas is a sequence of pinned phrases and names (the anchors), and holes."""

BLANK: Canvas = (Hole(),)


def holes(canvas: Canvas) -> list[Hole]:
    return [part for part in canvas if isinstance(part, Hole)]


def fill(canvas: Canvas, fillings: Iterable[str]) -> str:
    """Return the canvas as text, with one filling in each hole."""
    remaining = iter(fillings)
    return "".join(next(remaining) if isinstance(part, Hole) else part for part in canvas)


def series(items: Sequence[str], between: str, before_last: str) -> Text:
    """Interleave `items` with separators, as in `a, b, and c`."""
    parts = [part for item in items for part in (between, item)][1:]
    if len(items) > 1:
        parts[-2] = before_last
    return tuple(parts)


def has_repetition(text: str) -> bool:
    """Return whether an n-gram repeats back to back, which is the sign of a decoding loop."""
    words = re.findall(r"\w+|[^\w\s]", text.lower())
    for n in range(1, min(len(words) // 2, _MAX_NGRAM) + 1):
        copies = 3 if n < 4 else 2  # Good prose can say a few words twice.
        for start in range(len(words) - n * copies + 1):
            if words[start : start + n * copies] == words[start : start + n] * copies:
                return True
    return False
