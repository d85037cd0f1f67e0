"""Splits compound words, such as `green_wool` and `x3`, into parts that a model can copy."""

import re
from collections.abc import Callable, Iterable, Iterator

from pydantic import BaseModel

from maskworld_envs.learned.transcript import words

UNDERSCORED = re.compile(r"[^\W_]+(?:_[^\W_]+)+")
NUMBER_WITH_UNIT = re.compile(r"([^\W\d_]+)([0-9]+)|([0-9]+)([^\W\d_]+)")
NUMERALS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)
_DIGITS = {word: str(number) for number, word in enumerate(NUMERALS)}
_SWAPPED = _DIGITS | {digits: word for word, digits in _DIGITS.items()}


class Spelling(BaseModel):
    """This says where a world's text has no space between two words, and how it writes numbers.

    Splitting loses nothing: where a text has a space after all, the space is a piece of its own.
    """

    underscores_after: list[str] = []
    """The words that follow one of these pieces are joined by underscores."""
    units: list[str] = []
    """These are written together with a number. Each has 0 for the number, as in `x0` or `0kg`."""
    has_numerals: bool = False
    """If this is set, the pieces have "3" where the text has "three", and the reverse."""

    def split(self, text: str) -> list[str]:
        plain, after = words.split(text), self.underscores_after
        if self.has_numerals:
            return [_SWAPPED.get(piece, piece) for piece in plain]
        if not self.units and "0" not in after and not any(map(plain.__contains__, after)):
            return plain
        pieces: list[str] = []
        before, is_joining = "", False
        for piece in plain:
            parts = self._parts(before, piece)
            if self._gap(before, parts[0], is_joining) != words.space_between(before, piece):
                parts = [" ", *self._parts(" ", piece)]
            for part in parts:
                before, is_joining = part, self._joins(before, part, is_joining)
            pieces += parts
        return pieces

    def spell(self, pieces: Iterable[str]) -> Iterator[str]:
        """Invert `split`: yield each piece with the space or underscore that goes before it."""
        before, is_joining = "", False
        for piece in pieces:
            text = _SWAPPED.get(piece, piece) if self.has_numerals else piece
            yield self._gap(before, piece, is_joining) + text
            before, is_joining = piece, self._joins(before, piece, is_joining)

    def _parts(self, before: str, piece: str) -> list[str]:
        if any_number(before) in self.underscores_after:
            return piece.split("_") if UNDERSCORED.fullmatch(piece) else [piece]
        if match := NUMBER_WITH_UNIT.fullmatch(piece):
            parts = list(filter(None, match.groups()))
            return parts if self._is_unit(*parts) else [piece]
        return [piece]

    def _gap(self, before: str, piece: str, is_joining: bool) -> str:
        if not words.space_between(before, piece):
            return ""
        if is_joining:
            return "_"
        return "" if self.units and self._is_unit(before, piece) else " "

    def _joins(self, before: str, piece: str, is_joining: bool) -> bool:
        """Return whether a word after `piece` would be joined to it by an underscore."""
        return (is_joining or any_number(before) in self.underscores_after) and words.is_word(piece)

    def _is_unit(self, left: str, right: str) -> bool:
        return any_number(left) + any_number(right) in self.units


Split = Callable[[str], list[str]]


def any_number(piece: str) -> str:
    """Return "0" for a number, and any other piece as it is."""
    return "0" if piece.isdecimal() else piece
