"""Drafts the `data` steps that give each task its records."""

import json
from collections.abc import Sequence
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.expressions.source import field_source
from maskworld_envs.tools.importers.entities import DraftedEntity
from maskworld_envs.tools.schemas.normalising import OMITTED, Schema, plain

_MAX_FIELDS = 10
_MAX_SCHEMA_CHARS = 300
_MIN_CHILDREN_OF_A_CONTAINER = 3
_MIN_ENTITIES_OF_A_LARGE_API = 10
_FLAG_RATE = 0.2
_KEYWORDS = naming.word_set(
    "type enum const format pattern minLength maxLength minimum maximum exclusiveMinimum "
    "exclusiveMaximum multipleOf minItems maxItems"
)


def draft_data(entities: Sequence[DraftedEntity]) -> list[dict[str, Any]]:
    pools: dict[str, str] = {}
    steps = [_seed(entity, entities, pools) for entity in entities]
    return [{"let": pools}, *steps] if pools else steps


def _seed(
    entity: DraftedEntity, entities: Sequence[DraftedEntity], pools: dict[str, str]
) -> dict[str, Any]:
    """Return the `create` step that generates an entity's records.

    The step's `item` is a list of the record's main parent and its title, so that titles can be
    made unique within a parent. Values that records share, such as owners, are added to `pools`.
    """
    item: list[str] = []
    values: dict[str, Any] = {}
    if entity.parents:
        main, *others = entity.parents
        item.append(f"pick({main.entity.collection})")
        shared = [name for name in main.entity.scope if name in entity.fields]
        values |= {name: field_source("item[0]", name) for name in shared}
        values[main.argument] = field_source("item[0]", main.field)
        for other in others:
            values.setdefault(
                other.argument, field_source(f"pick({other.entity.collection})", other.field)
            )
    for name in entity.scope:
        if name not in values and (value := _fake(entity, name)):
            pool = f"{'_'.join(naming.label(name).lower().split())}_choices"
            if pool.isidentifier() and pool.isascii():
                pools.setdefault(pool, f"[{value} for n in range(2)]")
                value = f"pick({pool})"
            values[name] = value
    if entity.title and entity.title not in values and (value := _fake(entity, entity.title)):
        values[entity.title] = f"item[{len(item)}]"
        item.append(value)
    keys = {entity.field_for(role.key_field) for role in entity.roles}
    for name in sorted(entity.fields, key=lambda name: name not in keys):
        is_wanted = name in keys or (len(values) < _MAX_FIELDS and not naming.is_id(name))
        if name not in values and is_wanted and (value := _fake(entity, name)):
            values[name] = value
    for name, initial in entity.flags().items():
        values[name] = f"chance({1 - _FLAG_RATE if initial else _FLAG_RATE})"

    each = f"range({_count(entity, entities)})"
    if item:
        each = f"[[{', '.join(item)}] for n in {each}]"
    if entity.title in values and len(item) > bool(entity.parents):
        each = f"unique({each})"
    return {"create": entity.collection, "each": each, "values": values}


def _count(entity: DraftedEntity, entities: Sequence[DraftedEntity]) -> str:
    """Return an expression for the number of records. Containers are few, so each has children."""
    children = sum(any(p.entity is entity for p in other.parents) for other in entities)
    if children >= _MIN_CHILDREN_OF_A_CONTAINER and not entity.parents:
        return "scaled(2, 4)"
    is_minor = len(entities) >= _MIN_ENTITIES_OF_A_LARGE_API and len(entity.roles) <= 2
    return "scaled(3, 6)" if is_minor else "scaled(6, 16)"


def _fake(entity: DraftedEntity, name: str) -> str | None:
    """Return an expression that samples the field, or None if its schema is too large to inline."""
    schema = _constraints(entity.fields[name])
    if schema is None or len(json.dumps(schema)) > _MAX_SCHEMA_CHARS:
        return None
    if options := [option for option in schema.get("enum", []) if option not in (None, "all")]:
        return f"pick({options})"
    if schema.get("type") == "boolean":
        return f"chance({_FLAG_RATE})"
    arguments = [" ".join(entity.words), name]
    if schema not in ({}, {"type": "string"}):
        return f"fake_field({', '.join(map(repr, [*arguments, schema]))})"
    return f"fake_field({', '.join(map(repr, arguments))})"


def _constraints(schema: Schema) -> Schema | None:
    """Keep the keywords that a sample must obey. Return None if the schema cannot be sampled."""
    schema = plain(schema)
    if OMITTED in schema or schema.get("type") == "null" or "prefixItems" in schema:
        return None
    kept = {key: value for key, value in schema.items() if key in _KEYWORDS}
    if isinstance(schema.get("items"), dict):
        kept["items"] = _constraints(schema["items"])
    if schema.get("type") == "object":
        parts = {name: _constraints(part) for name, part in schema.get("properties", {}).items()}
        kept["properties"] = parts if parts and None not in parts.values() else None
    return None if None in kept.values() else kept
