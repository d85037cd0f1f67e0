"""Worlds: typed states, their rules, and task generators. No torch and no HTTP."""

from maskworld_envs.steering import Conditions
from maskworld_envs.text import BLANK, Canvas, Hole, Name, Text
from maskworld_envs.world import Briefing, Context, Turn, World

__all__ = [
    "BLANK",
    "Briefing",
    "Canvas",
    "Conditions",
    "Context",
    "Hole",
    "Name",
    "Text",
    "Turn",
    "World",
]
