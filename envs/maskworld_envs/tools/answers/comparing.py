"""Compares an answer with the right one, by value. The right one's type decides how it is read."""

from decimal import Decimal
from typing import Any

import regex

from maskworld_envs.tools.answers.dates import date_key, date_keys
from maskworld_envs.tools.answers.framing import POLITE_ENDINGS, Frame, frame_of
from maskworld_envs.tools.answers.numbers import is_same_number, is_unit, numbers_in
from maskworld_envs.tools.answers.tokens import Tokens, contains, folded, tokens_of
from maskworld_envs.tools.state import as_text

_MAX_ANSWER_CHARS = 2000
_WRITTEN_NUMBER = regex.compile(r"-?\p{Sc}?(?:0|[1-9][\d,]*)(?:\.\d+)?")
"""Text of this form is a number. With a leading zero, it is a code."""
_SEPARATOR = regex.compile(
    r"((?:[,;\n&和与及と]|(?<!\S)(?:and|und|et|y|e|en|и)(?!\S))\s*(?:(?:and|und|et)\s+)?)"
)
_BULLET = regex.compile(r"^[ \t]*(?:[-*•]|\d{1,2}[.)])[ \t]+", regex.M)
_MAX_SEPARATORS_IN_A_VALUE = 3
"""A date or a number may be spelled with this many more separators than the right value has."""
_YES_AND_NO = {True: [("true",), ("yes",)], False: [("false",), ("no",)]}


def is_same_answer(given: Any, right: Any, question: str = "") -> bool:
    """Return whether `given` states the right value, and nothing else.

    It may be a short sentence, made of linking words and the words of the `question`.
    """
    if given is None:
        return False
    if as_text(given) == as_text(right):
        return True
    if len(as_text(given)) > _MAX_ANSWER_CHARS:
        return False
    if isinstance(right, list):
        return _is_same_list(given, right, frame_of(question))
    if isinstance(given, list) and len(given) == 1:
        [given] = given
    if _as_number(right) is None and mentions(question, right):
        question = ""  # It offers a choice, so its words may be other candidates.
    return _is_same_value(given, right, frame_of(question))


def mentions(text: str, value: Any) -> bool:
    """Return whether the value occurs anywhere in the text. This judges no answer."""
    return Mentions(text).has(value)


class Mentions:
    """A text that is searched for many values, each in any of its spellings."""

    def __init__(self, text: str) -> None:
        self._tokens = tokens_of(text)
        self._date_parts = date_key(self._tokens)
        # "One" is often a pronoun, so only numerals count.
        found = (n for n in numbers_in(self._tokens) if not self._tokens[n.at].isalpha())
        self.numbers = list(dict.fromkeys(number.value for number in found))

    def has(self, value: Any) -> bool:
        if (number := _as_number(value)) is not None:
            return any(is_same_number(found, number) for found in self.numbers)
        text = as_text(value)
        if contains(self._tokens, tokens_of(text)):
            return True
        parts = set(self._date_parts)
        # Spelling a date out is slow, and every spelling has the year and the day in digits.
        if text[4:5] == "-" and not parts.issuperset((text[:4], text[8:10].lstrip("0"))):
            return False
        keys = (key for key in date_keys(text) if parts.issuperset(key))
        return any(contains(self._date_parts, key) for key in keys)


def _is_same_value(given: Any, right: Any, frame: Frame) -> bool:
    if isinstance(given, list | dict) or isinstance(right, list | dict):
        return folded(as_text(given)) == folded(as_text(right))
    number = _as_number(right)
    if number is not None and type(given) in (int, float):
        return is_same_number(Decimal(str(given)), number)
    tokens = _without_polite_ending(tokens_of(as_text(given)))
    if number is not None:
        return _states_number(tokens, number, frame)
    endings, text = frame.endings(tokens), as_text(right)
    spellings = _YES_AND_NO[right] if isinstance(right, bool) else [tokens_of(text)]
    if any(ending and ending in spellings for ending in [tokens_of(as_text(given)), *endings]):
        return True
    if keys := date_keys(text):
        return any(date_key(ending) in keys for ending in endings)
    return date_key(spellings[0]) in date_keys(as_text(given))  # The right date is in words.


def _as_number(value: Any) -> Decimal | None:
    if type(value) in (int, float):
        return Decimal(str(value))
    if isinstance(value, str) and _WRITTEN_NUMBER.fullmatch(value):
        return next((number.value for number in numbers_in(tokens_of(value))), None)
    return None


def _states_number(tokens: Tokens, right: Decimal, frame: Frame) -> bool:
    """Return whether the only number is the right one, with only units and a frame around it."""
    numbers = list(numbers_in(tokens))
    if len(numbers) > 1:
        numbers = [number for number in numbers if not frame.is_label(tokens, number.at)]
    if len(numbers) != 1 or not is_same_number(numbers[0].value, right):
        return False
    others = [*range(numbers[0].start), *range(numbers[0].at + 1, len(tokens))]
    return all(is_unit(tokens[at]) or frame.allows(tokens, at) for at in others)


def _without_polite_ending(tokens: Tokens) -> Tokens:
    for ending in POLITE_ENDINGS:
        if tokens[-len(ending) :] == ending:
            return tokens[: -len(ending)]
    return tokens


def _is_same_list(given: Any, right: list[Any], frame: Frame) -> bool:
    """Return whether the items are the same, in any order."""
    missing = list(right)
    if isinstance(given, list):
        return all(_cross_off(item, missing, frame) for item in given) and not missing
    text = folded(as_text(given)).strip()
    if not right:
        return tokens_of(text) in ((), ("none",))
    # Items are at the even places, and the separators between them at the odd ones.
    pieces = _SEPARATOR.split(_BULLET.sub("", text) if "\n" in text else text)
    most = max(len(_SEPARATOR.findall(folded(as_text(item)))) for item in right)
    longest, start = 2 * (most + _MAX_SEPARATORS_IN_A_VALUE) + 1, 0
    if len(pieces) > (longest + 1) * (len(right) + 1):  # This bounds the work.
        return False
    while start < len(pieces):
        # An item may hold separators itself, as "Rock and Roll" does, so the longest match wins.
        for end in range(min(start + longest, len(pieces)), start, -2):
            item = "".join(pieces[start:end])
            if "\n" not in item and _cross_off(item, missing, frame):
                break
        else:
            if tokens_of(pieces[start]):
                return False
        start = end + 1
    return not missing


def _cross_off(item: Any, missing: list[Any], frame: Frame) -> bool:
    """Remove the value that the item states from `missing`. Return whether there was one."""
    for at, value in enumerate(missing):
        if _is_same_value(item, value, frame):
            del missing[at]
            return True
    return False
