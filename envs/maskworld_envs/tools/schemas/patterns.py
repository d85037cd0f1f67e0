"""The `pattern` keyword, in ECMAScript's syntax as well as Python's: matching and generating."""

import random
import re
import string
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice

import regex
from rstr.xeger import Xeger

MAX_MATCH_SECONDS = 0.05
_MAX_SAMPLES = 400
_MAX_RARE_CHARACTERS = 20
_COMMON_CHARACTERS = string.ascii_letters + string.digits + " !#$%&*-.@_"

_ESCAPE = (
    r"\\[pP](?:\{[^}]*\}|[A-Z])|\\u\{[0-9a-fA-F]+\}|\\k<\w+>|\\c[A-Za-z]"
    r"|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\."
)
_ANY_CHARACTER = r"\[\^\](?=[*+?{$)]|\Z)"  # In `[^]]`, Python means anything but a bracket.
_CLASS = r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]"
_QUANTIFIER = r"(?:[*+?]|\{\d*,\d*\}|\{\d+\})[+?]?"
_GROUP = r"\((?:\?<?[=!]|\?<\w+>|\?)?"
_TOKEN = re.compile("|".join((_ESCAPE, _ANY_CHARACTER, _CLASS, _QUANTIFIER, _GROUP, ".")), re.S)


class PatternError(ValueError):
    pass


@lru_cache(4096)
def compiled(pattern: str) -> "regex.Pattern[str]":
    try:
        return regex.compile("".join(_tokens(pattern)))
    except (regex.error, ValueError, OverflowError, RecursionError) as error:
        raise PatternError(f"{pattern!r} is no regular expression: {error}") from None


def matches(pattern: str, text: str) -> bool:
    """Whether the pattern occurs in the text. Raises `TimeoutError` if it backtracks too long."""
    return compiled(pattern).search(text, timeout=MAX_MATCH_SECONDS) is not None


def samples(pattern: str, min_length: int, rng: random.Random) -> Iterator[str]:
    """Yield candidates for rejection sampling. Lookarounds are ignored, so some do not match."""
    writer = Xeger(rng)
    spreads = (8, 2, 16, max(1, min_length), 2 * min_length + 1)
    for attempt in range(_MAX_SAMPLES):
        try:
            text = writer.xeger(_simplified(pattern, spreads[attempt % len(spreads)]))
        except (re.error, LookupError, ValueError):  # Syntax that rstr lacks.
            return
        yield text.ljust(min_length, "x")


def _tokens(pattern: str) -> Iterator[str]:
    """Yield the pattern's tokens, in the syntax of the `regex` package."""
    for token in _TOKEN.findall(pattern):
        if token == "[^]":
            yield r"[\s\S]"
        elif token == "{":  # Else `regex` takes `{e}` for fuzzy matching.
            yield r"\{"
        elif re.fullmatch(r"\(\?<\w+>", token):
            yield f"(?P{token[2:]}"
        else:
            yield re.sub(_ESCAPE, lambda escape: _python_escape(escape[0]), token, flags=re.S)


def _python_escape(escape: str) -> str:
    kind, rest = escape[1], escape[2:]
    if kind == "u" and rest.startswith("{"):
        return f"\\U{int(rest[1:-1], 16):08x}"
    if kind == "u" and rest:  # A surrogate pair.
        return bytes.fromhex(rest.replace("\\u", "")).decode("utf-16-be")
    if kind == "k" and rest:
        return f"(?P={rest[1:-1]})"
    if kind == "c" and rest:
        return f"\\x{ord(rest) % 32:02x}"
    return r"\Z" if kind == "z" else escape


@lru_cache(4096)
def _simplified(pattern: str, spread: int) -> str:
    """Rewrite a pattern for rstr, the library that generates matches.

    The result has no lookarounds, lists each class's characters, and allows at most `spread`
    optional repeats.
    """
    kept, lookaround_depth = [], 0
    for token in _tokens(pattern):
        if lookaround_depth or token in ("(?=", "(?!", "(?<=", "(?<!"):
            if token.startswith("("):
                lookaround_depth += 1
            if token.endswith(")"):
                lookaround_depth -= 1
        elif token == "." or token.startswith(("[", r"\p", r"\P", r"\s", r"\S", r"\W", r"\D")):
            kept.append(_as_class(_members(token)))
        elif token[0] in "*+":
            low = 1 if token[0] == "+" else 0
            kept.append(f"{{{low},{spread}}}")
        elif bounds := re.match(r"\{(\d*),(\d*)\}", token):
            low = int(bounds[1] or 0)
            kept.append(f"{{{low},{min(int(bounds[2] or low + spread), low + spread)}}}")
        else:
            kept.append(token)
    return "".join(kept)


@lru_cache(4096)
def _members(character_class: str) -> str:
    """Return some characters of the class, common ones if it has any."""
    is_member = regex.compile(character_class).fullmatch
    rare = map(chr, chain(range(0x20, 0xD800), range(0xE000, 0x20000), range(0x20)))
    return "".join(filter(is_member, _COMMON_CHARACTERS)) or "".join(
        islice(filter(is_member, rare), _MAX_RARE_CHARACTERS)
    )


def _as_class(characters: str) -> str:
    """Write a class as ranges, which rstr draws from much faster than from single characters."""
    codes = set(map(ord, characters))
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    ranges = (
        f"{re.escape(chr(a))}-{re.escape(chr(b))}" for a, b in zip(firsts, lasts, strict=True)
    )
    return f"[{''.join(ranges)}]"
