"""Decides which fields people speak of, so that no request turns on a `nonce` or a `flags`."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.composing.rollout import Rollout, scalars
from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.schemas.normalising import Schema, plain
from maskworld_envs.tools.state import Records, as_text

PROSE = naming.word_set(
    "name title subject summary description body text content comment note message reason topic "
    "purpose detail"
)
_TEXTS = PROSE | naming.word_set(
    "date day time due deadline start end email phone url link website address city country zip "
    "location origin destination color currency company symbol status label tag category username "
    "password user owner author assignee reviewer recipient receiver sender to cc attendee "
    "repo repository branch base head channel organization org workspace path filename"
)
_NUMBERS = naming.word_set(
    "priority rating amount price cost fee quantity count duration budget age year score capacity"
)
_FLAGS = naming.word_set("private public draft urgent favorite")
_BOOKKEEPING = naming.word_set("created updated modified timestamp version etag")
_MAX_WORDS_OF_A_FIELD = 3
_MAX_WORDS_OF_A_NAME = 8
_MIN_NAMED_VALUES = 2
_MIN_CHARS_OF_A_NAME = 3


def is_everyday(field: str, schema: Schema) -> bool:
    """Return whether people give such a value, and a plausible one can be made up."""
    if schema.get("type") == "array" and isinstance(items := schema.get("items", {}), dict):
        schema = plain(items)
    words = [singular(word) for word in words_of(naming.label(field))] or [""]
    if _BOOKKEEPING.intersection(words) or len(words) > _MAX_WORDS_OF_A_FIELD:
        return False
    match schema.get("type", "string"):
        case "boolean":
            [*others, adjective] = words[1:] if words[0] == "is" and words[1:] else words
            return not others and (adjective in _FLAGS or adjective.endswith(("ed", "able", "ing")))
        case "integer" | "number":
            return words[-1] in _NUMBERS
        case "string":
            return words[-1] in _TEXTS or ("enum" in schema and len(words) == 1)
    return False


def is_spoken_of(rollout: Rollout, collection: str, field: str, value: Any) -> bool:
    """Return whether a record's field is one that a request may mention.

    Real records hold plausible values in any field. Generated ones do so only in everyday fields.
    """
    if rollout.spec.collections[collection].records or not rollout.spec.data:
        words = words_of(field)
        return not _BOOKKEEPING.intersection(words) and not any(map(str.isdigit, words))
    schemas = (
        operation.parameters[field]
        for operation in rollout.operations
        if operation.collection == collection and "enum" in operation.parameters.get(field, {})
    )
    kind = "string" if isinstance(value, str) else "number"
    return is_everyday(field.rpartition(".")[2], next(schemas, {"type": kind}))


def fields_named_in(requests: Iterable[str], records: Records) -> dict[str, list[str]]:
    """Return, by collection, the fields whose values the requests quote, the commonest first."""
    phrases = {
        " ".join(words[start : start + length])
        for words in map(_words, requests)
        for start in range(len(words))
        for length in range(1, _MAX_WORDS_OF_A_NAME + 1)
    }
    found = {}
    for collection, table in records.items():
        pairs = {
            (field, " ".join(_words(as_text(value))))
            for record in table.values()
            for field, value in scalars(record).items()
            if not isinstance(value, bool)
        }
        counts = Counter(
            field for field, text in sorted(pairs) if text in phrases and _is_distinctive(text)
        )
        if fields := [field for field, count in counts.most_common() if count >= _MIN_NAMED_VALUES]:
            found[collection] = fields
    return found


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def _is_distinctive(text: str) -> bool:
    """Return whether the text is unlikely to occur by chance, unlike a small number."""
    return len(text) > _MIN_CHARS_OF_A_NAME if text.isdigit() else len(text) >= _MIN_CHARS_OF_A_NAME
