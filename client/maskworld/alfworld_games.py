"""Lists ALFWorld's task types, and recognises the games that its 0.4.2 loader skips.

The adapter and the importer share this. It is for maskworld's own packages, and may change.
"""

import json
from pathlib import Path
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text

TASK_TYPES = {
    "place": "pick_and_place_simple",
    "examine": "look_at_obj_in_light",
    "clean": "pick_clean_then_place_in_recep",
    "heat": "pick_heat_then_place_in_recep",
    "cool": "pick_cool_then_place_in_recep",
    "place_two": "pick_two_obj_and_place",
}
"""This maps our goal types to ALFWorld's names, in the order of its ids 1 to 6."""

_INSTRUCTION_WORDS = {
    "desklamp": "examine",
    "two": "place_two",
    "clean": "clean",
    "heat": "heat",
    "hot": "heat",
    "cool": "cool",
}
_FOLDER_WORDS = {
    "movable": "its task has a movable receptacle",
    "Sliced": "its task needs slicing",
}


def why_excluded(path: Path, source: str) -> str | None:
    """Return why ALFWorld skips this game, or None. The importer reports unreadable files."""
    # ALFWorld searches the whole path, so `/media/removable` would exclude every game.
    task_folders = [part for part in path.absolute().parts if part.startswith(("pick_", "look_"))]
    folders = "/".join([*task_folders, source.rpartition("/")[0]])
    for word, reason in _FOLDER_WORDS.items():
        if word in folders:
            return reason

    trajectory, game = _fields(path.with_name("traj_data.json")), _fields(path)
    if "task_type" in trajectory and trajectory["task_type"] not in TASK_TYPES.values():
        return "its traj_data.json names none of the six task types"
    if "solvable" in game:
        return None if game["solvable"] else "it is marked `solvable: false`"
    # A game with no trajectory and no domain was written by hand for maskworld, and is kept.
    if game and (trajectory or "pddl_domain" in game):
        return "it has no `solvable` key"
    return None


def task_type_of_game(path: Path) -> str | None:
    """Return ALFWorld's task type, from `traj_data.json` or else from the task's folder name."""
    if named := _fields(path.with_name("traj_data.json")).get("task_type"):
        return str(named)
    prefixes = (folder.name.partition("-")[0] for folder in path.absolute().parents)
    return next((prefix for prefix in prefixes if prefix in TASK_TYPES.values()), None)


def goal_type_of(instruction: str) -> str:
    """Return the goal type that one of ALFWorld's templated task sentences states."""
    words = instruction.rstrip(".").split()
    return next((goal for word, goal in _INSTRUCTION_WORDS.items() if word in words), "place")


def _fields(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(read_text(path))
    except (InvalidRequestError, ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
