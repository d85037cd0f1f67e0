"""Chooses the values that a request asks for, in the style of the records that exist."""

import re
from collections.abc import Iterator
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.composing.everyday import PROSE, is_everyday, is_spoken_of
from maskworld_envs.tools.composing.operations import Operation
from maskworld_envs.tools.composing.referring import parent_of
from maskworld_envs.tools.composing.rollout import RejectedError, Rollout, value_at
from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.schemas.normalising import Schema, plain
from maskworld_envs.tools.schemas.realistic import realistic
from maskworld_envs.tools.schemas.validation import Validator
from maskworld_envs.tools.state import Record, as_json, as_text

_MAX_DISTINCT_SHARE = 0.75
"""A field is categorical if its distinct values number less than this share of its records."""
_MAX_VALUE_CHARS = 120
_SMALL_COUNTS = range(1, 5)
_EXAMPLE = re.compile(r"""(?:such as|e\.g\.|for example)[,:]? ["'`]([^"'`]{1,60})["'`]""", re.I)
_CONTACT_WORDS = naming.word_set("email phone url username password")


def is_speakable(schema: Schema) -> bool:
    """Return whether a person would dictate such a value: a scalar, or a list of them."""
    if schema.get("type") == "array" and isinstance(items := schema.get("items", {}), dict):
        schema = plain(items)
    return schema.get("type", "string") in ("string", "integer", "number", "boolean")


def is_plausible(rollout: Rollout, operation: Operation, argument: str) -> bool:
    """Return whether the argument's value will be one that a person might ask for."""
    field = operation.assignments.get(argument, argument)
    is_a_count = operation.parameters[argument].get("type") == "integer"
    if is_a_count and naming.last_word(argument) in words_of(operation.tool):
        return True
    has_real_values = bool(rollout.spec.collections[operation.collection].records)
    if has_real_values and (column := _column(rollout, operation, argument)):
        return is_spoken_of(rollout, operation.collection, field, column[0])
    return is_everyday(argument, operation.parameters[argument])


def new_value(rollout: Rollout, operation: Operation, argument: str, about: Record | None) -> Any:
    """Choose a value for `argument`. If it sets a field of the record `about`, it is a new one."""
    schema = operation.parameters[argument]
    field = operation.assignments.get(argument, argument)
    column, listed = _column(rollout, operation, argument), _described_options(operation, argument)
    if "enum" in schema:
        if rollout.is_picky and schema.get("type") == "integer" and not is_everyday(field, schema):
            raise RejectedError  # Only the API's authors know what such a code means.
        options = [option for option in schema["enum"] if option is not None]
    elif len(listed) > 1:
        options = listed
    elif naming.is_id(argument) and about and (nearby := _ids_near(rollout, about, argument)):
        options = nearby
    elif naming.is_id(argument) and _holds_ids(rollout, argument):
        raise RejectedError  # A made-up id would name nothing.
    elif not is_speakable(schema):
        raise RejectedError
    elif schema.get("type") == "boolean":
        options = [True, False] if about else [not schema.get("default")]
    elif column and (is_categorical(rollout, operation, argument) or _holds_codes(field, column)):
        options = column
    else:
        options = _made_up(rollout, operation, argument)
    present = as_text(value_at(about, field)) if about else None
    value = rollout.choose([option for option in options if as_text(option) != present])
    if schema.get("type") == "string" and isinstance(value, int | float):
        value = as_text(value)
    is_quotable = not isinstance(value, str) or (value.isprintable() and '"' not in value)
    if not is_quotable or len(as_json(value)) > _MAX_VALUE_CHARS:
        raise RejectedError
    if not Validator(schema).is_valid(value):
        raise RejectedError
    return value


def _described_options(operation: Operation, argument: str) -> list[str]:
    """Return the values that the argument's description lists, unless they are another's."""
    listed = naming.options_in(str(operation.parameters[argument].get("description")))
    enums = [
        option for schema in operation.parameters.values() for option in schema.get("enum", ())
    ]
    are_its_own = all(option.isidentifier() and option not in enums for option in listed)
    return listed if are_its_own and naming.last_word(argument) not in PROSE else []


def _made_up(rollout: Rollout, operation: Operation, argument: str) -> list[Any]:
    """Return values for an argument that no record and no enum gives any for."""
    schema, field = operation.parameters[argument], operation.assignments.get(argument, argument)
    if schema.get("type") == "integer" and singular(field) != field:
        return list(_SMALL_COUNTS)
    is_number = schema.get("type") in ("integer", "number")
    if not (is_number or naming.is_id(argument) or is_everyday(argument, schema)):
        if examples := _EXAMPLE.findall(str(schema.get("description"))):
            return examples
        if rollout.is_picky:
            raise RejectedError  # It would be a random word.
    # An argument that is stored as a `name` may itself say more, as `message` does.
    meaning = argument if naming.last_word(argument) in PROSE else field
    return [realistic(schema, rollout.noun(operation.collection), meaning, rollout.rng)]


def is_categorical(rollout: Rollout, operation: Operation, argument: str) -> bool:
    """Return whether many records share each value of the field that the argument sets."""
    schema, field = operation.parameters[argument], operation.assignments.get(argument, argument)
    if "enum" in schema or naming.last_word(field) in naming.STATUS_WORDS:
        return True
    texts = [v if type(v) is str else as_text(v) for v in _column(rollout, operation, argument)]
    return len(set(texts)) < _MAX_DISTINCT_SHARE * len(texts)


def _column(rollout: Rollout, operation: Operation, argument: str) -> list[Any]:
    """Return the values that existing records have in the field that the argument sets."""
    field = operation.assignments.get(argument, argument)
    rows = rollout.records(operation.collection)
    values = [row[field] if field in row else value_at(row, field) for row in rows]
    return [value for value in values if value not in (None, "", [])]


def _holds_ids(rollout: Rollout, argument: str) -> bool:
    """Return whether the argument names a part of some record, such as an order's item."""
    topic = set(map(singular, words_of(argument)[:-1]))
    samples = (row for table in rollout.state.records.values() for row in list(table.values())[:1])
    paths = (path for row in samples for path, _ in _leaves(row, ()) if len(path) > 1)
    return any(naming.is_id(path[-1]) and topic.intersection(words_of(path[-1])) for path in paths)


def _holds_codes(field: str, column: list[Any]) -> bool:
    """Return whether the values are dates or codes, whose format a made-up value would miss."""
    is_code = all(isinstance(v, str) and any(map(str.isdigit, v)) for v in column)
    return is_code and not _CONTACT_WORDS.intersection(words_of(field))


def _ids_near(rollout: Rollout, record: Record, argument: str) -> list[Any]:
    """Return the ids in a record and its parents that are filed under a word of the argument."""
    parents = (parent_of(rollout, field, value) for field, value in record.items())
    topic = set(words_of(argument)[:-1])
    return [
        value
        for holder in (record, *filter(None, parents))
        for path, value in _leaves(holder, ())
        if naming.is_id(path[-1]) and topic.intersection(words_of(" ".join(path)))
    ]


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*path, name))
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, path)
    else:
        yield path, value
