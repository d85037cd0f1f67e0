"""Renders observation templates, which have a wording for each steering style."""

from dataclasses import dataclass
from functools import cache
from string import Formatter

from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Text


@dataclass(frozen=True)
class Template:
    """Holds one message in every style, as format strings such as `You open the {0}. {view}`.

    The literal text between two fields is a phrase, which is one token to a small model. A `|`
    splits a phrase in two and prints nothing.
    """

    canonical: str
    terse: str
    verbose: str
    varied: tuple[str, ...]

    def render(self, conditions: Conditions, *names: str, **fields: str | Text) -> Text:
        style = conditions.steering.style
        if style == "varied":
            template = conditions.rng(self.canonical).choice((self.canonical, *self.varied))
        else:
            template = getattr(self, style)
        return expand(template, *names, **fields)


def expand(template: str, *names: str, **fields: str | Text) -> Text:
    """Return the template's phrases, with a name or a whole text in place of each field."""
    parts: list[str] = []
    for phrase, field in _pieces(template):
        if phrase:
            parts.append(phrase)
        if field:
            value = names[int(field)] if field.isdecimal() else fields[field]
            parts += value if isinstance(value, tuple) else (value,)
    return tuple(parts)


@cache
def _pieces(template: str) -> tuple[tuple[str, str | None], ...]:
    """Split the template into phrases, each paired with the field that follows it."""
    parsed = (piece for part in template.split("|") for piece in Formatter().parse(part))
    return tuple((phrase, field) for phrase, field, _, _ in parsed)
