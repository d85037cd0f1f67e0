"""Finds how the logs print JSON, so that the world's replies look the same."""

import json
from collections.abc import Iterable
from itertools import islice, product

from pydantic import BaseModel, ConfigDict

_MAX_SAMPLES = 300


class JsonStyle(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    indent: int | None = None
    compact: bool = False
    ascii: bool = False

    def apply(self, text: str) -> str:
        """Print one of the world's own replies in this style."""
        return self.reprint(text) if self.indent or self.compact or self.ascii else text

    def reprint(self, text: str) -> str:
        """Print a JSON object or list in this style. Any other text stays as it is."""
        if not text.startswith(("{", "[")):
            return text
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return text
        separators = (",", ":") if self.compact else None
        return json.dumps(value, indent=self.indent, separators=separators, ensure_ascii=self.ascii)


def json_style_of(replies: Iterable[str]) -> JsonStyle:
    """Return the style that reprints most of the replies unchanged."""
    texts = [text for text in dict.fromkeys(replies) if text.startswith(("{", "["))]
    telling = (text for text in texts if "\\u" in text or not text.isascii())
    samples = [*texts[:_MAX_SAMPLES], *islice(telling, _MAX_SAMPLES)]
    layouts = [(None, False), (None, True), (2, False), (4, False)]
    styles = [
        JsonStyle(indent=indent, compact=compact, ascii=escapes)
        for (indent, compact), escapes in product(layouts, (False, True))
    ]
    return max(styles, key=lambda style: sum(style.reprint(text) == text for text in samples))
