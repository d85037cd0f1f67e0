"""Reads and applies the rules that `maskworld discover` has found in a world's logs."""

from maskworld_envs.discovery.planner import strategies
from maskworld_envs.discovery.rules import Rules

__all__ = ["Rules", "strategies"]
