"""The audit is mutation testing: it plays a task wrongly, to see whether it still pays."""

from maskworld_envs.audit.calls import ToolCalls
from maskworld_envs.audit.cases import Case, TaskAudit, Trial
from maskworld_envs.audit.commands import TextCommands
from maskworld_envs.audit.plays import Play, Played, Player, RulesPlayer
from maskworld_envs.audit.report import AuditReport
from maskworld_envs.audit.running import audit

__all__ = [
    "AuditReport",
    "Case",
    "Play",
    "Played",
    "Player",
    "RulesPlayer",
    "TaskAudit",
    "TextCommands",
    "ToolCalls",
    "Trial",
    "audit",
]
