"""Induces what a write does to existing records, from how later replies show them."""

from collections import Counter
from collections.abc import Set
from typing import NamedTuple

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call
from maskworld_envs.tools.expressions.source import argument_source, field_source
from maskworld_envs.tools.state import Record, as_json
from maskworld_server.learning.spec.catalog import field_for
from maskworld_server.learning.spec.matches import is_close
from maskworld_server.learning.spec.memberships import end_memberships
from maskworld_server.learning.spec.program import MAX_EXAMPLES, Program, Setter
from maskworld_server.learning.spec.terms import BoundCall
from maskworld_server.learning.spec.tracking import History

_MIN_CHANGED = 0.08


class _Change(NamedTuple):
    example: BoundCall
    old: Record
    new: Record


def induce_changes(program: Program, history: History, misses: Set[str], *, creates: bool) -> None:
    """Add the tool's `update` and `delete` steps. `misses` are the errors of failed lookups."""
    target = None if creates else _target(program)
    deleted = target if target and _deletes(program, history, target, misses) else None
    for name in program.records:
        if name != deleted:
            changes = _changes(program, history, name, is_target=name == target)
            _update(program, name, changes, is_target=name == target)
    if deleted:
        end_memberships(program, deleted)
        program.effects.append({"delete": deleted})


def _target(program: Program) -> str | None:
    """Return the record that the tool acts on: the one in its name, or else its first."""
    words = set(conventions.stems(program.tool.name))
    singletons = [name for name, entity in program.records.items() if entity.is_singleton]
    named = (n for n in program.subjects or singletons if words & set(conventions.stems(n)))
    return next(named, next(iter(program.subjects), None))


def _deletes(program: Program, history: History, name: str, misses: Set[str]) -> bool:
    """Return whether the tool deletes the record, judging by later calls or else by its name."""
    if program.records[name].is_singleton:
        return False
    shown = (c for c in _changes(program, history, name, is_target=True) if c.old != c.new)
    if any(change.new in history.catalog.sightings(change.example.call) for change in shown):
        return False  # Its own reply shows the record changed.
    votes = Counter(
        _is_gone(history, example.call, record, misses)
        for example in program.accepted
        if (record := example.names[name])
    )
    if votes[True] or votes[False]:
        return votes[True] > votes[False]
    sites = program.catalog.sites.get(program.tool.name, [])
    shows_record = any(site.entity is program.records[name] for site in sites)
    is_cancelled = shows_record and "cancel" in conventions.stems(program.tool.name)
    is_about_it = conventions.noun_of(program.tool.name) == name or not (
        program.plain_arguments or program.subjects[1:]
    )
    if program.tool.verb == "delete" and is_about_it and not is_cancelled:
        program.guess_effect(f"it deletes the {name}, by its name")
        return True
    return False


def _is_gone(history: History, write: Call, record: Record, misses: Set[str]) -> bool | None:
    """Return whether later calls fail to find the record, or None if none looks for it."""

    def shows(call: Call) -> bool:
        return any(shown.address == record.address for shown in history.catalog.sightings(call))

    found_it = {call.signature for call in history.earlier(write) if shows(call)}
    for call in history.later(write):
        is_named = any(named.address == record.address for named in history.catalog.named(call))
        if shows(call) or (is_named and call.error is None):
            return False
        if is_named and call.error in misses:
            return True
        if call.signature in found_it and len(write.given) == 1:
            return True  # With other arguments, an update may have taken it out of the search.
    return None


def _changes(program: Program, history: History, name: str, *, is_target: bool) -> list[_Change]:
    """Return the record before and after each write, where the logs show both."""
    found = {}
    for example in program.accepted:
        old = example.names[name]
        # A record that is only a key cannot show a change.
        if old and len(old) > 1 and history.is_current(example.call, old):
            new = history.seen_after(example.call, old, is_named=is_target)
            if new is not None:
                found[example.call.signature, as_json(new)] = _Change(example, old, new)
    return list(found.values())[:MAX_EXAMPLES]


def _changed_fields(changes: list[_Change]) -> list[str]:
    """Return the fields that change often enough for the tool to be the cause.

    A field does not count as changed if the old record was shown only in part, and lacks it.
    """
    counts = Counter(
        field
        for change in changes
        for field, value in change.new.items()
        if change.old.get(field) != value
        and (field in change.old or 2 * len(change.old) >= len(change.new))
    )
    shown = Counter(field for change in changes for field in change.new)
    return [field for field, count in counts.items() if count >= _MIN_CHANGED * shown[field]]


def _update(program: Program, name: str, changes: list[_Change], *, is_target: bool) -> None:
    """Add the `update` step for one record, and note each change that stays unexplained."""
    if is_target and (setter := _setter(program, name)):
        program.setter = setter
        path = f"{{{argument_source(setter.selector)}}}"
        program.effects.append({"update": name, "set": {path: _set_value(program, changes)}})
        return
    assignments = _by_argument_names(program, name, changes) if is_target else {}
    program.notes.is_effect_guessed |= bool(assignments) and not changes
    entity = program.records[name]
    for field in (field for field in _changed_fields(changes) if field != entity.key):
        program.changed.add((entity.collection, field))
        if _is_assignable(field) and (source := _new_value(program, name, field, changes)):
            assignments[field] = source
        else:
            program.notes.gaps.append(f"how it changes the {name}'s `{field}`")
            program.has_hidden_effect = True
    program.changed.update((entity.collection, field) for field in assignments)
    if assignments:
        guard = {} if name in program.arguments else {"if": name}
        program.effects.append(guard | {"update": name, "set": assignments})


def _is_assignable(field: str) -> bool:
    """Return whether `set` can name the field. It reads dots as a path and braces as code."""
    return not set(field) & set(".{}")


def _setter(program: Program, name: str) -> Setter | None:
    """Recognise a tool such as `update(id, field, value)`, whose caller names the field to set."""
    if len(program.plain_arguments) != 2:
        return None
    for selector, value in (program.plain_arguments, program.plain_arguments[::-1]):
        given = [call.args.get(selector) for call in program.tool.accepted]
        hits = sum(isinstance(text, str) and text in program.records[name].fields for text in given)
        is_named = conventions.stems(selector)[:1] in (("field",), ("attribute",))
        if 2 * hits > len(given) or (is_named and not given):
            return Setter(name, selector, value)
    return None


def _set_value(program: Program, changes: list[_Change]) -> str:
    """Return the expression that a setter stores: its argument, unless the logs show otherwise."""
    assert program.setter
    selector, source = program.setter.selector, argument_source(program.setter.value)
    shown = [c for c in changes if c.example.call.args.get(selector) in list(c.new)]
    if not shown:
        program.guess_effect(f"it sets the field that `{selector}` names")
    targets = [change.new[change.example.call.args[selector]] for change in shown]
    frame = program.frame(change.example for change in shown)
    if len(shown) > 1 and not is_close(frame.term(source).values, targets):
        return program.synthesizer.explain(frame, targets) or source
    return source


def _by_argument_names(program: Program, name: str, changes: list[_Change]) -> dict[str, str]:
    """Guess that an argument sets the field of the same name, where no reply shows its effect."""
    assignments = {}
    for argument in program.plain_arguments if program.tool.verb in ("update", None) else ():
        field = field_for(program.records[name], argument)
        is_shown = any(field in c.new and argument in c.example.call.args for c in changes)
        if field and not is_shown and _is_assignable(field):
            assignments[field] = _unless_absent(program, argument, field_source(name, field))
            program.notes.guesses.append(f"`{argument}` sets `{field}`, by its name")
    return assignments


def _unless_absent(program: Program, argument: str, old: str) -> str:
    """Return the argument's source, falling back on `old` if the argument is optional."""
    source = argument_source(argument)
    return source if argument in program.tool.required else f"coalesce({source}, {old})"


def _new_value(program: Program, name: str, field: str, changes: list[_Change]) -> str | None:
    """Return an expression for the field's value after the write, or None if none fits."""
    shown = [change for change in changes if field in change.new]
    changed = [row for row, c in enumerate(shown) if c.old.get(field) != c.new[field]]
    old, explain = field_source(name, field), program.synthesizer.explain
    frame, targets = program.frame(c.example for c in shown), [c.new[field] for c in shown]
    source = explain(frame, targets, field)
    if source in (None, old):  # The calls that left the field alone may have omitted an argument.
        source = explain(frame.subset(changed), [targets[row] for row in changed], field)
    if argument := next((a for a in program.tool.properties if source == argument_source(a)), None):
        return _unless_absent(program, argument, old)
    is_rare = 2 * len(changed) < len(shown)
    if source and is_rare and not is_close(frame.term(source).values, targets):
        return None  # It holds only under some condition.
    if source and all(as_json(change.old.get(field)) == "0" for change in shown):
        is_amount = not source.replace(".", "").isdigit() and old not in source
        # The field was always 0 before, so the logs cannot tell adding from assigning.
        return f"{old} + {source}" if is_amount else source
    return source
