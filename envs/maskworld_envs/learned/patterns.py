"""Matches the patterns of a checks file.

`*` matches any text. In a `task` pattern, `{name}` captures text for the checks to use.
"""

import functools
import json
import re

BLANK = re.compile(r"\{(\w+)\}")

# A filled pattern is stored in its task as plain text, so two rare characters serve as escapes: one
# for a literal `*`, and one for the start or end of a number.
_LITERAL_STAR = "\N{ASTERISK OPERATOR}"
_NUMBER_EDGE = "\N{WORD JOINER}"
_DIGITS = re.compile(r"\d+")
_DIGITS_EDGE = re.compile(r"(?<![\d*])(?=\d)|(?<=\d)(?![\d*])")

_OPENING = "[\"'\N{LEFT DOUBLE QUOTATION MARK}\N{LEFT SINGLE QUOTATION MARK}(]"
_CLOSING = "[\"'\N{RIGHT DOUBLE QUOTATION MARK}\N{RIGHT SINGLE QUOTATION MARK})]"
_WORD_END = (
    rf"(?:(?=(?:[.,;:!?\]\u2026]|{_CLOSING})*(?:\s|$))"  # So 12.50 and a@b.com stay whole.
    r"|(?=[,;][^\W\d]|[\u2014\u3001\u3002\uff01\uff09\uff0c\uff1a\uff1b\uff1f])"
    r"|(?<=[0-9a-z])(?=[\u3040-\u9fff]))"  # Chinese and Japanese put no space after an id.
)
_WORD_START = r"(?:(?<!\S)|(?<=[\u3001-\u9fff\uff01-\uff1f])(?=[0-9a-z]))"
_PUNCTUATION_THEN_STAR = re.compile(r"[.,;:!?]+\*")


def matches(pattern: str, text: str) -> bool:
    """Match `text` against a glob pattern, ignoring case.

    This takes linear time, which matters because a request can supply the pattern.
    """
    pattern, text = pattern.strip().lower(), literal(text.strip().lower())
    if _NUMBER_EDGE in pattern:
        pattern = _DIGITS_EDGE.sub(_NUMBER_EDGE, pattern).replace(2 * _NUMBER_EDGE, _NUMBER_EDGE)
        text = _DIGITS.sub(rf"{_NUMBER_EDGE}\g<0>{_NUMBER_EDGE}", text)
    first, *rest = pattern.split("*")
    if not rest or not text.startswith(first):
        return text == first
    at = len(first)
    for piece in rest[:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text[at:].endswith(rest[-1])


def literal(text: str) -> str:
    """Escape `text`, so that as a pattern it matches only itself."""
    return text.replace("*", _LITERAL_STAR)


def filled(pattern: str, values: dict[str, str], *, is_json: bool = False) -> str:
    """Replace each `{name}` in `pattern` with its escaped value.

    A `*` in a value is literal, and a number stays whole: `{n}*` with n=17 does not match "170".
    """

    def value_at(blank: re.Match[str]) -> str:
        value = literal(values[blank[1]])
        if value[:1].isdecimal() and pattern.endswith("*", 0, blank.start()):
            value = _NUMBER_EDGE + value
        if value[-1:].isdecimal() and pattern.startswith("*", blank.end()):
            value += _NUMBER_EDGE
        return json.dumps(value, ensure_ascii=False)[1:-1] if is_json else value

    return BLANK.sub(value_at, pattern)


def captures(pattern: str, text: str) -> dict[str, str] | None:
    """Return the text that each `{name}` captures, or None if `text` does not match."""
    pattern, text = " ".join(pattern.split()), " ".join(text.split())
    for may_split in (False, True):
        if found := _compiled(pattern, may_split).fullmatch(text):
            return {name: found[name].strip() for name in BLANK.findall(pattern)}
    return None


@functools.cache
def _compiled(pattern: str, may_split: bool) -> re.Pattern[str]:
    """Compile a `task` pattern. A capture next to a `*` stops at a word's edge, or at a quote.

    With `may_split`, the punctuation of `{name}.*` may lie in a word, though not in a number.
    """
    pieces = BLANK.split(pattern)
    texts, names = pieces[::2], pieces[1::2]
    source = _wildcards(texts[0])
    for index, name in enumerate(names):
        before, after = texts[index], texts[index + 1]
        open_start = before.endswith("*")
        open_end = after.startswith("*") or (not after and index + 1 < len(names))
        word = r"\S+?" if open_start and not may_split else ".+?"
        if name in names[:index]:
            capture = f"(?P={name})"
        elif open_start or open_end:
            quote = f"_quote_{index}"
            capture = f"(?P<{quote}>{_OPENING})?(?P<{name}>(?({quote}).+?|{word}))"
            capture += f"(?({quote}){_CLOSING})"
        else:
            capture = f"(?P<{name}>.+?)"
        if open_start:
            capture = (r"(?<!\d)" if may_split else _WORD_START) + capture
        if open_end:
            capture += _WORD_END
        elif _PUNCTUATION_THEN_STAR.match(after):
            capture += r"(?!(?<=\d)[.,]\d)" if may_split else _WORD_END
        source += capture + _wildcards(after)
    return re.compile(source, re.IGNORECASE)


def _wildcards(text: str) -> str:
    return re.escape(text).replace(r"\*", ".*?")
