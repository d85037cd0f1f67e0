"""Splits text in any script into the tokens that answers are compared by."""

import unicodedata
from functools import lru_cache

import regex

Tokens = tuple[str, ...]

_UNSPACED = r"\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""These scripts may run words and numbers together, so each of their characters is a token."""
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_NUMERAL = r"(?:\d{1,3}(?: \d{3})+(?!\d)|\d+|(?<![\w.])\.\d+)(?:[.,']\d+)*"
_TOKEN = regex.compile(rf"{_NUMERAL}|{_LETTER}(?:{_LETTER}|\d)*|\S", regex.V1)
_DECORATION = regex.compile(r"[\p{Quotation_Mark}`*_()\[\]]")
_INVISIBLE = regex.compile(r"\p{Cf}")
_FOREIGN_DIGIT = regex.compile(r"[\d--[0-9]]", regex.V1)
_SAME_SIGNS = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{EN DASH}": "-",
        "\N{HYPHEN}": "-",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
        "\N{ARABIC DECIMAL SEPARATOR}": ".",
        "\N{ARABIC THOUSANDS SEPARATOR}": ",",
        "\N{ARABIC COMMA}": ",",
        "\N{IDEOGRAPHIC COMMA}": ",",
        "\N{IDEOGRAPHIC FULL STOP}": ".",
        "\N{DEVANAGARI DANDA}": ".",
    }
)


def folded(text: str) -> str:
    """Return the text in lower case, with one form of each letter, digit and sign."""
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).casefold()
    text = _FOREIGN_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0], 0)), text)
    return text.translate(_SAME_SIGNS)


@lru_cache(maxsize=256)
def tokens_of(text: str) -> Tokens:
    """Return the numerals, words and signs, without quotes, brackets, emphasis or a final stop."""
    tokens = [token for token in _TOKEN.findall(folded(text)) if not _DECORATION.fullmatch(token)]
    while tokens and tokens[-1] in (".", "!"):
        tokens.pop()
    return tuple(tokens)


def contains(tokens: Tokens, part: Tokens) -> bool:
    """Return whether `part` is a run of the tokens. An empty one never is."""
    starts = (at for at, token in enumerate(tokens) if (token,) == part[:1])
    return any(tokens[at : at + len(part)] == part for at in starts)
