"""Reads numbers as people write them: with signs, currencies, group separators and commas."""

import contextlib
import unicodedata
from collections.abc import Iterator
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import cache
from typing import NamedTuple

import regex
from babel import Locale
from babel.numbers import NumberFormatError, parse_decimal

from maskworld_envs.tools.answers.tokens import Tokens
from maskworld_envs.tools.naming import singular, word_set

_LOCALES = ("en", "en_IN", "de")
"""The first of these that fits reads a numeral, so `1,250` is 1250 and `1.250` is 1.25."""
_MAX_DIGITS = 24
_NUMERAL = regex.compile(r"\.?\d[\d.,' ]*")
_SPACED_GROUPS = regex.compile(r"\d{1,3}(?:[' ]\d{3})+(?:[.,]\d+)?")
_MINUS = ("-", "minus", "negative")
_SPELLED = (
    *("zero", "one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
)
_UNITS = word_set(
    "% us percent point item time unit piece second minute hour day week month year g kg gram lb "
    "km cm mm meter metre mile liter litre kb mb gb byte degree 元 円 원 个 個 件 개 次 天 人"
)
_FLOAT_NOISE = Decimal("1e-6")
_MIN_PLACES = 2
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


class Number(NamedTuple):
    """A number in a text, with the places of its sign and its numeral among the tokens."""

    value: Decimal
    start: int
    at: int


def numbers_in(tokens: Tokens) -> Iterator[Number]:
    for at, token in enumerate(tokens):
        if (value := _value_of(token)) is None:
            continue
        sign = at - 2 if at > 1 and is_currency(tokens[at - 1]) else at - 1
        # The hyphen in "2025-03" or "3-5" is no sign.
        has_sign = sign >= 0 and not (sign and tokens[sign - 1][-1].isdigit())
        if has_sign and tokens[sign] in _MINUS:
            yield Number(value.copy_negate(), sign, at)
        else:
            yield Number(value, sign if has_sign and tokens[sign] == "+" else at, at)


def is_same_number(given: Decimal, right: Decimal) -> bool:
    """Return whether `given` is `right`, or is `right` rounded to two or more decimal places."""
    if not (given.is_finite() and right.is_finite()) or bool(given) != bool(right):
        return False
    places = max(_MIN_PLACES, -int(given.as_tuple().exponent), 1 - right.adjusted())
    is_rounded = _EXACT.quantize(right, Decimal(1).scaleb(-places)) == given
    return is_rounded or abs(given - right) < _FLOAT_NOISE * min(Decimal(1), abs(right))


def is_unit(token: str) -> bool:
    return is_currency(token) or singular(token) in _UNITS or token in _UNITS


def is_currency(token: str) -> bool:
    return unicodedata.category(token[0]) == "Sc" or singular(token) in _currency_words()


@cache
def _currency_words() -> frozenset[str]:
    """Return the codes and the nouns of the usual currencies, such as `usd` and `dollar`."""
    codes = "USD EUR GBP JPY CNY INR CHF CAD AUD BRL MXN KRW RUB PLN SEK NOK DKK"
    names = Locale("en").currencies
    return frozenset(
        word.casefold() for code in codes.split() for word in (code, names[code].split()[-1])
    )


def _value_of(token: str) -> Decimal | None:
    """Return a numeral's value. Separators in the wrong places, as in `2,0,1,9`, give None."""
    if token in _SPELLED:
        return Decimal(_SPELLED.index(token))
    if token.isascii() and token.isdigit():
        return Decimal(token)
    if not _NUMERAL.fullmatch(token) or len(token) > _MAX_DIGITS:
        return None
    if _SPACED_GROUPS.fullmatch(token):
        return Decimal(regex.sub("[' ]", "", token).replace(",", "."))
    for locale in _LOCALES:
        with contextlib.suppress(NumberFormatError):
            return parse_decimal(f"0{token}" if token[0] == "." else token, locale, strict=True)
    return None
