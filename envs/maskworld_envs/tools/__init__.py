"""Tool worlds: environments whose tools are declared in a spec, or written as Python functions."""

from maskworld_envs.tools.functions.toolbox import FunctionTask
from maskworld_envs.tools.functions.world import FunctionWorld
from maskworld_envs.tools.world import ToolWorld

__all__ = ["FunctionTask", "FunctionWorld", "ToolWorld"]
