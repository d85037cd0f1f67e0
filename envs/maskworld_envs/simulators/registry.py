"""Opens a simulator by name. Each is imported only when it is asked for."""

from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_envs.simulators.simulator import Simulator

SIMULATORS = ("alfworld", "scienceworld", "bfcl", "crafter")


def open_simulator(name: str, games: Path | None = None) -> Simulator:
    if name == "alfworld":
        from maskworld_envs.simulators.alfworld import ALFWorld

        return ALFWorld(games)
    if name == "scienceworld":
        from maskworld_envs.simulators.scienceworld import ScienceWorld

        return ScienceWorld()
    if name == "bfcl":
        from maskworld_envs.simulators.bfcl import BFCL

        return BFCL()
    if name == "crafter":
        from maskworld_envs.simulators.crafter import Crafter

        return Crafter()
    raise InvalidRequestError(f"no real simulator `{name}`; there are {', '.join(SIMULATORS)}")
