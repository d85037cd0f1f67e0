"""Induces maps from a name to a value, such as files by path or pages by URL."""

from collections import Counter
from collections.abc import Set

from maskworld_envs.learned.spec.calls import Call, ToolLog
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.state import as_text
from maskworld_server.learning.spec.catalog import VALUE, Catalog, Site
from maskworld_server.learning.spec.program import Program
from maskworld_server.learning.spec.terms import BoundCall, Frame, lookup_source
from maskworld_server.learning.spec.tracking import History
from maskworld_server.learning.spec.values import Synthesizer

_MAX_UNSEEN = 0.5
"""If a new task is likelier than this to bring a new name, the logs show too little of the map."""


def map_site(tool: ToolLog, catalog: Catalog, pristine: Set[Call]) -> Site | None:
    """Return a site if the read gives a stored value for each name that it is asked for.

    The names may be those of a bare list, but not the keys of records that could explain the reply.
    """
    name = tool.only_argument
    if name is None or any(isinstance(call.reply, dict | list) for call in tool.accepted):
        return None
    asked = {(call.task, as_text(call.args[name])) for call in tool.accepted}
    counts = Counter(key for _, key in asked)
    unseen = sum(count == 1 for count in counts.values()) / counts.total()  # Good-Turing.
    untouched = [call for call in tool.accepted if call in pristine] or tool.accepted
    calls = list({(call.signature, call.text): call for call in untouched}.values())
    replies = {as_text(call.reply) for call in calls}
    is_function = len({call.signature for call in calls}) == len(calls) or not catalog.is_shared
    described = (e for e in catalog.entities.values() if len(e.fields) > 1)
    is_about_records = any((replies | counts.keys()) & entity.keys for entity in described)
    if unseen > _MAX_UNSEEN or not is_function or is_about_records:
        return None
    frame = Frame([BoundCall(call, {}, {"args": call.args}) for call in calls], {})
    if len(calls) > 1 and Synthesizer().explain(frame, [call.reply for call in calls]):
        return None  # The reply is computed from the argument, or is always the same.
    return Site(tool.name, (), "value", (name,), {name: name})


def induce_assignment(program: Program, history: History) -> bool:
    """Add the steps of a write that stores a value under a name, and return whether it is one."""
    if (entity := program.catalog.assigned_map(program.tool)) is None:
        return False
    [argument] = program.tool.properties.keys() - {entity.key}
    key, value = argument_source(entity.key), argument_source(argument)
    read_back = [
        seen[VALUE] == call.args.get(argument)
        for call in program.tool.accepted
        if (entry := entity.record(call.args))
        and (seen := history.seen_after(call, entry, is_named=True))
    ]
    if not all(read_back):
        return False
    if not read_back:
        program.guess_effect(f"it stores `{argument}` in `{entity.collection}`")
    old = program.define(entity.noun, lookup_source(entity.collection, {entity.key: key}))
    program.effects += [
        {"if": old, "update": old, "set": {VALUE: value}},
        {
            "if": f"not {old}",
            "create": entity.collection,
            "values": {entity.key: key, VALUE: value},
        },
    ]
    return True
