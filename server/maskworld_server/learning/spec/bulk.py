"""Induces a write to every record that has an argument's value in some field."""

from dataclasses import replace
from itertools import product

from maskworld_envs.tools.entity import Entity
from maskworld_envs.tools.expressions.source import argument_source, field_source
from maskworld_envs.tools.state import Record
from maskworld_server.learning.spec.catalog import field_for
from maskworld_server.learning.spec.program import MAX_EXAMPLES, Program
from maskworld_server.learning.spec.terms import BoundCall
from maskworld_server.learning.spec.tracking import History
from maskworld_server.learning.spec.values import Synthesizer

_MIN_CHANGES = 3

_Seen = list[tuple[BoundCall, Record]]
"""Each pair is an example with `it` bound to a selected record, and that record after the write."""


def induce_bulk_update(program: Program, history: History) -> None:
    """Add a `find` and an `update` step, if an argument selects records that then change."""
    for entity, argument in product(program.catalog.entities.values(), program.plain_arguments):
        if (field := field_for(entity, argument)) is None:
            continue
        seen = _selected(program, history, entity, field, argument)
        if assignments := _assignments(program, seen):
            name = program.fresh_name(f"selected_{entity.collection}")
            where = f"{field_source('it', field)} == {argument_source(argument)}"
            program.definitions[name] = {"find": entity.collection, "where": where, "as": name}
            program.effects.append({"update": name, "set": assignments})
            return


def _selected(
    program: Program, history: History, entity: Entity, field: str, argument: str
) -> _Seen:
    seen = []
    for example in program.accepted:
        wanted = example.call.args.get(argument)
        for old in example.tables[entity.collection].values() if wanted is not None else ():
            if old.get(field) == wanted and (
                new := history.seen_after(example.call, old, is_named=False)
            ):
                seen.append((replace(example, names=example.names | {"it": old}), new))
    return seen[:MAX_EXAMPLES]


def _assignments(program: Program, seen: _Seen) -> dict[str, str]:
    """Return an expression for each changed field, or nothing if any of them is unexplained."""
    changed = [f for e, new in seen for f in new if e.names["it"].get(f, new[f]) != new[f]]
    assignments = {}
    for field in dict.fromkeys(changed) if len(changed) >= _MIN_CHANGES else ():
        shown = [(example, new[field]) for example, new in seen if field in new]
        frame = program.frame(example for example, _ in shown)
        source = Synthesizer().explain(frame, [value for _, value in shown], field)
        if source is None or source == field_source("it", field):
            return {}
        assignments[field] = source
    return assignments
