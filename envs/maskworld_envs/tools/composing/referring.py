"""Refers to records as a person would, in ways that an agent can follow with lookups.

Each function takes the fields that a later call `needs`. It succeeds only if the phrase fits no
other record, and if each of those values is in the phrase or in the reply to a call that it made.
"""

import re
from collections.abc import Callable, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

from maskworld_envs.tools import naming
from maskworld_envs.tools.composing import lookups, phrasing
from maskworld_envs.tools.composing.everyday import is_spoken_of
from maskworld_envs.tools.composing.rollout import Filter, RejectedError, Rollout, scalars, value_at
from maskworld_envs.tools.naming import words_of
from maskworld_envs.tools.spec.matching import number
from maskworld_envs.tools.state import Record, as_text

MAX_GROUP = 4
_MAX_SIBLINGS = 8
_MAX_VALUE_CHARS = 60
_MAX_DEPTH = 2
_TRIES = 4
_DIRECT_RATE = 0.12
_LOGGED_DIRECT_RATE = 0.6
_LINK_RATE = 0.2
_TITLE_RATE = 0.8
_MIN_SENTENCE_WORDS = 5
_KEYWORDS = re.compile(r"(?<=\bthe )\w{4,} \w{4,}\b|(?<=[a-z] )[A-Z][a-z]{2,}\b")


class Group(NamedTuple):
    phrase: str
    """This is the noun phrase for the records, in the plural and with no article."""
    records: list[Record]


def refer(
    rollout: Rollout, record: Record, needs: Set[str], hide: Set[str] = frozenset(), depth: int = 0
) -> str:
    """Return a noun phrase for the record. It does not give away the fields in `hide`."""
    ways: list[Callable[[], str]] = [
        partial(way, rollout, record, needs, hide, depth) for way in (by_search, _by_owner)
    ]
    if depth == 0:
        link = partial(_by_link, rollout, record, needs)
        ways.insert(0 if rollout.rng.random() < _LINK_RATE else len(ways), link)
    direct: Callable[[], str] = partial(_directly, rollout, record, needs, hide, depth)
    is_direct = depth >= _MAX_DEPTH or rollout.rng.random() < _direct_rate(rollout, record)
    for way in [direct, *ways] if is_direct else [*ways, direct]:
        if phrase := rollout.attempt(way, _TRIES):
            rollout.filters += (_identity(rollout, record),)
            return phrase
    raise RejectedError


def by_search(
    rollout: Rollout, record: Record, needs: Set[str], hide: Set[str] = frozenset(), depth: int = 0
) -> str:
    """Refer to a record by attributes that single it out, as in `the sold pet named "Rex"`."""
    search = rollout.choose(lookups.searches_for(rollout, record))
    conditions = _single_out(rollout, record, lookups.scope_of(search, record), {*needs, *hide})
    if needs <= conditions.keys() or hide & conditions.keys():
        raise RejectedError
    phrase = _phrase(rollout, record, conditions, depth)
    lookups.add_search(rollout, search, conditions, [record], needs)
    return f"the {phrase}"


def refer_to_group(rollout: Rollout, record: Record, needs: Set[str], largest: int) -> Group:
    """Refer to all records that share an attribute with `record`, as in `tasks with priority 4`."""
    search = rollout.choose([op for op in lookups.searches_for(rollout, record) if op.lists])
    conditions = lookups.scope_of(search, record)
    field = rollout.choose([name for name in attributes(rollout, record) if name not in needs])
    conditions[field] = value_at(record, field)
    members = _matching(rollout, record, conditions)
    is_everything = len(members) == len(rollout.records(record.collection))
    if len(members) < 2 or len(members) > largest or is_everything:
        raise RejectedError
    phrase = _phrase(rollout, record, conditions, 0, many=True)
    lookups.add_search(rollout, search, conditions, members, needs)
    return Group(phrase, members)


def attributes(rollout: Rollout, record: Record) -> list[str]:
    """Return the fields that a person might know a record by: short, and no ids or secrets."""
    return [
        path
        for path, value in scalars(record).items()
        if path != rollout.key_field(record.collection)
        and not (naming.is_id(path) or naming.is_secret(path))
        and _is_quotable(value)
        and (is_spoken_of(rollout, record.collection, path, value) or not rollout.is_picky)
    ]


def noun_for(rollout: Rollout, record: Record) -> str:
    """Return the record's noun. Channel messages that are filed by `channel` are a channel."""
    noun, key = rollout.noun(record.collection), naming.label(rollout.key_field(record.collection))
    return key if noun.startswith(f"{key} ") else noun


def _is_quotable(value: Any) -> bool:
    """Return whether the value is short, and can stand between quotes on one line."""
    text = as_text(value)
    if isinstance(value, bool) or not text or len(text) > _MAX_VALUE_CHARS:
        return False
    return text.isprintable() and '"' not in text


def title_of(rollout: Rollout, collection: str, fields: Sequence[str]) -> str | None:
    return naming.title_field(rollout.noun(collection), fields)


def parent_of(rollout: Rollout, field: str, value: Any) -> Record | None:
    """Return the record that a foreign key such as `user_id` points to."""
    if not naming.is_id(field):
        return None
    for name, records in rollout.state.records.items():
        noun = words_of(rollout.noun(name))
        if words_of(field)[:-1][-len(noun) :] == noun and as_text(value) in records:
            return records[as_text(value)]
    return None


def _directly(rollout: Rollout, record: Record, needs: Set[str], hide: Set[str], depth: int) -> str:
    """Refer to a record by the arguments that the tools take, as in `order 7`."""
    options = [
        {paths[0] for paths in operation.selectors.values() if paths}
        for operation in rollout.operations
        if operation.collection == record.collection and not operation.lists
    ]
    if not any(options) and needs == {rollout.key_field(record.collection)}:
        options = [set(needs)]  # No tool gets such a record, but the call takes its key.
    fields = rollout.choose([option for option in options if option and not option & hide])
    conditions = {field: value_at(record, field) for field in sorted(fields)}
    if None in conditions.values() or len(_matching(rollout, record, conditions)) > 1:
        raise RejectedError
    key = conditions.pop(rollout.key_field(record.collection), None)
    noun, phrase = rollout.noun(record.collection), _phrase(rollout, record, conditions, depth)
    lookups.read_if_needed(rollout, record, fields, needs)
    if key is None:
        return f"the {phrase}"
    return phrase.replace(noun, f"{noun_for(rollout, record)} {phrasing.spoken(key)}", 1)


def _direct_rate(rollout: Rollout, record: Record) -> float:
    """Return how often to name the record by its key, which is often if the logged users do."""
    named_by = rollout.naming_fields.get(record.collection, ())
    return _LOGGED_DIRECT_RATE if rollout.key_field(record.collection) in named_by else _DIRECT_RATE


def _by_link(rollout: Rollout, record: Record, needs: Set[str]) -> str:
    """Refer to a record through another that points to it, as in `the pet from order 7`."""
    links = [
        (other, field)
        for name in rollout.state.records
        for other in rollout.records(name)
        for field, value in other.items()
        if isinstance(value, str | int)
        and str(value) == record.key
        and other is not record
        and parent_of(rollout, field, value) is record
    ]
    other, field = rollout.choose(links)
    phrase = refer(rollout, other, {field}, {field}, depth=1)
    lookups.read_if_needed(rollout, record, {rollout.key_field(record.collection)}, needs)
    return f"the {naming.label(field).rpartition(' ')[0]} from {phrase}"


def _by_owner(rollout: Rollout, record: Record, needs: Set[str], hide: Set[str], depth: int) -> str:
    """Refer to a record by a parent that lists its key. The agent reads it, and then each child."""
    key_field = rollout.key_field(record.collection)
    owners = [
        (field, parent, name)
        for field, value in record.items()
        if (parent := parent_of(rollout, field, value)) is not None
        for name, keys in parent.items()
        if isinstance(keys, list) and record[key_field] in keys and len(keys) <= _MAX_SIBLINGS
    ]
    field, parent, list_field = rollout.choose(owners)
    conditions = _single_out(rollout, record, {field: record[field]}, {*needs, *hide})
    owner = refer(rollout, parent, {list_field}, depth=depth + 1)
    for key in parent[list_field]:
        if sibling := rollout.state.records[record.collection].get(as_text(key)):
            lookups.read_if_needed(rollout, sibling, {key_field}, conditions.keys() | needs)
    rollout.filters += (Filter(record.collection, conditions),)
    words = conditions | {field: phrasing.Phrase(f"that belongs to {owner}")}
    title = title_of(rollout, record.collection, list(record))
    return f"the {phrasing.described(rollout.noun(record.collection), words, title)}"


def _single_out(
    rollout: Rollout, record: Record, scope: dict[str, Any], avoid: Set[str]
) -> dict[str, Any]:
    """Add up to two attributes to `scope`, until only this record has them all."""
    title = title_of(rollout, record.collection, list(record))
    fields = [name for name in attributes(rollout, record) if name not in {*avoid, *scope}]
    if rollout.is_picky:  # Nobody asks for "the booking with 1 bag".
        fields = [name for name in fields if number(value_at(record, name)) is None]
    rollout.rng.shuffle(fields)
    fields.sort(key=lambda name: name not in rollout.naming_fields.get(record.collection, ()))
    is_named = title in scope or any(naming.last_word(name) == "email" for name in scope)
    if not is_named and fields:
        first = _first_attribute(rollout, record, fields, title)
        fields = [first, *(name for name in fields if name not in (first, title))]
    conditions = dict(scope)
    for field in fields[:2]:
        if is_named and len(_matching(rollout, record, conditions)) == 1:
            break
        conditions[field], is_named = _as_remembered(rollout, record, field, title), True
    if not conditions or len(_matching(rollout, record, conditions)) > 1:
        raise RejectedError
    if rollout.is_picky and title and not is_named:
        raise RejectedError
    return conditions


def _first_attribute(
    rollout: Rollout, record: Record, fields: Sequence[str], title: str | None
) -> str:
    """Choose what the record is chiefly known by: as in the logs, or its title, text or date."""
    named_by = rollout.naming_fields.get(record.collection, ())
    if logged := [name for name in fields if name in named_by]:
        return rollout.choose(logged)
    if title and title in fields and rollout.rng.random() < _TITLE_RATE:
        return title
    if title and rollout.is_picky:
        noun = rollout.noun(record.collection)
        return rollout.choose([name for name in fields if phrasing.is_memorable(noun, name)])
    return rollout.choose(fields)


def _as_remembered(rollout: Rollout, record: Record, field: str, title: str | None) -> Any:
    """Return a value as a person recalls it: a whole title, or a few words of a sentence."""
    value = value_at(record, field)
    if field == title or not isinstance(value, str) or len(value.split()) < _MIN_SENTENCE_WORDS:
        return value
    return phrasing.Fragment(rollout.choose(_KEYWORDS.findall(value) or [value]))


def _phrase(
    rollout: Rollout, record: Record, conditions: dict[str, Any], depth: int, *, many: bool = False
) -> str:
    """Describe the records that meet `conditions`.

    A foreign key becomes a phrase for its record.
    """
    words = dict(conditions)
    for field, value in conditions.items():
        if (parent := parent_of(rollout, field, value)) is not None and parent is not record:
            key = {rollout.key_field(parent.collection)}
            phrase = refer(rollout, parent, key, depth=depth + 1)
            words[field] = phrasing.inside(rollout.noun(parent.collection), phrase)
    # A parent's phrase may already give the scope that it shares with its children.
    said = " ".join(value for value in words.values() if isinstance(value, phrasing.Phrase))
    words = {f: value for f, value in words.items() if f'"{as_text(value)}"' not in said}
    if conditions:
        rollout.filters += (Filter(record.collection, conditions),)
    title = title_of(rollout, record.collection, list(record))
    return phrasing.described(rollout.noun(record.collection), words, title, many=many)


def _matching(rollout: Rollout, record: Record, conditions: dict[str, Any]) -> list[Record]:
    return Filter(record.collection, conditions).among(rollout.records(record.collection))


def _identity(rollout: Rollout, record: Record) -> Filter:
    return Filter(record.collection, {rollout.key_field(record.collection): record.key})
