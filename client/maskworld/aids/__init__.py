"""These wrappers help an agent, as in DiffuAgent. Each works with or without a language model."""

from maskworld.aids._base import served_model
from maskworld.aids._loops import LoopExit, report
from maskworld.aids._memory import HistoryMemory
from maskworld.aids._repair import CallRepair
from maskworld.aids._selection import ToolSelection

__all__ = ["CallRepair", "HistoryMemory", "LoopExit", "ToolSelection", "report", "served_model"]
