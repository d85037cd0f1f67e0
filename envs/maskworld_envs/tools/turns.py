"""From a policy's action to a turn: run the tool, outline its reply, and brief the model."""

import json
from dataclasses import dataclass, replace
from typing import Any

from jsonschema.exceptions import best_match

from maskworld.wire import FaultKind
from maskworld_envs.steering import Conditions
from maskworld_envs.text import Name, Text
from maskworld_envs.tools import evidence
from maskworld_envs.tools.calls import BadCallError, Signature, ToolCall
from maskworld_envs.tools.expressions import ExpressionError
from maskworld_envs.tools.invention import words_of
from maskworld_envs.tools.messages import message_for, notice_for
from maskworld_envs.tools.outline import (
    Blank,
    Message,
    Outliner,
    filled,
    hole_for,
    in_string,
    spelt_out,
)
from maskworld_envs.tools.run import Event, Run
from maskworld_envs.tools.schemas import Schema, plain
from maskworld_envs.tools.spec import Spec
from maskworld_envs.tools.state import ToolState, as_json
from maskworld_envs.world import Context, Turn

READING_VERBS = frozenset(
    {"get", "find", "search", "list", "read", "show", "fetch", "check", "view"}
)


@dataclass(frozen=True, kw_only=True)
class ToolTurn(Turn[ToolState]):
    pieces: tuple[str | Blank, ...]
    """The reply's text, with its blanks."""
    outline: Any = None
    """The reply as JSON with blanks, or None if it is to be matched as text."""
    call: ToolCall | None = None


def refuse_call(
    spec: Spec, state: ToolState, error: BadCallError, tool: str | None, conditions: Conditions
) -> ToolTurn:
    """The rules answer a malformed call, since the policy must learn exactly what was wrong."""
    code, message, reason = error.code, str(error), f"{error.code}: {error}"
    if fault := conditions.fault(tool):
        code, reason = fault, f"injected fault: {fault}"
        message = filled(message_for(Event(fault, tool or spec.name), conditions))
    text = _exact_error(spec, code, message)
    return ToolTurn(
        after=state, reason=reason, context=None, canvas=(text,), wording=(), pieces=(text,)
    )


def take_call(run: Run, signature: Signature, call: ToolCall, conditions: Conditions) -> ToolTurn:
    """Raises `BadCallError` if the arguments are wrong, or if the tool fails on them."""
    before, tool = run.state, run.spec.tools[call.name]
    run.names["args"] = arguments = signature.bind(call.arguments)
    fault = conditions.fault(call.name)
    try:
        run.perform(tool.steps)
        success, event = _success(run, signature, arguments, conditions)
    except ExpressionError as error:
        if run.refusal is None and fault is None:
            raise BadCallError(
                "tool_failed", f"{call.name} could not be carried out: {error}"
            ) from None
        success, event = None, Event("done", call.name)

    bare = tool.plain and isinstance(success, str)
    success_pieces = (Name(success),) if bare else tuple(spelt_out(success))
    refusal = Event(fault, call.name) if fault else run.refusal
    if refusal is None:
        if flaw := best_match(signature.fits_output.iter_errors(filled(success))):
            problem = f"at {flaw.json_path}, {flaw.message}"
            raise BadCallError(
                "tool_failed", f"The reply of {call.name} breaks its schema: {problem}"
            )
        outline, pieces = (None if bare else success), success_pieces
    else:
        outline, pieces = _failure(run.spec, refusal, conditions)

    # A strict schema, or a reply that is no object, has no room for a notice.
    roomy = isinstance(success, dict) and success and "notice" not in success
    roomy = roomy and plain(signature.output or {}).get("additionalProperties", True) is True
    noisy = bool(roomy and conditions.noisy() and len(success_pieces) > 1 and outline is not None)
    if noisy and outline:
        notice = notice_for(conditions)
        outline, pieces = (
            outline | {"notice": notice},
            (*pieces[:-1], ', "notice": "', notice, '"', "}"),
        )

    state = _records(run, event, success_pieces, fault, call.name)
    context = Context.under(
        conditions, (Name(call.name), " with ", evidence.shown(arguments)), state, fault
    )
    return ToolTurn(
        after=before if refusal else run.state,
        reason=refusal
        and (
            f"injected fault: {fault}"
            if fault
            else f"{refusal.kind}: {refusal.exact or refusal.about}"
        ),
        context=replace(context, noisy=noisy),
        canvas=tuple(hole_for(piece)[0] if isinstance(piece, Blank) else piece for piece in pieces),
        wording=tuple(hole_for(piece)[1] for piece in pieces if isinstance(piece, Blank)),
        pieces=pieces,
        outline=outline,
        call=call,
    )


def _success(
    run: Run, signature: Signature, arguments: dict[str, Any], conditions: Conditions
) -> tuple[Any, Event]:
    """The reply's outline if nothing stands in the way, and what its message tells."""
    tool, name = run.spec.tools[signature.name], signature.name
    event = run.effect or Event("done", name)
    if tool.summary:
        event = Event(tool.summary.verb, run.evaluator.text(tool.summary.about)[:100])
    given = run.evaluator.value(tool.reply)
    if tool.reply is not None and (signature.output is None or given is None):
        return given, event
    outliner = Outliner(run, arguments, conditions.invents, message_for(event, conditions))
    question = f"{name}{json.dumps(arguments, sort_keys=True)}"
    return outliner.outline(given, signature.output or _default_output(name), question, name), event


def _default_output(name: str) -> Schema:
    verb, *rest = words_of(name) or [""]
    result: Schema = {"_".join(rest) or "result": {}} if verb in READING_VERBS else {}
    return {"type": "object", "properties": result | {"message": {"type": "string"}}}


def _failure(
    spec: Spec, refusal: Event, conditions: Conditions
) -> tuple[Any, tuple[str | Blank, ...]]:
    if exact := _fixed_reply(spec, refusal):
        return None, (exact,)
    message = message_for(refusal, conditions)
    pieces = ('{"error": {"code": "', refusal.kind, '", "message": "', message, '"}', "}")
    return {"error": {"code": refusal.kind, "message": message}}, pieces


def _fixed_reply(spec: Spec, refusal: Event) -> Name | None:
    """The whole observation, where the spec leaves nothing of it to a model."""
    if refusal.exact is None and spec.error_reply is None:
        return None
    message = refusal.exact or filled(message_for(refusal, Conditions()))
    return _exact_error(spec, refusal.kind, message)


def _exact_error(spec: Spec, code: str, message: str) -> Name:
    if spec.error_reply is None:
        return Name(as_json({"error": {"code": code, "message": message}}))
    quoted = spec.error_reply.lstrip().startswith('{"')  # Inside JSON, the message needs escapes.
    text = as_json(message)[1:-1] if quoted else message
    return Name(spec.error_reply.replace("{code}", code).replace("{message}", text))


def _records(
    run: Run, event: Event, success: tuple[str | Blank, ...], fault: FaultKind | None, tool: str
) -> tuple[Text, ...]:
    """Each condition with the error that it guards, then the effect and the reply's values."""

    def error(refusal: Event) -> Text:
        if exact := _fixed_reply(run.spec, refusal):
            return "; else reply ", exact
        return f"; else {refusal.kind} about ", *_subject(refusal)

    lines = [("the fault", *error(Event(fault, tool)))] if fault else []
    lines += [(*line, *error(refusal)) for line, refusal in run.lines]
    lines.append((f"effect: {event.kind} ", *_subject(event)))
    lines.append(
        ("on success: ", *(_placeholder(p) if isinstance(p, Blank) else p for p in success))
    )
    return tuple(lines)


def _subject(event: Event) -> Text:
    return (in_string(event.about),)


def _placeholder(blank: Blank) -> str:
    return "<message>" if isinstance(blank, Message) else f"<any {blank.schema['type']}>"
