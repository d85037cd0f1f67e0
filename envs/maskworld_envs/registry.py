"""Finds worlds."""

from typing import Any

from maskworld.errors import UnknownWorldError
from maskworld_envs.household import Household
from maskworld_envs.world import World


def built_in_worlds() -> list[World[Any]]:
    return [Household()]


def find_world(name: str) -> World[Any]:
    worlds = {world.name: world for world in built_in_worlds()}
    if name not in worlds:
        raise UnknownWorldError(f"no world `{name}`; there are: {', '.join(worlds)}")
    return worlds[name]
