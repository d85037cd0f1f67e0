"""Checks and repairs what a model wrote in the blanks of a tool's reply."""

import json
from dataclasses import replace

from maskworld_envs.core.text import Canvas, has_repetition
from maskworld_envs.tools.customer.turns import with_user_message
from maskworld_envs.tools.expressions.scope import MAX_NUMBER
from maskworld_envs.tools.rendering.messages import message_problem
from maskworld_envs.tools.rendering.response_template import (
    Invented,
    Message,
    blanks,
    filled,
    hole_for,
)
from maskworld_envs.tools.rendering.templates import LEXICON
from maskworld_envs.tools.schemas.validation import Validator
from maskworld_envs.tools.state import ToolState, as_json
from maskworld_envs.tools.turns import ToolTurn


def problem_with(turn: ToolTurn, observation: str) -> str | None:
    """Say how a model's reply changes a pinned value or misreports the call, if it does."""
    if turn.reply.template is None:
        return None if observation == turn.rules_text else "it is not the declared reply"
    try:
        found = list(blanks(turn.reply.template, json.loads(observation)))
    except (ValueError, RecursionError) as error:
        return str(error)
    known = f"{turn.call} {as_json(filled(turn.reply.template))}"
    for blank, value in found:
        if isinstance(blank, Message):
            if problem := message_problem(value, blank.event, known if blank.event else ""):
                return problem
        elif not _is_sound(value, blank):
            return f"the invented value {as_json(value)[:80]} does not fit its field"
    return None


def pinned_canvas(turn: ToolTurn) -> Canvas:
    """Pin each message's facts, and replace each invented value by the seeded generator's."""
    canvas: Canvas = ()
    for piece in turn.reply.pieces:
        if isinstance(piece, Message):
            canvas += LEXICON.pin_facts(piece.wording, "string")
        else:
            canvas += hole_for(piece)[1] if isinstance(piece, Invented) else (piece,)
    return canvas


def remembering(turn: ToolTurn, answer: str) -> ToolState:
    """Return the next state, with the values or the user's message that the answer made up."""
    if not any(isinstance(piece, Invented) for piece in turn.reply.pieces):
        return with_user_message(turn.after, answer)
    found = blanks(turn.reply.template, json.loads(answer))
    invented = {blank.memory: value for blank, value in found if isinstance(blank, Invented)}
    return replace(turn.after, invented={**turn.after.invented, **invented})


def _is_sound(value: object, blank: Invented) -> bool:
    """Whether a model's invented value fits its schema, and is neither garbled nor absurd."""
    if isinstance(value, str) and _is_garbled(value):
        return False
    is_finite = not isinstance(value, float) or abs(value) < MAX_NUMBER
    return is_finite and Validator(blank.schema).is_valid(value)


def _is_garbled(text: str) -> bool:
    return not text.strip() or has_repetition(text) or "\N{REPLACEMENT CHARACTER}" in text
