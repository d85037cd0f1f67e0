"""Compares the values in tool calls, and finds wrong values that a tool would still accept."""

import datetime
import re
from collections.abc import Iterable, Iterator
from typing import Any

JUNK = "asdf qwer"
Path = tuple[str | int, ...]

_MIN_LETTERS_OF_A_FACT = 4
_MAX_SIBLINGS = 2
_WORD = re.compile(r"\w+(?:[-.:@/]\w+)*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_HOUR = re.compile(r"(?<![\d:])[0-2]?\d(?=:\d\d)")
_LAST_DIGIT = re.compile(r"\d(?=\D*\Z)")


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yield each scalar of a JSON value, with its path."""
    if isinstance(value, dict):
        for key, part in value.items():
            yield from leaves(part, (*path, key))
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from leaves(part, (*path, index))
    elif value is not None:
        yield path, value


def field_of(path: Path) -> Path:
    """Return a path without its list indices, so that all items of a list share one field."""
    return tuple(part for part in path if isinstance(part, str))


def folded(value: Any) -> Any:
    """Return a value in a form that is equal for `5`, `5.0` and `"5"`, and ignores letter case."""
    if isinstance(value, bool) or not isinstance(value, str):
        return value
    text = " ".join(value.casefold().split())
    return float(text) if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text) else text


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def shared_facts(texts: Iterable[str], seen: str) -> list[str]:
    """Return the numbers and longer words that all `texts` share, and that `seen` holds too."""
    first, *others = map(words_of, texts)
    shared = set(first).intersection(words_of(seen), *others)
    return [
        word
        for word in dict.fromkeys(first)
        if word in shared and (len(word) >= _MIN_LETTERS_OF_A_FACT or not word.isalpha())
    ]


def nearby(value: Any) -> list[Any]:
    """Return values of the same form that are slightly off, such as the next day."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, value - 1] if value > 1 else [value + 1]
    changed = [
        _DATE.sub(_next_day, value, count=1),
        _HOUR.sub(lambda hour: str(int(hour[0]) % 12 + 1).zfill(len(hour[0])), value, count=1),
    ]
    if found := [text for text in changed if text != value]:
        return found
    text = _LAST_DIGIT.sub(lambda digit: str(int(digit[0]) % 9 + 1), value)
    return [text] if text != value else []


def is_date(text: str) -> bool:
    return bool(_DATE.match(text))


def far_off(number: float) -> float:
    return abs(number) * 100 + 9999


def siblings(value: Any, documents: Iterable[Any]) -> list[Any]:
    """Return other values of the field in which `value` occurs, from the first such document.

    A made-up id is refused, which tests nothing. Another record's id is accepted.
    """
    for document in documents:
        by_field: dict[Path, dict[Any, Any]] = {}
        for path, leaf in leaves(document):
            if type(leaf) is type(value):
                others = by_field.setdefault(field_of(path)[-1:], {})
                others[leaf] = None
                if value in others and len(others) > _MAX_SIBLINGS:
                    break
        for others in by_field.values():
            different = (other for other in others if folded(other) != folded(value))
            if value in others and (found := list(different)[:_MAX_SIBLINGS]):
                return found
    return []


def _next_day(match: re.Match[str]) -> str:
    try:
        return str(datetime.date.fromisoformat(match[0]) + datetime.timedelta(days=1))
    except (ValueError, OverflowError):
        return match[0]
