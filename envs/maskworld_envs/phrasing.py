"""The ways to say one thing, in each style."""

import re
from dataclasses import dataclass
from functools import cache

from maskworld_envs.steering import Conditions
from maskworld_envs.text import Text


@dataclass(frozen=True)
class Phrasing:
    """Templates such as `You open the {0}. {view}`, where `|` ends a phrase and prints nothing.

    Each stretch between fields and bars becomes one token of a small model.
    """

    canonical: str
    terse: str
    verbose: str
    varied: tuple[str, ...]

    def say(self, conditions: Conditions, *names: str, **fields: str | Text) -> Text:
        style = conditions.steering.style
        if style == "varied":
            template = conditions.rng(self.canonical).choice((self.canonical, *self.varied))
        else:
            template = getattr(self, style)
        return expand(template, **{str(i): name for i, name in enumerate(names)}, **fields)


def expand(template: str, **fields: str | Text) -> Text:
    """The template's phrases, with a name or a whole text in place of each field."""
    parts: list[str] = []
    for piece in _pieces(template):
        value = fields[piece[1:-1]] if _FIELD.fullmatch(piece) else piece
        parts += value if isinstance(value, tuple) else (value,)
    return tuple(parts)


_FIELD = re.compile(r"(\{\w+\})")


@cache
def _pieces(template: str) -> tuple[str, ...]:
    return tuple(piece for phrase in template.split("|") for piece in _FIELD.split(phrase) if piece)
