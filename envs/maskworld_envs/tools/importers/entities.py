"""Gathers the roles of each noun into an entity: its key, its fields and its parents."""

import keyword
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from maskworld_envs.tools import naming
from maskworld_envs.tools.entity import Entity
from maskworld_envs.tools.importers.definitions import Definition
from maskworld_envs.tools.importers.roles import Noun, Role, field_named_by
from maskworld_envs.tools.importers.shapes import record_schema
from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.schemas.normalising import Schema, plain

_WRAPPERS = ("updates", "changes", "fields", "body", "data", "properties", "input")
_RENAMING_PREFIXES = ("new", "body")
_NOT_SCOPE = naming.word_set("message reason comment note description content text")
_NOT_FILTERS = naming.word_set("sort order direction by method filter fields format")
_ON_BY_DEFAULT = ("active", "enabled")


class Reference(NamedTuple):
    """A reference is an argument that names a record of another entity, by its `field`."""

    argument: str
    entity: "DraftedEntity"
    field: str


@dataclass(eq=False, kw_only=True)
class DraftedEntity(Entity):
    """This entity knows the tools that act on it. Its `fields` lack the key and the flags."""

    words: Noun
    roles: list[Role]
    scope: list[str] = field(default_factory=list)
    """These arguments say where a record lives, such as `owner` and `repo`."""
    parents: list[Reference] = field(default_factory=list)

    @classmethod
    def of(cls, words: Noun, roles: list[Role]) -> Self:
        noun = "_".join(words)
        name = naming.plural(noun)
        collection = f"{name}_" if name in ("args", "calls") or keyword.iskeyword(name) else name
        used = {role.key_field for role in roles if role.key_argument}
        key = "number" if "number" in used and "id" not in used else "id"
        return cls(collection, noun, (key,), words=words, roles=roles)

    def roles_that(self, *effects: str) -> list[Role]:
        return [role for role in self.roles if role.effect in effects]

    def field_for(self, key_field: str) -> str:
        """Return the stored field that a key stands for. A task's `name` may be its `content`."""
        if key_field in ("id", "number"):
            return self.key
        is_title = key_field in ("name", "title") and key_field not in self.fields
        return (self.title or key_field) if is_title else key_field

    def switch(self, verb: str) -> tuple[str, str | bool]:
        """Return the field and value that a verb such as `close` sets: a status, or else a flag."""
        flag, is_on = naming.STATE_VERBS[verb]
        for name, schema in self.fields.items():
            options = [option for option in schema.get("enum", []) if isinstance(option, str)]
            fitting = [option for option in options if option.lower()[:5] == flag[:5]]
            if naming.last_word(name) in naming.STATUS_WORDS and fitting:
                others = [option for option in options if option not in fitting]
                return name, fitting[0] if is_on else (others or fitting)[0]
        return flag, is_on

    def flags(self) -> dict[str, bool]:
        """Return each boolean that the tools switch, with its value in a new record."""
        switches = [self.switch(role.verb) for role in self.roles_that("switch")]
        return {name: name in _ON_BY_DEFAULT for name, to in switches if isinstance(to, bool)}


def gather_entities(roles: Sequence[Role]) -> list[DraftedEntity]:
    """Group the roles by noun. Each entity comes after its parents."""
    nouns = dict.fromkeys(role.noun for role in roles)
    entities = [
        DraftedEntity.of(noun, [role for role in roles if role.noun == noun]) for noun in nouns
    ]
    for entity in entities:
        entity.scope = _scope(entity)
        entity.fields = _fields(entity)
        entity.scope = [name for name in entity.scope if name in entity.fields]
    ordered: list[DraftedEntity] = []
    for entity in entities:
        _link(entity, entities, ordered, ())
    return ordered


def references_in(
    tool: Definition, entities: Sequence[DraftedEntity], skip: str | None = None
) -> Iterator[Reference]:
    """Yield the arguments that name existing records: ids, and names that the tool requires."""
    nouns = [entity.words for entity in entities]
    for name, schema in tool.input["properties"].items():
        if name == skip or not (naming.is_id(name) or name in tool.input.get("required", [])):
            continue
        named = [
            (entity, key)
            for entity in entities
            if entity.roles_that("list", "get", "create")
            and (key := field_named_by(name, plain(schema), entity.words, nouns))
        ]
        exact = [
            pair for pair in named if pair[0].words == tuple(words_of(name))[: len(pair[0].words)]
        ]
        if len(found := exact or named) == 1:
            entity, key = found[0]
            if (stored := entity.field_for(key)) == entity.key or stored in entity.fields:
                yield Reference(name, entity, stored)


def wrapper_of(role: Role) -> str | None:
    """Return the object argument that holds a record's fields, as in `update(id, changes)`."""
    objects = [name for name, schema in role.arguments.items() if schema.get("type") == "object"]
    names = (*_WRAPPERS, "_".join(role.noun))
    others = [n for n in role.arguments if n not in (*objects, role.key_argument, *role.required)]
    return objects[0] if len(objects) == 1 and objects[0] in names and not others else None


def batch_of(role: Role) -> str | None:
    """Return the argument that lists the records, for a tool that creates many at once."""
    for name, schema in role.arguments.items():
        items = schema.get("items")
        if role.is_plural and isinstance(items, dict) and plain(items).get("type") == "object":
            return name
    return None


def payload(role: Role) -> dict[str, Schema]:
    """Return the arguments that carry data: not the key, the choice of action, or a token."""
    control = {role.key_argument, role.branch and role.branch[0], "id"}
    return {
        name: schema
        for name, schema in role.arguments.items()
        if name not in control and (not naming.is_secret(name) or "password" in words_of(name))
    }


def renamed(argument: str) -> str:
    """Return the field that an argument sets: `new_name` sets `name`."""
    first, *rest = words_of(argument) or [""]
    return "_".join(rest) if rest and first in _RENAMING_PREFIXES else argument


def _scope(entity: DraftedEntity) -> list[str]:
    """Return the names and ids that a read or a delete takes, and most keyed tools require."""
    keyed = entity.roles_that("get", "update", "delete", "switch") or entity.roles
    found: dict[str, None] = {}
    for role in entity.roles_that("get", "list", "delete"):
        for name, schema in payload(role).items():
            is_common = 2 * sum(name in other.required for other in keyed) > len(keyed)
            is_name = (
                schema.get("type") == "string" or naming.is_id(name)
            ) and "enum" not in schema
            if is_common and is_name and name not in {*_NOT_SCOPE, *naming.QUERY_ARGUMENTS}:
                found[name] = None
    return list(found)


def _fields(entity: DraftedEntity) -> dict[str, Schema]:
    """Collect the entity's fields from what its tools store, filter by and return."""
    fields: dict[str, Schema] = {}

    def add(name: str, schema: Schema) -> None:
        if name not in fields or ("enum" in schema and "enum" not in fields[name]):
            fields[name] = schema

    creates = entity.roles_that("create")
    for role in sorted(entity.roles_that("create", "update"), key=lambda r: r.effect != "create"):
        is_form = role.effect == "create" and (not role.branch or len(creates) == 1)
        for name, schema in _stored_arguments(role).items():
            is_named = singular(naming.last_word(name)) in (*role.modifiers, *naming.STATUS_WORDS)
            if is_form or is_named or not creates:
                add(renamed(name), schema)
        if role.effect == "create" and role.key_argument and role.key_field not in ("id", "number"):
            add(role.key_field, role.arguments[role.key_argument])
    for role in entity.roles:
        for name, schema in payload(role).items():
            is_filter = role.effect == "list" and naming.last_word(name) not in _NOT_FILTERS
            if name in entity.scope or (is_filter and "enum" in schema):
                add(name, schema)
        if role.effect in ("get", "list") and role.tool.output:
            for name, schema in record_schema(role.tool.output, role.noun[-1]).items():
                if name in fields or naming.title_field(role.noun[-1], [name]) or not creates:
                    add(name, plain(schema))
    for role in entity.roles:
        is_title = role.key_field in ("name", "title") and naming.title_field(role.noun[-1], fields)
        if role.key_argument and role.key_field not in ("id", "number") and not is_title:
            add(role.key_field, role.arguments[role.key_argument])
    if not creates and not naming.title_field(entity.words[-1], fields):
        add("name", {"type": "string"})
    own_keys = {"id", entity.key, *(role.key_argument for role in entity.roles)}
    natural_keys = {role.key_field for role in entity.roles} - {"id", "number"}
    return {name: s for name, s in fields.items() if name not in own_keys - natural_keys}


def _stored_arguments(role: Role) -> dict[str, Schema]:
    if batch_of(role):
        return {}
    arguments = payload(role)
    if wrapper := wrapper_of(role):
        inner = arguments.pop(wrapper).get("properties", {})
        arguments |= {name: plain(schema) for name, schema in inner.items()}
    return arguments


def _link(
    entity: DraftedEntity,
    entities: list[DraftedEntity],
    ordered: list[DraftedEntity],
    trail: tuple[DraftedEntity, ...],
) -> None:
    """Set the entity's parents, and append it to `ordered` after them.

    This is a depth-first topological sort. A reference that would close a cycle is left out.
    """
    if entity in ordered:
        return
    parents: dict[str, Reference] = {}
    for role in entity.roles:
        for reference in references_in(role.tool, entities, role.key_argument):
            is_stored = reference.argument in entity.fields
            if is_stored and reference.entity not in (entity, *trail):
                _link(reference.entity, entities, ordered, (entity, *trail))
                parents.setdefault(reference.argument, reference)
    entity.parents = sorted(parents.values(), key=lambda parent: -len(parent.entity.scope))
    ordered.append(entity)
