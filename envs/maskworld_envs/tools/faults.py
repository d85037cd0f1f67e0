"""Faults that outlast their call: a reply that is lost, and a token that stays expired."""

from collections.abc import Callable
from dataclasses import replace

from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools import turns
from maskworld_envs.tools.runtime.calls import Signature, ToolCall
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.state import ToolState

_LOST_SHARE = 0.5
"""Under `lasting_faults`, this share of timed-out calls takes effect all the same.

The policy must therefore read the state before it either retries or moves on.
"""


def take_call(
    interpreter_for: Callable[[ToolState], Interpreter],
    state: ToolState,
    signature: Signature,
    call: ToolCall,
    conditions: Conditions,
) -> turns.ToolTurn:
    """Run a call as `turns.take_call` does, and apply the lasting effect of its fault, if any."""
    interpreter = interpreter_for(state)
    if (fault := conditions.drawn_fault(call.name)) is None:
        return turns.take_call(interpreter, signature, call, conditions)

    kind, is_lasting = fault.kind, interpreter.spec.lasting_faults
    faultless = conditions.without(conditions.steering.faults)
    may_last = kind == "lost_reply" or (is_lasting and kind in ("timeout", "expired_token"))
    if may_last:
        conditions = _without_advice(conditions)
    if is_lasting and kind == "timeout" and conditions.rng("lost").random() < _LOST_SHARE:
        kind = "lost_reply"

    if kind == "lost_reply":
        shown = turns.take_call(interpreter, signature, call, conditions)
        unseen = turns.take_call(interpreter_for(state), signature, call, faultless)
        if unseen.reason:
            return shown
        return replace(shown, after=unseen.after, reason=turns.LOST_REPLY)
    if is_lasting and kind == "expired_token":
        sent = [value for value in call.arguments.values() if isinstance(value, str)]
        sessions = {token: holder for token, holder in state.sessions.items() if token not in sent}
        if len(sessions) == len(state.sessions):  # There is no token to expire.
            return turns.take_call(interpreter, signature, call, faultless)
        shown = turns.take_call(interpreter, signature, call, conditions)
        return replace(shown, after=replace(state, sessions=sessions))
    return turns.take_call(interpreter, signature, call, conditions)


def _without_advice(conditions: Conditions) -> Conditions:
    """Drop the verbose style, whose fault messages say that it is safe to try again."""
    if conditions.steering.style != "verbose":
        return conditions
    steering = conditions.steering.model_copy(update={"style": "canonical"})
    return replace(conditions, steering=steering)
