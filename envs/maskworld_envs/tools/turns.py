"""Turns a tool call into a `Turn`: runs the tool, and builds its reply and the model's context."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from jsonschema.exceptions import best_match

from maskworld.wire import INJECTED_FAULT
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Name, Text
from maskworld_envs.core.world import Context, Turn
from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.evaluator import ExpressionError
from maskworld_envs.tools.expressions.metering import charging
from maskworld_envs.tools.rendering import replies
from maskworld_envs.tools.rendering.messages import canonical_forms, message_for
from maskworld_envs.tools.rendering.replies import Reply
from maskworld_envs.tools.rendering.response_template import (
    Blank,
    Message,
    filled,
    hole_for,
    in_string,
)
from maskworld_envs.tools.runtime import preconditions
from maskworld_envs.tools.runtime.calls import BadCallError, Signature, ToolCall
from maskworld_envs.tools.runtime.interpreter import Event, Interpreter
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import ToolState

LOST_REPLY = INJECTED_FAULT + "lost_reply"
_NO_REPLY = Reply((Name("null"),))


@dataclass(frozen=True, kw_only=True)
class ToolTurn(Turn[ToolState]):
    """A turn with the structure of its reply, and with its call if the action held a valid one."""

    reply: Reply
    call: ToolCall | None = None

    @property
    def took_effect(self) -> bool:
        return self.reason in (None, LOST_REPLY)


class _Effect(NamedTuple):
    """What a call comes to if no fault strikes it."""

    after: ToolState
    success: Reply
    """The reply of a success. A model reads it even if the call is refused."""
    event: Event
    refusal: Event | None = None
    preconditions: Sequence[tuple[Text, Event]] = ()


def fixed_turn(state: ToolState, text: str, reason: str | None = None) -> ToolTurn:
    """Return a turn that changes nothing, and whose text no model writes."""
    canvas = (Name(text),)
    return ToolTurn(
        after=state, reason=reason, context=None, canvas=canvas, wording=(), reply=Reply(canvas)
    )


def refuse_call(
    spec: Spec, state: ToolState, error: BadCallError, tool: str | None, conditions: Conditions
) -> ToolTurn:
    """Refuse a malformed call in the rules' words, since the policy must learn what was wrong."""
    code, message, reason = error.code, str(error), f"{error.code}: {error}"
    if not spec.lasting_faults and (fault := conditions.fault(tool)):
        code, reason = fault, INJECTED_FAULT + fault
        message = filled(message_for(Event(fault, tool or spec.name), conditions))
    return fixed_turn(state, replies.error_text(spec, code, message), reason)


def take_call(
    interpreter: Interpreter, signature: Signature, call: ToolCall, conditions: Conditions
) -> ToolTurn:
    """Run one call, and return its turn.

    Raises `BadCallError` if the arguments are wrong, or if the tool fails on them.
    """
    before = interpreter.state
    try:
        with charging(interpreter.budget):
            interpreter.names["args"] = arguments = signature.bind(call.arguments)
            success, event = _execute(interpreter, signature, conditions)
    except (TooMuchWorkError, RecursionError):
        problem = f"{call.name} could not be carried out: it takes too much work. Ask for less"
        raise BadCallError("tool_failed", problem) from None

    effect = _Effect(interpreter.state, success, event, interpreter.refusal, interpreter.conditions)
    turn = _turn(interpreter.spec, signature, before, call, arguments, effect, conditions)
    return replace(turn, is_reproducible=bool(turn.reason) or not interpreter.has_invented)


def code_turn(
    spec: Spec,
    signature: Signature,
    call: ToolCall,
    conditions: Conditions,
    *,
    before: ToolState,
    after: ToolState,
    reply: str | Event,
) -> ToolTurn:
    """Return the turn of a call that Python code has answered, with a text or with a refusal.

    No model rewords either. It writes only the message of a fault.
    """
    done = Event("done", call.name)
    if isinstance(reply, str):
        effect = _Effect(after, Reply((Name(reply),)), done)
    else:
        effect = _Effect(before, _NO_REPLY, done, reply)
    if conditions.fault(call.name):  # The reply may be too long for the model, and is not shown.
        effect = _Effect(before, _NO_REPLY, done)
    return _turn(spec, signature, before, call, call.arguments, effect, conditions)


def _turn(
    spec: Spec,
    signature: Signature,
    before: ToolState,
    call: ToolCall,
    arguments: dict[str, Any],
    effect: _Effect,
    conditions: Conditions,
) -> ToolTurn:
    """Build the turn of a call that has run. A fault takes the place of its effect."""
    success = effect.success
    reply, reason = success, None
    if fault := conditions.fault(call.name):
        failure = Event(fault, call.name)
        effect = effect._replace(preconditions=[(("the fault",), failure), *effect.preconditions])
        reply, reason = replies.failure_reply(spec, failure, conditions), INJECTED_FAULT + fault
    elif refusal := effect.refusal:
        reply = replies.failure_reply(spec, refusal, conditions)
        reason = f"{refusal.kind}: {refusal.exact or refusal.about}"

    action = (Name(call.name), " with ", preconditions.shown(arguments))
    context = Context.under(conditions, action, _state_lines(spec, effect), fault)
    events = [*(refusal for _, refusal in effect.preconditions), effect.event]
    context = replace(context, tool=signature.text, wordings=canonical_forms(events))
    if context.noisy and reply.template and replies.has_room_for_notice(success, signature):
        reply = reply.with_notice(conditions)
    else:
        context = replace(context, noisy=False)
    return ToolTurn(
        after=before if reason else effect.after,
        reason=reason,
        context=context,
        canvas=tuple(hole_for(p)[0] if isinstance(p, Blank) else p for p in reply.pieces),
        wording=tuple(hole_for(p)[1] for p in reply.pieces if isinstance(p, Blank)),
        reply=reply,
        call=call,
    )


def _execute(
    interpreter: Interpreter, signature: Signature, conditions: Conditions
) -> tuple[Reply, Event]:
    """Run the tool's steps. Return the reply and event of a success, even if a step refused."""
    name, tool = signature.name, interpreter.spec.tools[signature.name]
    try:
        interpreter.perform(tool.steps)
        event = interpreter.effect or Event("done", name)
        if tool.summary:
            event = Event(tool.summary.verb, interpreter.evaluator.text(tool.summary.about)[:100])
        reply = replies.success_reply(interpreter, signature, event, conditions)
    except ExpressionError as error:
        if interpreter.refusal:  # The refusal caused this, as with a record that was not found.
            return _NO_REPLY, Event("done", name)
        if isinstance(error, TooMuchWorkError):
            raise
        raise BadCallError("tool_failed", f"{name} could not be carried out: {error}") from None
    value = reply.pieces[0] if tool.plain and reply.template is None else filled(reply.template)
    if not interpreter.refusal and (flaw := best_match(signature.fits_output.iter_errors(value))):
        problem = f"The reply of {name} breaks its schema: at {flaw.json_path}, {flaw.message}"
        raise BadCallError("tool_failed", problem)
    return reply, event


def _state_lines(spec: Spec, effect: _Effect) -> tuple[Text, ...]:
    """Return what the model reads: each condition with its error, the effect, and the reply."""

    def otherwise(refusal: Event) -> Text:
        if fixed := replies.fixed_error(spec, refusal):
            return "; else reply ", fixed
        return f"; else {refusal.kind} about ", in_string(refusal.about)

    def shown(piece: str | Blank) -> str:
        if isinstance(piece, str):
            return piece
        return "<message>" if isinstance(piece, Message) else f"<any {piece.schema['type']}>"

    return (
        *((*line, *otherwise(refusal)) for line, refusal in effect.preconditions),
        (f"effect: {effect.event.kind} ", in_string(effect.event.about)),
        ("on success: ", *map(shown, effect.success.pieces)),
    )
