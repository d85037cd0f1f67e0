"""Drafts a tool's steps and reply from its roles."""

from collections.abc import Sequence
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.expressions.source import argument_source, field_source, is_given, literal
from maskworld_envs.tools.importers.definitions import Definition
from maskworld_envs.tools.importers.entities import (
    DraftedEntity,
    Reference,
    batch_of,
    payload,
    references_in,
    renamed,
    wrapper_of,
)
from maskworld_envs.tools.importers.listing import draft_listing
from maskworld_envs.tools.importers.roles import Role
from maskworld_envs.tools.importers.shapes import holds_record, record_wrapper
from maskworld_envs.tools.naming import words_of
from maskworld_envs.tools.schemas.normalising import plain

Step = dict[str, Any]


def draft_behaviour(tool: Definition, entities: Sequence[DraftedEntity]) -> dict[str, Any]:
    """Return a tool's `steps` and `reply`.

    A tool without a role only checks that the records it names exist.
    """
    roles = [(e, role) for e in entities for role in e.roles if role.tool.name == tool.name]
    if not roles:
        steps = _existence_checks(tool, list(references_in(tool, entities)))
        return {"steps": steps} if steps else {}
    if not roles[0][1].branch:
        steps, reply = _draft_role(*roles[0], entities)
        return {"steps": steps} if reply is None else {"steps": steps, "reply": reply}
    branches: list[Step] = [{"let": {"result": "{'ok': true}"}}]
    for entity, role in roles:
        assert role.branch is not None
        steps, reply = _draft_role(entity, role, entities)
        if reply is not None:
            steps.append({"let": {"result": reply}})
        is_chosen = f"{argument_source(role.branch[0])} == {role.branch[1]!r}"
        branches += [
            s | {"if": " and ".join(filter(None, (is_chosen, s.get("if"))))} for s in steps
        ]
    return {"steps": branches, "reply": "result"}


def _draft_role(
    entity: DraftedEntity, role: Role, entities: Sequence[DraftedEntity]
) -> tuple[list[Step], Any]:
    """Return the steps and the reply of one role. The reply is None if it is to be invented."""
    references = [
        reference
        for reference in references_in(role.tool, entities, role.key_argument)
        if reference.entity is not entity
    ]
    if role.effect == "list":
        needed = [reference for reference in references if reference.argument in role.required]
        steps, reply = draft_listing(entity, role)
        return _existence_checks(role.tool, needed) + steps, reply
    if role.effect == "create":
        steps = _existence_checks(role.tool, references) + _create(entity, role)
        return steps, None if batch_of(role) else _reply(role)
    assert role.key_argument is not None
    own = Reference(role.key_argument, entity, entity.field_for(role.key_field))
    steps = [_lookup(role.tool, own) | {"as": "record"}]
    if role.effect == "delete":
        return [*steps, {"delete": "record"}], None
    if role.effect == "switch":
        name, value = entity.switch(role.verb)
        steps.append({"update": "record", "set": {name: literal(value)}})
    if role.effect == "update":
        changed = [reference for reference in references if reference.argument not in entity.scope]
        steps += _existence_checks(role.tool, changed) + _enum_checks(entity, role)
        steps.append({"update": "record", "set": _changes(entity, role)})
    return steps, _reply(role)


def _lookup(tool: Definition, reference: Reference) -> Step:
    """Return the `get` step that finds the record which an argument names."""
    entity, given = reference.entity, argument_source(reference.argument)
    step: Step = {"get": entity.collection}
    conditions = [_in_scope(entity, n) for n in entity.scope if n in tool.input.get("required", [])]
    if reference.field == entity.key:
        step["key"] = given
    else:
        stored = field_source("it", reference.field)
        is_search = "search" in tool.description.lower() and reference.field == entity.title
        match = f"lower({given}) in lower({stored} or '')" if is_search else f"{stored} == {given}"
        conditions.insert(0, match)
        step["about"] = f"{' '.join(entity.words)} {{{given}}}"
    return step | {"where": " and ".join(conditions)} if conditions else step


def _in_scope(entity: DraftedEntity, name: str) -> str:
    """Return the condition that a record lies in the call's scope, such as its `repo`.

    If a record can be created without that argument, one that lacks it matches any value.
    """
    stored, given = field_source("it", name), argument_source(name)
    if all(name in role.required for role in entity.roles_that("create")):
        return f"str({stored}) == str({given})"
    return f"str(coalesce({stored}, {given})) == str({given})"


def _existence_checks(tool: Definition, references: list[Reference]) -> list[Step]:
    required = tool.input.get("required", [])
    return [
        _lookup(tool, reference) | ({} if name in required else {"if": is_given(name)})
        for reference in references
        for name in [reference.argument]
    ]


def _enum_checks(entity: DraftedEntity, role: Role) -> list[Step]:
    """Restrict an argument that takes any text to the values that another tool lists for it."""
    return [
        {"require": f"{argument_source(name)} in {options}", "if": is_given(name), "about": name}
        for name, schema in payload(role).items()
        if "enum" not in schema
        and name.isidentifier()
        and (options := entity.fields.get(name, {}).get("enum"))
        and all(isinstance(option, str) for option in options)
    ]


def _create(entity: DraftedEntity, role: Role) -> list[Step]:
    if batch := batch_of(role):
        return [
            {
                "create": entity.collection,
                "each": f"{argument_source(batch)} or []",
                "values": "item",
            }
        ]
    initial = {name: literal(value) for name, value in entity.flags().items()}
    for name, schema in entity.fields.items():
        first = next(iter(schema.get("enum", [])), None)
        if name in naming.STATUS_WORDS and isinstance(first, str):
            initial[name] = literal(first)
    entries = [f"{name!r}: {value}" for name, value in initial.items()]
    entries += _stored(role, role.arguments.keys() - payload(role).keys())
    if role.key_argument:
        stored, given = entity.field_for(role.key_field), argument_source(role.key_argument)
        entries.append(f"{stored!r}: {given}")
    step = {"create": entity.collection, "values": _mapping(entries), "as": "record"}
    return [*_uniqueness(entity, role), step]


def _uniqueness(entity: DraftedEntity, role: Role) -> list[Step]:
    """Return a step that refuses a duplicate name, or deletes its holder if the tool overwrites.

    This applies only to a name by which other tools find a record.
    """
    gets = [other for other in entity.roles_that("get", "delete") if other.key_argument]
    for stored in dict.fromkeys(entity.field_for(other.key_field) for other in gets):
        is_own = role.key_argument and entity.field_for(role.key_field) == stored
        name = role.key_argument if is_own else stored
        is_exact = all("search" not in other.tool.description.lower() for other in gets)
        if stored == entity.key or name not in role.arguments or not is_exact:
            continue
        same = [f"{field_source('it', stored)} == {argument_source(name)}"]
        same += [_in_scope(entity, scope) for scope in entity.scope if scope in role.required]
        holders = f"[it for it in {entity.collection} if {' and '.join(same)}]"
        if {"update", "write", "save"}.intersection(words_of(role.tool.name)) and not role.branch:
            return [{"delete": holders, "if": is_given(name)}]
        about = f"{' '.join(entity.words)} {{{argument_source(name)}}}"
        return [
            {"require": f"not {holders}", "if": is_given(name), "code": "duplicate", "about": about}
        ]
    return []


def _changes(entity: DraftedEntity, role: Role) -> str:
    """Return the source of the mapping of fields that an update sets."""
    arguments = payload(role)
    if "field" in arguments and (value := {"value", "new_value"} & arguments.keys()):
        return f"{{{argument_source('field')}: {argument_source(min(value))}}}"
    renames = {name: renamed(name) for name in arguments if renamed(name) != name}
    left_out = (role.arguments.keys() - arguments.keys()) | {*renames, *entity.scope, entity.key}
    entries = _stored(role, left_out)
    for name, stored in renames.items():
        if stored != entity.key:
            new = f"{{{stored!r}: {argument_source(name)}}}"
            entries.append(f"**({new} if {is_given(name)} else {{}})")
    return _mapping(entries)


def _stored(role: Role, left_out: set[str]) -> list[str]:
    """Return the entries of a mapping's source that hold the arguments, except those `left_out`."""
    wrapper = wrapper_of(role)
    names = [name for name in role.arguments if name in left_out or name == wrapper]
    entries = [f"**{{k: args[k] for k in args if k not in {names}}}" if names else "**args"]
    if wrapper:
        inner = argument_source(wrapper)
        fields = f"{{k: {inner}[k] for k in {inner} if k not in ['id', 'number']}}"
        entries.append(f"**({fields} if {is_given(wrapper)} else {{}})")
    return entries


def _mapping(entries: list[str]) -> str:
    return entries[0].removeprefix("**") if len(entries) == 1 else f"{{{', '.join(entries)}}}"


def _reply(role: Role) -> Any:
    """Return the reply that shows the record, or None if the output schema has no room for one."""
    output = plain(role.tool.output or {"type": "object"})
    if not holds_record(output):
        return None
    wrapper = record_wrapper(output, "_".join(role.noun))
    return {wrapper: "record"} if wrapper else "record"
