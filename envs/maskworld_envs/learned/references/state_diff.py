"""Works out which edits lead from one logged state to the next, for a model to learn.

A change to text that the action does not name, such as a clock's, is left out: the model could
not predict it from its context.
"""

import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from maskworld_envs.learned.references.edits import NOTHING, BadEditError, Edit, apply, reveals
from maskworld_envs.state.actions import Action
from maskworld_envs.state.entities import TextEntity, sort_key
from maskworld_envs.state.entity_linking import link_entities
from maskworld_envs.state.paths import ABSENT, Keys
from maskworld_envs.state.tracked import TrackedState, scene_key

_PIECE = re.compile(r"\w+|\W")


def diff(state: TrackedState, action: Action, target: dict[str, Any]) -> list[Edit]:
    """Return the edits that lead from `state` to `target`.

    JSON facts get an exact diff. Edits of the text sections are found by greedy search.
    """
    tree = {name: value for name, value in state.facts.items() if name not in state.sections}
    edits: list[Edit] = []
    for edit in _tree_edits(tree, {k: v for k, v in target.items() if not isinstance(v, str)}, ()):
        with contextlib.suppress(BadEditError):  # Such as a value that changes its type.
            state = apply(state, [edit])
            edits.append(edit)
    entities = list(
        dict.fromkeys(found.entity for found in link_entities(action, state.sections).values())
    )
    goal = {name: text for name, text in target.items() if isinstance(text, str)}

    def apply_helpful(candidates: Iterator[Edit]) -> bool:
        """Apply each edit that brings the text closer to the goal, and return whether any did."""
        nonlocal state
        count = len(edits)
        for edit in candidates:
            with contextlib.suppress(BadEditError):
                changed = apply(state, [edit])
                if _distance(changed.sections, goal) < _distance(state.sections, goal):
                    state = changed
                    edits.append(edit)
        return len(edits) > count

    if _has_moved(state.sections, goal):
        apply_helpful(("enter", str(argument)) for argument in action.arguments.values())
        return edits
    pairs = itertools.permutations(entities, 2)
    heads = set(_changed_heads(state.sections, goal))
    apply_helpful(("remove", t.text) for t in entities if t.text != t.line or t.head not in heads)
    apply_helpful(("put", entity.text, holder.text) for entity, holder in pairs)
    for entity in entities:
        apply_helpful(_line_edits(entity, state.sections, goal))
    return edits


def new_lines(before: str, after: str) -> list[str]:
    """Return the lines of `after` that `before` lacks."""
    return list(Counter(after.split("\n")) - Counter(before.split("\n")))


def _has_moved(sections: dict[str, str], goal: dict[str, str]) -> bool:
    return any(
        scene_key("", sections.get(name, text)) != scene_key("", text)
        for name, text in goal.items()
    )


def _changed_heads(sections: dict[str, str], goal: dict[str, str]) -> Iterator[str]:
    """Yield the heads of the lines that stay in their section but change their text."""
    for section, text in goal.items():
        now = sections.get(section, "")
        old, new = (
            {TextEntity(x.strip(), "").head for x in new_lines(*pair)}
            for pair in ((text, now), (now, text))
        )
        yield from old & new


def _line_edits(
    entity: TextEntity, sections: dict[str, str], goal: dict[str, str]
) -> Iterator[Edit]:
    """Yield candidate edits that change the entity's line, or add it to another section."""
    for section, text in goal.items():
        now = sections.get(section, "")
        for line in new_lines(now, text):
            if (
                entity.line in now
                and TextEntity(line.strip(), "").head == TextEntity(entity.line, "").head
            ):
                if reveals(entity.line, line):
                    yield "reveal", entity.line
                yield "replace", entity.line, *_difference(entity.line, line.strip())
            elif sort_key(line) == sort_key(entity.text):
                yield "add", line.lstrip(), section


def _difference(before: str, after: str) -> tuple[str, str]:
    """Return the shortest runs of whole words whose swap turns one line into the other."""
    old, new = _PIECE.findall(before), _PIECE.findall(after)
    same = sum(1 for _ in itertools.takewhile(lambda p: p[0] == p[1], zip(old, new, strict=False)))
    while min(len(old), len(new)) > same and old[-1] == new[-1]:
        del old[-1], new[-1]
    while same and before.find("".join(old[same:])) != len("".join(old[:same])):
        same -= 1
    return "".join(old[same:]), "".join(new[same:])


def _distance(sections: dict[str, str], goal: dict[str, str]) -> int:
    """Count the lines that only one of the two states has."""

    def lines(texts: dict[str, str]) -> Counter[tuple[str, str]]:
        return Counter(
            (name, x.strip())
            for name, text in texts.items()
            for x in text.split("\n")
            if x.strip() != NOTHING
        )

    have, want = lines(sections), lines(goal)
    return (have - want).total() + (want - have).total()


def _tree_edits(before: Any, after: Any, path: Keys) -> Iterator[Edit]:
    pointer = "/".join(path)
    if before == after or any("/" in key for key in path):
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _tree_edits(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif after is ABSENT:
        yield "unset", pointer
    elif isinstance(after, list) and after and after[:-1] == before:
        yield "append", pointer, json.dumps(after[-1], ensure_ascii=False)
    else:
        yield "set", pointer, json.dumps(after, ensure_ascii=False)
