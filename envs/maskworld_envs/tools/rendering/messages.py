"""Writes a tool's message from a template, and checks a model's message against its event."""

import re
from collections.abc import Iterable

from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import has_repetition
from maskworld_envs.tools.rendering.response_template import Message, in_string
from maskworld_envs.tools.rendering.templates import LEXICON, NOTICES, REFUSALS, SUCCESSES
from maskworld_envs.tools.runtime.interpreter import Event

_TOKEN = re.compile(r"[\w.@+-]+")
_DIGIT_OR_AT = re.compile(r"[\d@]")


def message_for(event: Event, conditions: Conditions) -> Message:
    phrasing = SUCCESSES.get(event.kind) or REFUSALS[event.kind]
    return Message(event, phrasing.render(conditions, in_string(event.about)))


def canonical_forms(events: Iterable[Event]) -> tuple[str, ...]:
    """Return a sample message for each kind of event, as `not_found about X: There is no X.`"""
    forms = {event.kind: SUCCESSES.get(event.kind) or REFUSALS[event.kind] for event in events}
    return tuple(f"{kind} about X: {form.canonical.format('X')}" for kind, form in forms.items())


def notice_for(conditions: Conditions) -> Message:
    return Message(None, (conditions.rng("detail").choice(NOTICES),))


def message_problem(text: object, event: Event | None, known: str) -> str | None:
    """Say what is wrong with a message about `event`, or return None.

    The message must name the event's subject, and claim that event and no other. It may hold only
    those numbers, ids and addresses that the text `known` has. With no event it is a notice, which
    must claim nothing.
    """
    if not isinstance(text, str) or not text.strip():
        return "a message is empty"
    rest = text.lower()
    if event and (about := event.about.lower()):
        whole = rf"(?<!\w){re.escape(about)}(?!\w)"
        # A large model may reorder the words: "the playlist with id 7".
        for part in [about] if re.search(whole, rest) else about.split():
            rest, count = re.subn(rf"(?<!\w){re.escape(part)}(?!\w)", "@", rest, count=1)
            if not count:
                return f"the message leaves out `{part}`"
    strays = _literals(rest) - {"@"}
    if strays and (strays := strays - _literals(known.lower())):
        return f"the message makes up `{min(strays)}`"
    subject_repeats = event is not None and has_repetition(event.about)
    if (has_repetition(text) and not subject_repeats) or "\ufffd" in rest:
        return "the message is garbled"

    said = LEXICON.claims(rest)
    if event is None:
        return f"the notice is about the call: {min(said)}" if said else None
    # A tool with no declared effect may be said to have done anything.
    right = set(SUCCESSES) if event.kind == "done" else {event.kind}
    if not said & right:
        return f"the message does not say: {event.kind}"
    implied = "done" if event.kind in SUCCESSES else "failure"
    if extra := said - right - {implied}:
        return f"the message wrongly says: {min(extra)}"
    return None


def _literals(text: str) -> set[str]:
    """Return the text's numbers, ids and addresses."""
    return {token.strip(".") for token in set(_TOKEN.findall(text)) if _DIGIT_OR_AT.search(token)}
