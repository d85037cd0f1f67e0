"""Opens a simulator by name. Each is imported only when it is asked for."""

import sys
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_envs.simulators.simulator import Simulator

SIMULATORS = ("alfworld", "scienceworld", "bfcl", "crafter", "household")
GYMNASIUM = "gym:"


def open_simulator(name: str, games: Path | None = None) -> Simulator:
    """Open a built-in simulator, or a Gymnasium environment by `gym:[MODULE:]ENV_ID`."""
    if name.startswith(GYMNASIUM):
        from maskworld_envs.simulators.gymnasium_env import GymnasiumEnv

        return GymnasiumEnv(name.removeprefix(GYMNASIUM))
    if name == "household":
        from maskworld_envs.household import Household
        from maskworld_envs.simulators.own_world import OwnWorld

        return OwnWorld(Household())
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
    raise InvalidRequestError(
        f"there is no simulator `{name}`; give gym:MODULE:ENV_ID or one of {', '.join(SIMULATORS)}"
    )


def open_named_by_user(name: str, games: Path | None = None) -> Simulator:
    """Open the simulator that a command names, whose module may be in the working directory.

    A name that comes from a file goes to `open_simulator`, so that a world's folder cannot bring
    its own code.
    """
    if name.startswith(GYMNASIUM) and (folder := str(Path.cwd())) not in sys.path:
        sys.path.append(folder)
    return open_simulator(name, games)
