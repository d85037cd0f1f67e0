"""A call's reply, for a success or a failure, with blanks for what a model is to write."""

import json
from typing import Any, NamedTuple

from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Name
from maskworld_envs.tools.naming import words_of
from maskworld_envs.tools.rendering.messages import message_for, notice_for
from maskworld_envs.tools.rendering.response_template import (
    Blank,
    TemplateBuilder,
    filled,
    in_string,
    json_pieces,
)
from maskworld_envs.tools.runtime.calls import Signature
from maskworld_envs.tools.runtime.interpreter import Event, Interpreter
from maskworld_envs.tools.schemas.normalising import Schema, plain
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import as_json

_RENDERING_COST = 12
_RENDERING_GRANT = 200
"""A reply gets this many units for each unit of state that it shows, to validate and print it."""
_READING_VERBS = {"get", "find", "search", "list", "read", "show", "fetch", "check", "view"}


class Reply(NamedTuple):
    """A reply both as text and as a JSON value, with blanks where a model writes."""

    pieces: tuple[str | Blank, ...]
    """The text, with a blank wherever a model writes."""
    template: Any = None
    """The response template, or None if the reply is plain text that must match exactly."""

    def with_notice(self, conditions: Conditions) -> "Reply":
        """Add an irrelevant `notice` field to the reply, as steering's `noise` asks."""
        notice = notice_for(conditions)
        pieces = (*self.pieces[:-1], ', "notice": "', notice, '"', "}")
        return Reply(pieces, self.template | {"notice": notice})


def success_reply(
    interpreter: Interpreter, signature: Signature, event: Event, conditions: Conditions
) -> Reply:
    tool, arguments = interpreter.spec.tools[signature.name], interpreter.names["args"]
    template = interpreter.evaluator.value(tool.reply)
    weight = interpreter.budget.weigh(template)
    interpreter.budget.grant(_RENDERING_GRANT * min(weight, interpreter.weight_read))
    interpreter.budget.spend(_RENDERING_COST * weight)
    if tool.reply is None or (signature.output and template is not None):
        builder = TemplateBuilder(
            interpreter, arguments, conditions.invents, message_for(event, conditions)
        )
        call_key = signature.name + json.dumps(arguments, sort_keys=True)
        schema = signature.output or _default_output(signature.name)
        template = builder.build(template, schema, call_key, signature.name)
    if tool.plain and isinstance(template, str):
        return Reply((Name(template),))
    return Reply(tuple(json_pieces(template)), template)


def has_room_for_notice(success: Reply, signature: Signature) -> bool:
    """Whether the reply is an object that can take a `notice` field and still fit its schema."""
    is_open = plain(signature.output or {}).get("additionalProperties", True) is True
    is_object = isinstance(success.template, dict) and len(success.pieces) > 1
    return is_open and is_object and "notice" not in success.template


def failure_reply(spec: Spec, refusal: Event, conditions: Conditions) -> Reply:
    if fixed := fixed_error(spec, refusal):
        return Reply((fixed,))
    message = message_for(refusal, conditions)
    pieces = ('{"error": {"code": "', refusal.kind, '", "message": "', message, '"}', "}")
    return Reply(pieces, {"error": {"code": refusal.kind, "message": message}})


def fixed_error(spec: Spec, refusal: Event) -> Name | None:
    """Return the whole error text if the spec fixes its wording, or None if a model words it."""
    if refusal.reply is not None:
        return Name(refusal.reply)
    if refusal.exact is None and spec.error_reply is None:
        return None
    return error_text(
        spec, refusal.kind, refusal.exact or filled(message_for(refusal, Conditions()))
    )


def error_text(spec: Spec, code: str, message: str) -> Name:
    if spec.error_reply is None:
        return Name(as_json({"error": {"code": code, "message": message}}))
    is_json = spec.error_reply.lstrip().startswith(('{"', '"'))
    text = in_string(message) if is_json else message
    return Name(spec.error_reply.replace("{code}", code).replace("{message}", text))


def _default_output(tool: str) -> Schema:
    """Return the schema of a tool that declares none: a message, and a result if it reads."""
    verb, *rest = words_of(tool) or [""]
    result: Schema = {"_".join(rest) or "result": {}} if verb in _READING_VERBS else {}
    return {"type": "object", "properties": result | {"message": {"type": "string"}}}
