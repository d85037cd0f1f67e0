"""Induces the records that a write creates, and the pattern of their keys."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import SLOT, Call, leaves, split_text, texts_in
from maskworld_envs.tools.entity import JOINED_KEY, Entity, is_key_like
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.spec.matching import timestamp
from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.spec.catalog import Catalog
from maskworld_server.learning.spec.database import Databases
from maskworld_server.learning.spec.program import MAX_EXAMPLES, Program
from maskworld_server.learning.spec.terms import BoundCall, literal
from maskworld_server.learning.spec.tracking import History

_NUMBERED = re.compile(r"([^\d{}]*)(\d{1,18})")
_MAX_LISTED_IDS = 20
_MIN_SHOWN = 0.1
_Found = list[tuple[BoundCall, Record]]


@dataclass
class Creation:
    """A tool's `create` step: what it creates, and the name that the new record is bound to."""

    entity: Entity
    name: str
    makes_keys: bool = True
    """This is false if the caller chooses the new record's key, or if no reply shows a key."""

    def key_of(self, call: Call, history: History) -> Any:
        """Return the key that the logged call gave its new record, if a reply shows it."""
        record = _new_record(history, call, self.entity)
        if record:
            return record[self.entity.key]
        key = _returned_key(call)
        rows = history.before[call][self.entity.collection].values()
        is_number = any(isinstance(row[self.entity.key], int) for row in islice(rows, 1))
        return int(key) if is_number and isinstance(key, str) and key.isdecimal() else key


def induce_creation(program: Program, history: History, databases: Databases) -> Creation | None:
    """Add a `create` step to the program, if the tool seems to create a record."""
    entities = [entity for entity in program.catalog.entities.values() if not entity.is_singleton]
    found = {entity: _new_records(program, history, entity) for entity in entities}
    entity = max(found, key=lambda e: (len(found[e]), _name_match(program, e)), default=None)
    if entity and len(found[entity]) < max(1, _MIN_SHOWN * len(program.accepted)):
        entity = _entity_by_names(program)
    if entity is None:
        return None
    if not found[entity]:
        program.guess_effect(f"it creates a record in `{entity.collection}`, by its arguments")
    values = _values(program, entity, found[entity], databases.rows(entity.collection))
    name = program.fresh_name(conventions.NEW + entity.noun)
    creation = Creation(entity, name, entity.key not in (*values, JOINED_KEY))
    program.effects.append({"create": entity.collection, "values": values, "as": creation.name})
    for example in program.accepted:
        example.names[creation.name] = {entity.key: creation.key_of(example.call, history)}
    return creation


def key_pattern(
    entity: Entity, created: Sequence[Sequence[Any]], databases: Databases, catalog: Catalog
) -> dict[str, Any]:
    """Return the collection's settings for new keys, such as `id_format` and `first_id`.

    `created` holds, for each episode, the keys that it created in order.
    """
    sequences = [keys for keys in created if keys]
    new = [key for keys in sequences for key in keys]
    # Tables with the same fields, such as past and scheduled payments, tend to share one counter.
    alike = [e.collection for e in catalog.entities.values() if e.fields == entity.fields]
    samples = new or [row[entity.key] for name in alike for row in databases.rows(name)]
    parts = [part for key in samples if (part := _NUMBERED.fullmatch(as_text(key)))]
    if not parts or len(parts) < len(samples) or len({part[1] for part in parts}) > 1:
        listed = list(dict.fromkeys([*max(sequences, key=len, default=[]), *new]))
        return {"new_ids": listed[:_MAX_LISTED_IDS], "id_format": entity.noun + "_{n}"}
    prefix, digits = parts[0][1], [part[2] for part in parts]
    firsts = Counter(as_text(keys[0]).removeprefix(prefix) for keys in sequences)
    first = int(firsts.most_common(1)[0][0]) if firsts else max(map(int, digits)) + 1
    pattern: dict[str, Any] = {} if databases.by_task and len(firsts) != 1 else {"first_id": first}
    if any(text.startswith("0") and len(text) > 1 for text in digits):
        pattern["id_digits"] = min(map(len, digits))
    if prefix or ("id_digits" not in pattern and isinstance(samples[0], str)):
        pattern["id_format"] = prefix + "{n}"
    return pattern


def _entity_by_names(program: Program) -> Entity | None:
    """Guess the created entity from the arguments' names, for when no reply shows the record."""
    entities = program.catalog.entities.values()
    best = max(entities, key=lambda e: (_name_match(program, e), _shared_words(program, e)))
    if program.tool.verb == "create":
        return best if _name_match(program, best) > 0.5 else None
    has_no_subject = program.tool.verb is None and not program.subjects
    is_filled = len(program.plain_arguments) > 1 and _name_match(program, best) >= 0.75
    return best if has_no_subject and is_filled else None


def _name_match(program: Program, entity: Entity) -> float:
    """Score how well the tool's names fit the entity.

    The score is the share of arguments named like its fields, plus 0.5 if the tool is named for it.
    """
    if entity.is_singleton or any(program.records[name] is entity for name in program.arguments):
        return 0
    matched = set(program.arguments_for(entity).values()).intersection(program.plain_arguments)
    is_named = _shared_words(program, entity) == len(conventions.stems(entity.noun))
    return len(matched) / max(1, len(program.plain_arguments)) + is_named / 2


def _shared_words(program: Program, entity: Entity) -> int:
    """Count the words of the entity's noun in the tool's name, where `book` stands for `booked`."""
    said = conventions.stems(program.tool.name)
    forms = {*said, *map(conventions.past_tense, said)}
    return len(forms.intersection(conventions.stems(entity.noun)))


def _new_records(program: Program, history: History, entity: Entity) -> _Found:
    found = []
    for example in program.accepted:
        record = _new_record(history, example.call, entity)
        if record and (whole := history.seen_after(example.call, record, is_named=True)):
            found.append((example, whole))
    return found[:MAX_EXAMPLES]


def _new_record(history: History, write: Call, entity: Entity) -> Record | None:
    """Return the first unknown record shown after the write that shares a value with that call."""
    table, returned = history.before[write][entity.collection], texts_in(write.reply)
    for call in history.until_next_write(write):
        for record in history.catalog.sightings(call):
            is_new = record.collection == entity.collection and record.key not in table
            if is_new and (record.key in returned or write.given & texts_in(record)):
                return record
    return None


def _returned_key(call: Call) -> Any:
    """Return the reply's only key-like value that is neither a fixed word nor an argument."""
    values: list[Any] = []
    for leaf in leaves(call.reply):
        is_sentence = isinstance(leaf, str) and " " in leaf
        values += split_text(leaf, sorted(call.given))[1::2] if is_sentence else [leaf]
    fresh = {as_text(v): v for v in reversed(values) if is_key_like(v)}
    given = call.given | {f"{text}.0" for text in call.given}
    keys = [v for text, v in fresh.items() if text not in given and SLOT in call.template(text)]
    return keys[0] if len(keys) == 1 else None


def _values(program: Program, entity: Entity, found: _Found, rows: list[Record]) -> dict[str, str]:
    """Return an expression for each field that the new records show, or that old ones have."""
    usual = [f for f in entity.fields if 2 * sum(f in row for row in rows) > len(rows)]
    shown = dict.fromkeys(field for _, record in found for field in record)
    by_name = program.arguments_for(entity)
    values = {}
    for field in (f for f in entity.fields if f in shown or f in usual or f in by_name):
        pairs = [(example, record[field]) for example, record in found if field in record]
        if field == entity.key:
            source = _chosen_key(program, entity, pairs)
        elif pairs:
            source = _shown_value(program, field, pairs, by_name.get(field))
        elif field in by_name:
            source = argument_source(by_name[field])
        else:
            source = _default(field, rows)
            program.notes.guesses.append(f"the new {entity.noun}'s `{field}` is {source}")
        if source:
            values[field] = source
    return values


def _chosen_key(program: Program, entity: Entity, pairs: list[tuple[BoundCall, Any]]) -> str | None:
    """Return the argument by which the caller chooses the new key, if there is one."""
    for argument in program.tool.properties:
        is_shown = pairs and all(example.call.args.get(argument) == key for example, key in pairs)
        if is_shown or (not pairs and argument == entity.key):
            return argument_source(argument)
    return None


def _shown_value(
    program: Program, field: str, pairs: list[tuple[BoundCall, Any]], argument: str | None
) -> str:
    """Return an expression for a field whose values in new records the logs show."""
    targets = [value for _, value in pairs]
    source = program.synthesizer.explain(program.frame(e for e, _ in pairs), targets, field)
    if argument and source == literal(targets[0]):  # No logged call gave the argument.
        given = argument_source(argument)
        return given if targets[0] is None else f"coalesce({given}, {source})"
    if source is None:
        program.notes.gaps.append(f"the new record's `{field}`")
        return argument_source(argument) if argument else literal(max(targets, key=targets.count))
    return source


def _default(field: str, rows: list[Record]) -> str:
    """Guess a field that no call sets and no reply shows: the latest time, or the usual value."""
    values = [row[field] for row in rows if field in row]
    if values and all(timestamp(value) is not None for value in values):
        return literal(max(values))
    if all(isinstance(value, list) for value in values):
        return "[]"
    [(usual, count)] = Counter(map(literal, values)).most_common(1)
    return usual if count > max(1, len(values) / 2) else "null"
