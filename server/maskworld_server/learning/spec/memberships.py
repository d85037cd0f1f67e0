"""Induces the writes to membership lists, such as the users in each channel.

Such lists are kept as a junction table, which has a record for each pair of a member and a group.
"""

from maskworld_envs.tools.entity import JOINED_KEY, Entity
from maskworld_envs.tools.expressions.source import argument_source, field_source
from maskworld_server.learning.spec.program import Program
from maskworld_server.learning.spec.terms import lookup_source
from maskworld_server.learning.spec.tracking import History


def induce_membership_change(program: Program, history: History) -> bool:
    """Add the step of a write that takes a member and a group, and return whether it is one."""
    for site in program.catalog.membership_sites:
        given = program.arguments_for(site.entity)
        if given.keys() == set(site.key_fields) and {*program.plain_arguments} <= {*given.values()}:
            return _join_or_leave(program, history, site.entity, given)
    return False


def end_memberships(program: Program, name: str) -> None:
    """Take the record that the tool deletes out of every list, as a member and as a group."""
    deleted = program.records[name]
    for site in program.catalog.membership_sites:
        member, group = site.key_fields
        shown = (other.entity for other in program.catalog.sites[site.tool])
        is_group = program.catalog.bindings[site.tool].get(group) is deleted
        if is_group or deleted in shown:
            column = field_source("it", group if is_group else member)
            where = f"{column} == {field_source(name, deleted.key)}"
            ended = program.fresh_name(f"ended_{site.entity.collection}")
            program.definitions[ended] = {
                "find": site.entity.collection,
                "where": where,
                "as": ended,
            }
            program.effects.append({"delete": ended})


def _join_or_leave(
    program: Program, history: History, entity: Entity, given: dict[str, str]
) -> bool:
    """Add the pair if it was mostly absent before the logged calls, and else remove it."""
    pairs = {
        call: pair
        for call in program.tool.accepted
        if (pair := entity.record({field: call.args.get(name) for field, name in given.items()}))
    }
    present = sum(pair.key in history.before[c][entity.collection] for c, pair in pairs.items())
    removes = program.tool.verb == "delete" or 2 * present > len(pairs)
    shown = any(history.seen_after(call, pair, is_named=False) for call, pair in pairs.items())
    if removes and shown:
        return False  # It changes something else about an existing member.
    if not shown:
        program.guess_effect(f"it {'removes' if removes else 'adds'} one of `{entity.collection}`")

    values = {field: argument_source(given[field]) for field in entity.key_fields}
    old = program.define(entity.noun, lookup_source(entity.collection, values))
    if removes:
        program.effects.append({"if": old, "delete": old})
    else:
        key = {JOINED_KEY: f"join([{', '.join(values.values())}], '/')"}
        step = {"if": f"not {old}", "create": entity.collection, "values": values | key}
        program.effects.append(step)
    return True
