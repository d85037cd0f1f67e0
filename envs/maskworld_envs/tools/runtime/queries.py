"""Keyword search, sorting and pagination over lists of records, charged to a budget."""

import math
from collections import Counter
from itertools import compress
from typing import Any

from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.errors import ExpressionError
from maskworld_envs.tools.state import Record, as_text


def with_words(
    records: list[Record], fields: list[str] | None, words: list[str], budget: Budget
) -> list[Record]:
    """Return the records in which each word occurs in one of `fields`, or in any field."""
    texts = [_searchable(record, fields, budget) for record in records]
    for word in words:
        if not texts:
            break
        budget.spend(10 + 2 * len(texts))
        budget.spend_on_search(word, sum(map(len, texts)))
        hits = [word in text for text in texts]
        records, texts = list(compress(records, hits)), list(compress(texts, hits))
    return records


def ranked_by(
    records: list[Record], fields: list[str] | None, words: list[str], budget: Budget
) -> list[Record]:
    """Sort the records stably, so that those with more of the words in `fields` come first."""
    hits = Counter(
        record.key for word in words for record in with_words(records, fields, [word], budget)
    )
    return sorted(records, key=lambda record: -hits[record.key])


def sorted_by(records: list[Record], sort: str, budget: Budget) -> list[Record]:
    """Sort the records stably by the field `sort`, downwards if it starts with `-`."""
    field = sort.lstrip("-")
    budget.spend(sum(8 + budget.weigh(record.get(field)) for record in records))
    return sorted(records, key=lambda record: sort_key(record.get(field)), reverse=field != sort)


def page_of(items: list[Any], number: Any, size: Any) -> dict[str, Any]:
    if not all(map(_is_whole_and_positive, (number, size))):
        raise ExpressionError("a page's number and size are whole numbers from 1")
    number, size = int(number), int(size)
    return {
        "items": items[(number - 1) * size : number * size],
        "page": number,
        "pages": math.ceil(len(items) / size),
        "total": len(items),
        "has_more": number * size < len(items),
    }


def sort_key(value: Any) -> tuple[int, float, str]:
    """Return a key that orders mixed values too: null, then numbers, then text."""
    if isinstance(value, int | float):
        return 1, value, ""
    return (0, 0, "") if value is None else (2, 0, as_text(value))


def _is_whole_and_positive(value: Any) -> bool:
    return isinstance(value, int | float) and value == int(value) and value >= 1


def _searchable(record: Record, fields: list[str] | None, budget: Budget) -> str:
    values = [record.get(field, "") for field in fields or record]
    cost: float = 8 + len(values)
    for index, value in enumerate(values):
        if not isinstance(value, str):
            cost += 8 + budget.weigh(value)
            values[index] = as_text(value)
    text = " ".join(values)  # No word holds a space, so none spans two fields.
    budget.spend(cost + len(text) / (256 if text.isascii() else 16))
    return text.casefold()
