"""The real engines by name. Each is imported only when it is asked for."""

from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_envs.bridges.engine import RealEngine

ENGINES = ("alfworld", "scienceworld", "bfcl", "crafter")


def open_engine(name: str, games: Path | None = None) -> RealEngine:
    if name == "alfworld":
        from maskworld_envs.bridges.alfworld import ALFWorld

        return ALFWorld(games)
    if name == "scienceworld":
        from maskworld_envs.bridges.scienceworld import ScienceWorld

        return ScienceWorld()
    if name == "bfcl":
        from maskworld_envs.bridges.bfcl import BFCL

        return BFCL()
    if name == "crafter":
        from maskworld_envs.bridges.crafter import Crafter

        return Crafter()
    raise InvalidRequestError(f"no real engine `{name}`; there are {', '.join(ENGINES)}")
