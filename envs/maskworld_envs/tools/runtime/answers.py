"""Matches an agent's answer by the type of the right one, for `strict_judging`."""

import re
from decimal import Decimal
from typing import Any

from maskworld_envs.tools.state import as_text

_MAX_ANSWER_CHARS = 2000
_HALF_A_CENT = Decimal("0.005")
_NUMERAL = re.compile(r"[0-9](?:[0-9,.]*[0-9])?")
_WELL_FORMED = re.compile(r"(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?")
_MINUS = re.compile(r"[-\N{MINUS SIGN}]\$?\Z")
_QUOTES = "\"'`\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"


def is_same_answer(given: Any, right: Any) -> bool:
    """Whether the agent's answer matches. Lists match in any order, and numbers to the cent."""
    if given is None or len(as_text(given)) > _MAX_ANSWER_CHARS:
        return False
    if isinstance(right, list):
        return sorted(map(_normalized, _items(given))) == sorted(map(_normalized, right))
    if isinstance(right, int | float) and not isinstance(right, bool):
        number = _only_number(as_text(given))
        return number is not None and abs(number - Decimal(str(right))) < _HALF_A_CENT
    return _normalized(given) == _normalized(right)


def _only_number(text: str) -> Decimal | None:
    """Return the text's only number. Several give None, or an agent could list its guesses."""
    match list(_NUMERAL.finditer(text)):
        case [numeral] if _WELL_FORMED.fullmatch(numeral[0]):
            before = text[: numeral.start()]
            digits = numeral[0].replace(",", "")
            number = Decimal(f"0.{digits}" if before.endswith(".") and digits.isdigit() else digits)
            return -number if _MINUS.search(before) else number
    return None


def _items(given: Any) -> list[Any]:
    return given if isinstance(given, list) else re.split(r"[,;\n]", as_text(given).strip())


def _normalized(value: Any) -> str:
    words = " ".join(as_text(value).casefold().split())
    return words.removesuffix(".").strip(_QUOTES).removesuffix(".")
