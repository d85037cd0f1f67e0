"""Faults that outlast their call: a reply that is lost, and a token that stays expired."""

from collections.abc import Callable
from dataclasses import replace

from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import ToolState
from maskworld_envs.tools.turns import LOST_REPLY, ToolTurn

_LOST_SHARE = 0.5
"""Under `lasting_faults`, this share of timed-out calls takes effect all the same.

The policy must therefore read the state before it either retries or moves on.
"""


def take_call(
    run_tool: Callable[[ToolState, ToolCall, Conditions], ToolTurn],
    spec: Spec,
    state: ToolState,
    call: ToolCall,
    conditions: Conditions,
) -> ToolTurn:
    """Run a call with `run_tool`, and apply the lasting effect of its fault, if any."""
    if (fault := conditions.drawn_fault(call.name)) is None:
        return run_tool(state, call, conditions)

    kind, is_lasting = fault.kind, spec.lasting_faults
    faultless = conditions.without(conditions.steering.faults)
    may_last = kind == "lost_reply" or (is_lasting and kind in ("timeout", "expired_token"))
    if may_last:
        conditions = _without_advice(conditions)
    if is_lasting and kind == "timeout" and conditions.rng("lost").random() < _LOST_SHARE:
        kind = "lost_reply"

    if kind == "lost_reply":
        shown = run_tool(state, call, conditions)
        unseen = run_tool(state, call, faultless)
        if unseen.reason:
            return shown
        return replace(shown, after=unseen.after, reason=LOST_REPLY)
    if is_lasting and kind == "expired_token":
        sent = [value for value in call.arguments.values() if isinstance(value, str)]
        sessions = {token: holder for token, holder in state.sessions.items() if token not in sent}
        if len(sessions) == len(state.sessions):  # There is no token to expire.
            return run_tool(state, call, faultless)
        shown = run_tool(state, call, conditions)
        return replace(shown, after=replace(state, sessions=sessions))
    return run_tool(state, call, conditions)


def _without_advice(conditions: Conditions) -> Conditions:
    """Drop the verbose style, whose fault messages say that it is safe to try again."""
    if conditions.steering.style != "verbose":
        return conditions
    steering = conditions.steering.model_copy(update={"style": "canonical"})
    return replace(conditions, steering=steering)
