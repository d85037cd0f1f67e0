"""Turns ALFWorld's `game.tw-pddl` files into tasks."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from maskworld.alfworld_games import why_excluded
from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld.wire import Task, explain
from maskworld_envs.household.document import Goal, Room, TaskType, kind_of
from maskworld_envs.household.goals import solve
from maskworld_envs.household.state import build_house

_Atom = tuple[str, ...]

TRAIT_PREDICATES = {
    **{name: name for name in ("pickupable", "cleanable", "heatable", "coolable", "sliceable")},
    "toggleable": "toggleable",
    "isreceptacleobject": "container",
}
MARK_PREDICATES = {
    "isclean": "clean",
    "ishot": "hot",
    "iscool": "cool",
    "issliced": "sliced",
    "istoggled": "lit",
}
_PLACED = {"objecttype", "receptacletype", "inreceptacle"}
_GOAL_PREDICATES: dict[TaskType, set[str]] = {
    "place": _PLACED,
    "place_two": _PLACED | {"="},
    "clean": _PLACED | {"cleanable", "isclean"},
    "heat": _PLACED | {"heatable", "ishot"},
    "cool": _PLACED | {"coolable", "iscool"},
    "examine": {"objecttype", "toggleable", "istoggled", "holds", "inreceptacle"}
    | {"receptacleatlocation", "atlocation"},
}


def find_games(path: Path) -> list[tuple[Path, str]]:
    """Return the `game_files` under `path`, without those that ALFWorld's loader skips."""
    files = game_files(path)
    if games := [(file, source) for file, source in files if not why_excluded(file, source)]:
        return games
    raise InvalidRequestError(
        f"ALFWorld skips every game; {files[0][0]}: {why_excluded(*files[0])}"
    )


def game_files(path: Path) -> list[tuple[Path, str]]:
    """Return each game file at or under `path`, with the `source` name for its task."""
    if not path.exists():
        raise InvalidRequestError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [(path, path.name)]
    files = sorted(file for file in path.rglob("*") if file.name.lower().endswith(".tw-pddl"))
    if not files:
        raise InvalidRequestError(f"{path}: there is no game.tw-pddl file in this folder")
    return [(file, file.relative_to(path).as_posix()) for file in files]


def import_game(path: Path, source: str) -> Task:
    """Read a game file as a task, with a solution. If it is broken, the error names the cause."""
    task = parse_game(read_text(path), source, path)
    room, goal = Room.model_validate(task.state), Goal.model_validate(task.goal)
    return task.model_copy(update={"solution": solve(build_house(room, goal, task.instruction))})


def parse_game(text: str, source: str, path: Path | str) -> Task:
    """Parse a game file's text into a task that has no solution yet. Errors name `path`."""
    try:
        game = json.loads(text)
        problem, grammar = (_field(game, key) for key in ("pddl_problem", "grammar"))
        problem = re.sub(r";[^\n]*", "", problem).lower()
        instruction = _instruction(grammar)
        facts, goal_atoms = _sections(problem)
        room, goal = _room(facts), _goal(goal_atoms)
    except json.JSONDecodeError as error:
        raise InvalidRequestError(f"{path}: not JSON: {error}") from error
    except ValidationError as error:
        raise InvalidRequestError(f"{path}: {explain(error)}") from error
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"{path}: {error}") from error
    return Task(
        id=source.rpartition("/")[0] if source.endswith("/game.tw-pddl") else source,
        world="household",
        instruction=instruction,
        state=room.model_dump(exclude_defaults=True),
        goal=goal.model_dump(),
        source=source,
    )


def _field(game: Any, key: str) -> str:
    if not isinstance(game, dict) or not isinstance(value := game.get(key), str):
        raise ValueError(f"it has no `{key}` text")
    return value


def _instruction(grammar: str) -> str:
    if not (sentence := re.search(r'"Your task is to: ((?:[^"\\]|\\.)*)"', grammar)):
        raise ValueError("its grammar has no task sentence")
    return str(json.loads(f'"{sentence[1]}"', strict=False))


def _sections(problem: str) -> tuple[list[_Atom], list[_Atom]]:
    """Return the atoms of the PDDL problem's `:init` section, and those of its `:goal`."""
    if problem.count("(") != problem.count(")"):
        raise ValueError("the parentheses of its `pddl_problem` do not match; is it cut short?")
    if not (parts := re.match(r"(?>.*?\(\s*:init)(.*?)\(\s*:goal(.*)", problem, re.DOTALL)):
        raise ValueError("its `pddl_problem` lacks an `:init` or a `:goal` section")
    goal = parts[2].partition("(:metric")[0]
    if re.search(r"\(\s*(or|forall|imply|not\s*\((?!\s*=))[\s(a-z]", goal):
        raise ValueError("its goal is none of ALFWorld's six task types")
    return _atoms(parts[1]), [atom for atom in _atoms(goal) if not atom[0].startswith("?")]


def _atoms(text: str) -> list[_Atom]:
    return [tuple(inner.split()) for inner in re.findall(r"\(([^()]*)\)", text) if inner.strip()]


def _kind(pddl_type: str) -> str:
    return pddl_type.removesuffix("type")


def _goal(atoms: list[_Atom]) -> Goal:
    """Recognise the task type by the set of predicates in the PDDL goal."""
    predicates = {atom[0] for atom in atoms}
    task_type = next((name for name, p in _GOAL_PREDICATES.items() if p == predicates), None)
    typed = [atom for atom in atoms if atom[0].endswith("type") and len(atom) == 3]
    targets = {atom[1] for atom in atoms if atom[0] in ("receptacletype", "toggleable")}
    target_kinds = {_kind(kind) for _, variable, kind in typed if variable in targets}
    object_kinds = {_kind(kind) for _, variable, kind in typed if variable not in targets}
    if task_type is None or len(target_kinds) != 1 or len(object_kinds) != 1:
        raise ValueError("its goal is none of ALFWorld's six task types")
    return Goal(type=task_type, object=object_kinds.pop(), target=target_kinds.pop())


def _display_names(ids: Iterable[str]) -> dict[str, str]:
    """Name the ids as ALFWorld does: numbered downwards per kind, and a basin after its owner."""
    by_word: dict[str, list[str]] = defaultdict(list)
    for pddl_id in sorted(ids):
        word = pddl_id.partition("_bar_")[0]
        by_word[f"{word}basin" if "basin" in pddl_id else word].append(pddl_id)
    return {
        pddl_id: f"{word} {len(group) - index}"
        for word, group in by_word.items()
        for index, pddl_id in enumerate(group)
    }


def _door(flags: list[str]) -> str | None:
    if "openable" not in flags:
        return None
    return "open" if "opened" in flags else "closed"


def _room(facts: list[_Atom]) -> Room:
    flags: dict[str, list[str]] = defaultdict(list)
    related: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for predicate, *arguments in facts:
        if len(arguments) == 1:
            flags[arguments[0]].append(predicate)
        elif len(arguments) == 2:
            related[predicate][arguments[0]].append(arguments[1])
    if related["holds"]:
        raise ValueError("its agent starts with something in hand, which is not supported")

    names = _display_names([*related["receptacletype"], *related["objecttype"]])
    numbers: dict[str, int] = {}

    def location(pddl_id: str) -> int:
        return numbers.setdefault(pddl_id, len(numbers))

    def name(pddl_id: str) -> str:
        if pddl_id not in names:
            raise ValueError(f"`{pddl_id}` has no type")
        return names[pddl_id]

    def entry(pddl_id: str, pddl_type: str) -> dict[str, Any]:
        kind = _kind(pddl_type)
        return {"name": name(pddl_id), "kind": None if kind == kind_of(name(pddl_id)) else kind}

    def only(values: list[str], what: str) -> str:
        if len(set(values)) != 1:
            raise ValueError(f"{what} needs exactly one location")
        return values[0]

    start = location(
        only([at for ats in related["atlocation"].values() for at in ats], "the agent")
    )
    receptacles = [
        entry(pddl_id, types[0])
        | {
            "location": location(only(related["receptacleatlocation"][pddl_id], name(pddl_id))),
            "door": _door(flags[pddl_id]),
        }
        for pddl_id, types in related["receptacletype"].items()
    ]
    nested = related["inreceptacleobject"]
    objects = [
        entry(pddl_id, types[0])
        | {
            "inside": [name(place) for place in related["inreceptacle"][pddl_id]],
            "locations": [location(at) for at in related["objectatlocation"][pddl_id]],
            "traits": [
                TRAIT_PREDICATES[flag] for flag in flags[pddl_id] if flag in TRAIT_PREDICATES
            ],
            "marks": [MARK_PREDICATES[flag] for flag in flags[pddl_id] if flag in MARK_PREDICATES],
            "contains": [name(inner) for inner, outers in nested.items() if pddl_id in outers],
        }
        for pddl_id, types in related["objecttype"].items()
    ]
    accepts = {_kind(r): sorted({*map(_kind, kinds)}) for r, kinds in related["cancontain"].items()}
    return Room.model_validate(
        {"start": start, "receptacles": receptacles, "objects": objects, "accepts": accepts}
    )
