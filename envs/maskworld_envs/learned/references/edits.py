"""Applies the edits that a model predicts. One that does not fit raises `BadEditError`."""

import bisect
import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from maskworld_envs.state.actions import words
from maskworld_envs.state.entities import entities_in, entries, is_entity, sort_key
from maskworld_envs.state.paths import ABSENT, find, with_value
from maskworld_envs.state.tracked import TrackedState, scene_key

NOTHING = "nothing"
"""This is the placeholder in an empty list."""

Edit = tuple[str, ...]
"""An edit is an operation's name followed by its operands."""

State = TypeVar("State", bound=TrackedState)


class BadEditError(ValueError):
    """The edit does not fit the state that it was applied to."""


def apply(state: State, edits: Iterable[Edit]) -> State:
    for name, *operands in edits:
        operation, arity = OPERATIONS[name]
        if len(operands) != arity or not operands[0].strip():
            raise BadEditError(f"`{name}` has the wrong operands")
        state = operation(state, *operands)
    return state


def _enter(state: TrackedState, place: str) -> TrackedState:
    """Swap the current location for the remembered one whose header contains `place`."""
    wanted = set(words(place))
    for (section, header), text in state.scenes.items():
        here = state.sections.get(section)
        if here is None or wanted <= set(words(scene_key(section, here)[1])):
            continue
        if wanted <= set(words(header)):
            scenes = {**state.scenes, scene_key(section, here): here}
            return replace(state, facts=state.facts | {section: text}, scenes=scenes)
    raise BadEditError(f"no other place is called `{place[:60]}`")


def _remove(state: TrackedState, entity: str) -> TrackedState:
    def without(line: str) -> str | None:
        if line.strip() == entity:
            return None
        for form in (f"{entity}, ", f", {entity}"):
            if form in line:
                return line.replace(form, "", 1)
        return line.replace(entity, NOTHING, 1)

    return _rewrite(state, entity, without)


def _put(state: TrackedState, entity: str, holder: str) -> TrackedState:
    """Insert `entity` into the comma-separated list of things that `holder` contains."""
    if not (spans := entries(holder)):
        raise BadEditError(f"`{holder[:60]}` holds no list")
    held = [holder[start:end] for start, end in spans if holder[start:end] != NOTHING]
    bisect.insort(held, entity, key=sort_key)
    fuller = holder[: spans[0][0]] + ", ".join(held) + holder[spans[-1][1] :]
    return _rewrite(state, holder, lambda line: line.replace(holder, fuller, 1))


def _add(state: TrackedState, entity: str, section: str) -> TrackedState:
    """Insert `entity` into the section's first indented block, which is sorted by name."""
    if section not in state.sections:
        raise BadEditError(f"there is no section `{section[:60]}`")
    lines = state.sections[section].split("\n")
    block = indented_block(lines)
    indent = lines[block[0]][: -len(lines[block[0]].lstrip())] if block else "\t"
    later = (n for n in reversed(block) if sort_key(lines[n]) <= sort_key(entity))
    lines.insert(next(later, block[0] - 1 if block else 0) + 1, indent + entity)
    lines = [line for line in lines if line != indent + NOTHING]
    return replace(state, facts=state.facts | {section: "\n".join(lines)})


def _replace(state: TrackedState, line: str, old: str, new: str) -> TrackedState:
    if not old or old not in line:
        raise BadEditError(f"`{old[:60]}` is not in `{line[:60]}`")
    changed = line.replace(old, new, 1)
    state = _rewrite(state, line, lambda whole: whole.replace(line, changed, 1))
    if reveals(changed, line):  # Something was shut, and opening it must show the same again.
        return replace(state, hidden={**state.hidden, changed.strip(): line})
    return state


def _reveal(state: TrackedState, line: str) -> TrackedState:
    """Replace the line of a closed container with the line that the logs show when it is open."""
    if line not in state.hidden:
        raise BadEditError(f"no log shows what `{line[:60]}` hides")
    opened = state.hidden[line]
    return _rewrite(state, line, lambda whole: whole[: whole.index(line)] + opened)


def _set(state: TrackedState, pointer: str, text: str) -> TrackedState:
    old, value = find(state.facts, tuple(pointer.split("/"))), _json(text)
    if old is not ABSENT and None not in (old, value) and _kind(old) != _kind(value):
        raise BadEditError(f"`{pointer[:60]}` would change its type")
    return _store(state, pointer, value)


def _append(state: TrackedState, pointer: str, text: str) -> TrackedState:
    if not isinstance(old := find(state.facts, tuple(pointer.split("/"))), list):
        raise BadEditError(f"`{pointer[:60]}` is no list")
    return _store(state, pointer, [*old, _json(text)])


def _unset(state: TrackedState, pointer: str) -> TrackedState:
    if find(state.facts, tuple(pointer.split("/"))) is ABSENT:
        raise BadEditError(f"there is no `{pointer[:60]}`")
    return _store(state, pointer, ABSENT)


OPERATIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "enter": (_enter, 1),
    "remove": (_remove, 1),
    "put": (_put, 2),
    "add": (_add, 2),
    "replace": (_replace, 3),
    "reveal": (_reveal, 1),
    "set": (_set, 2),
    "append": (_append, 2),
    "unset": (_unset, 1),
}
"""This maps each edit's name to its function and its number of operands."""


def reveals(before: str, after: str) -> bool:
    """Return whether a line gains a list of contents, as when a container is opened."""
    return not entries(before) and bool(entries(after))


def indented_block(lines: list[str]) -> list[int]:
    """Return the indices of the first run of indented lines."""
    numbers = [number for number, line in enumerate(lines) if line[:1].isspace() and line.strip()]
    return [number for at, number in enumerate(numbers) if number - at == numbers[0]]


def _rewrite(state: TrackedState, text: str, change: Callable[[str], str | None]) -> TrackedState:
    """Change the line that equals `text`, or else the first that has it as an entity.

    If `change` returns None, the line is deleted.
    """
    places = [
        (line.strip() != text, section, number)
        for section, body in state.sections.items()
        for number, line in enumerate(body.split("\n"))
        if text in line
        and (not is_entity(text) or any(t.text == text for t, _ in entities_in(line)))
    ]
    if not places:
        raise BadEditError(f"the state has no `{text[:60]}`")
    _, section, number = min(places, key=lambda place: place[0])
    lines = state.sections[section].split("\n")
    if (new := change(lines[number])) is None and indented_block(lines) == [number]:
        new = lines[number].partition(text)[0] + NOTHING
    lines[number : number + 1] = [] if new is None else [new]
    return replace(state, facts=state.facts | {section: "\n".join(lines)})


def _store(state: TrackedState, pointer: str, value: Any) -> TrackedState:
    path = tuple(pointer.split("/"))
    if not isinstance(find(state.facts, path[:-1]), dict):
        raise BadEditError(f"`{pointer[:60]}` is in no object")
    return replace(state, facts=with_value(state.facts, path, value))


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BadEditError(f"`{text[:60]}` is not JSON") from None


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
