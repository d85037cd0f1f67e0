"""Tool worlds: environments declared by a spec of tools, records and tasks."""

from maskworld_envs.tools.world import ToolWorld

__all__ = ["ToolWorld"]
