"""Finds worlds."""

from typing import Any

from maskworld_envs.household import Household
from maskworld_envs.world import World


def built_in_worlds() -> list[World[Any]]:
    return [Household()]
