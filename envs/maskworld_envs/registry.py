"""Finds worlds: the built-in ones, installed plug-ins, specs, Python files and learned worlds."""

from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from maskworld.errors import InvalidRequestError, UnknownWorldError
from maskworld_envs.core.world import World
from maskworld_envs.household import Household

ENTRY_POINT_GROUP = "maskworld.worlds"
SHIPPED = Path(__file__).parent / "learned" / "shipped"
"""This holds the learned worlds that come with the package, each with its model card."""


def _apps_v1() -> World[Any]:
    from maskworld_envs.apps import SPEC, Apps  # Tool worlds need the `server` extra.

    return Apps.built_in(SPEC)


def _apps_v0() -> World[Any]:
    from maskworld_envs.apps import V0_SPEC, Apps

    return Apps.built_in(V0_SPEC)


def _shipped(name: str) -> World[Any]:
    from maskworld_envs.learned.storage import load_world

    return load_world(SHIPPED / name)


BUILT_IN: dict[str, Callable[[], World[Any]]] = {
    "household": Household,
    "apps-v1": _apps_v1,
    "apps": _apps_v0,
    "learned-household-v0": lambda: _shipped("learned-household-v0"),
    "science-v0": lambda: _shipped("science-v0"),
}


def all_worlds(specs: Iterable[str] = ()) -> list[World[Any]]:
    """Return the built-in worlds, the installed plug-ins, and the world at each path."""
    worlds = [make() for make in BUILT_IN.values()]
    worlds += map(_plug_in, entry_points(group=ENTRY_POINT_GROUP))
    worlds += (_from_path(Path(spec)) for spec in specs)
    return _distinct(worlds)


def find_worlds(names_or_specs: Iterable[str]) -> list[World[Any]]:
    return _distinct(list(map(find_world, names_or_specs)))


def find_world(name_or_spec: str) -> World[Any]:
    """Return a built-in world, or else the one at that path, or else a plug-in."""
    if name_or_spec in BUILT_IN:
        return BUILT_IN[name_or_spec]()
    if Path(name_or_spec).exists():
        return _from_path(Path(name_or_spec))
    worlds = {world.name: world for world in all_worlds()}
    if name_or_spec not in worlds:
        raise UnknownWorldError(
            f"`{name_or_spec}` is no file or learned world, and none of: {', '.join(worlds)}"
        )
    return worlds[name_or_spec]


def _distinct(worlds: list[World[Any]]) -> list[World[Any]]:
    names = [world.name for world in worlds]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InvalidRequestError(f"two worlds are called `{twice}`; rename one")
    return worlds


def _from_path(path: Path) -> World[Any]:
    from maskworld_envs.learned.references.prompted import PromptedWorld, is_prompted
    from maskworld_envs.learned.storage import load_world, method_of
    from maskworld_envs.tools import FunctionWorld, ToolWorld

    if path.is_file() and path.suffix.lower() == ".py":
        return FunctionWorld.load(path)
    if (code := path / "world.py").is_file() and method_of(path) is None:
        raise InvalidRequestError(f"a folder's code is run only if you name it: give {code}")
    if path.is_dir():
        return load_world(path)
    return PromptedWorld.load(path) if is_prompted(path) else ToolWorld.load(path)


def _plug_in(entry: EntryPoint) -> World[Any]:
    try:
        found = entry.load()
        world = found if isinstance(found, World) else found()
        if not isinstance(world, World):
            raise TypeError("it must be a World, or make one when called")
    except Exception as error:
        raise InvalidRequestError(f"the plug-in world `{entry.value}` failed: {error}") from error
    return world
