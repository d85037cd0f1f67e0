"""Goals that a user declares in checks.yaml. They replace the logs' own, for the tasks they fit."""

from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned import rewards
from maskworld_envs.state.actions import read_action
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Allowance, ToolGoal
from maskworld_envs.traces.trace import Trace


def is_like(call: dict[str, Any], pattern: str) -> bool:
    return rewards.matches_action(pattern, read_action(str(ToolCall(**call))))


FUNCTIONS = {"is_like": is_like}


def require_supported(declared: rewards.Rewards) -> None:
    if any(rule.replay or any(check.state for check in rule.checks) for rule in declared.goals):
        raise InvalidRequestError(
            "`state` and `replay` checks are for `learn --method references`; "
            "to check the records of an induced world, add `tasks` to its spec.yaml"
        )


def goal_for(trace: Trace, declared: rewards.Rewards, spec: Spec) -> ToolGoal | None:
    """Return the declared goal. As in other learned worlds, it allows any other change."""
    if not (checks := declared.goal(trace.id, trace.instruction, trace.solution or ()).checks):
        return None
    return ToolGoal(
        checks=[f"any(is_like(call, patterns[{n}]) for call in calls)" for n in range(len(checks))],
        values={"patterns": [check.accepted for check in checks]},
        allow=[
            Allowance(change=change, collection=name)
            for name in spec.collections
            for change in ("create", "update", "delete")
        ],
    )
