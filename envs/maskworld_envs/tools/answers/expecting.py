"""Decides whether a value that the agent wrote into a record is one that the goal expects."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeVar

from maskworld_envs.tools.answers.terms import terms_of
from maskworld_envs.tools.spec.matching import timestamp
from maskworld_envs.tools.wanted import Expected, Wording

_Left = TypeVar("_Left")
_Right = TypeVar("_Right")

_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")
"""Text of this form is a number. With a leading zero, it is a code."""


def is_same_value(first: Any, second: Any, *, match_case: bool = False) -> bool:
    """Compare two JSON values. `5`, `5.0` and `"5"` are the same, and spacing does not count."""
    if isinstance(first, dict) and isinstance(second, dict):
        pairs = ((first.get(name), second.get(name)) for name in {*first, *second})
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        pairs = (pair for pair in zip(first, second, strict=True))
    else:
        is_same_kind = isinstance(first, bool) == isinstance(second, bool)
        return is_same_kind and bool(_plain(first, match_case) == _plain(second, match_case))
    return all(is_same_value(*pair, match_case=match_case) for pair in pairs)


def fits(expected: Expected | None, value: Any) -> bool:
    if expected is None:
        return True
    if any(is_same_value(value, one, match_case=expected.match_case) for one in expected.one_of):
        return True
    if expected.any_date and timestamp(value) is not None:
        return True
    if isinstance(value, str):
        return expected.wording is not None and _is_worded(expected.wording, value)
    if isinstance(value, dict) and expected.fields is not None:
        return value.keys() <= expected.fields.keys() and not misfits(expected.fields, value)
    if isinstance(value, list) and expected.items is not None and len(value) == len(expected.items):
        if expected.any_order:
            return len(matching(expected.items, value, fits)) == len(value)
        return all(map(fits, expected.items, value))
    return False


def misfits(fields: Mapping[str, Expected | None], record: Mapping[str, Any]) -> list[str]:
    """Return the names of the fields whose values in the record are not as expected."""
    return [name for name, expected in fields.items() if not fits(expected, record.get(name))]


def matching(
    lefts: Sequence[_Left], rights: Sequence[_Right], suits: Callable[[_Left, _Right], bool]
) -> dict[int, int]:
    """Pair as many items as possible, and return each paired left index by its right index.

    This is a maximum bipartite matching, by Kuhn's augmenting paths.
    """
    options = [[at for at, right in enumerate(rights) if suits(left, right)] for left in lefts]
    owners: dict[int, int] = {}

    def place(left: int, visited: set[int]) -> bool:
        for right in sorted(options[left], key=owners.__contains__):
            if right not in visited:
                visited.add(right)
                if right not in owners or place(owners[right], visited):
                    owners[right] = left
                    return True
        return False

    for left in range(len(lefts)):
        place(left, set())
    return owners


def _plain(value: Any, match_case: bool) -> Any:
    if isinstance(value, float):
        return Decimal(repr(value))
    if not isinstance(value, str):
        return value
    text = " ".join(value.split())
    if _NUMBER.fullmatch(text):
        return Decimal(text)
    return text if match_case else text.casefold()


def _is_worded(wording: Wording, text: str) -> bool:
    if wording.max_chars is not None and len(text) > wording.max_chars:
        return False
    terms = terms_of(text)
    return terms >= set(wording.facts) and len(terms & set(wording.topic)) >= wording.least
