"""Infers from a logged task's episodes what `complete_task` must be given: an answer, or "fail".

This reads the logs' prose, so it fails closed: where the signs disagree, the task is not served.
"""

import re
from collections.abc import Iterator, Sequence, Set
from decimal import Decimal
from typing import Any, NamedTuple

from maskworld_envs.learned.spec.calls import Call, ToolEpisode
from maskworld_envs.learned.spec.conventions import stems
from maskworld_envs.learned.spec.tasks import cues
from maskworld_envs.learned.spec.tasks.conversations import user_messages, user_words
from maskworld_envs.learned.spec.tasks.mentions import date_and_time
from maskworld_envs.tools.answers.comparing import Mentions
from maskworld_envs.tools.state import as_text

_MAX_VALUE_CHARS = 80
_COMPUTED = ""
"""This stands for the field of a number that no reply holds, such as a sum or a count."""
_LABELLED_LINE = re.compile(r"^[-\s]*(\w[\w ]{0,30}): +(\S.*?)\s*$", re.M)


class Answer(NamedTuple):
    value: Any
    chosen_fields: list[str]
    """If the winners told more than the answer, these are the fields that it consists of."""


def is_refused(
    episodes: Sequence[ToolEpisode],
    winners: Sequence[ToolEpisode],
    closing: Set[str],
    *,
    asks_for_a_change: bool,
) -> bool:
    """Return whether a task that changes nothing is a request to decline, and no question.

    The winners must all have handed it over, or else two of three signs must agree.
    """
    if winners and all(_hands_over(winner, closing) for winner in winners):
        return True
    has_truth = any(episode.trace.ground_truth for episode in episodes)
    signs = (
        asks_for_a_change,
        has_truth or not may_be_a_question(winners or episodes),
        bool(winners) and all(any(map(cues.is_refusal, _agent_texts(w))) for w in winners),
    )
    return sum(signs) >= 2


def may_be_a_question(episodes: Sequence[ToolEpisode]) -> bool:
    return any(cues.may_ask(text) for episode in episodes for text in user_messages(episode))


def inferred_answer(
    instruction: str, winners: Sequence[ToolEpisode], closing: Set[str]
) -> Answer | None:
    """Return what every winner told the user, and the user lacked. It is None if that is unclear.

    If the values are of several fields, only the fields that the request names count.
    """
    finals = [_final_words(winner, closing) for winner in winners]
    if not finals or any(map(cues.is_refusal, finals)):
        return None
    told = [_told_values(winner, final) for winner, final in zip(winners, finals, strict=True)]
    common = {value: field for value, field in told[0].items() if all(value in t for t in told)}
    fields, chosen = list(dict.fromkeys(common.values())), []
    if len(fields) > 1:
        topic = set(stems(instruction))
        fields = chosen = [field for field in fields if topic.intersection(stems(field)[-1:])]
    if cues.asks_for_an_amount(instruction) and _COMPUTED in common.values():
        fields, chosen = [_COMPUTED], ["number"] if chosen else []
    values = [value for value, field in common.items() if field in fields]
    is_a_list_of_one_field = len(fields) == 1 and fields != [_COMPUTED]
    if not values or not (is_a_list_of_one_field or len(values) == len(fields)):
        return None
    return Answer(values if len(values) > 1 else values[0], chosen)


def has_told(episode: ToolEpisode, answer: Any) -> bool:
    """Return whether the agent's messages, or its call of a tool at the end, hold the answer."""
    given = (as_text(call.args) for call in episode.calls[-1:])
    told = Mentions("\n".join([*_agent_texts(episode), *given]))
    return all(map(told.has, answer if isinstance(answer, list) else [answer]))


def last_call_of(winners: Sequence[ToolEpisode], tool: str) -> Call | None:
    """Return the winners' call of `complete_task`, if all made one, with the same arguments."""
    calls = [next((c for c in reversed(w.calls) if c.tool == tool), None) for w in winners]
    found = list(filter(None, calls))
    endings = {as_text([c.args.get("answer"), c.args.get("status") == "fail"]) for c in found}
    return found[0] if len(endings) == 1 and len(found) == len(winners) else None


def _hands_over(episode: ToolEpisode, closing: Set[str]) -> bool:
    return any(call.tool in closing and cues.is_hand_over(call.tool) for call in episode.calls)


def _agent_texts(episode: ToolEpisode) -> list[str]:
    return [message.text for message in episode.trace.dialogue if message.role != "user"]


def _final_words(episode: ToolEpisode, closing: Set[str]) -> str:
    """Return the agent's message after its last call, or else what it gave a closing tool."""
    trace = episode.trace
    said = [m.text for m in trace.dialogue if m.role != "user" and m.step == len(trace.steps)]
    given = [c.args for c in episode.calls[-1:] if c.tool in closing]
    return said[0] if said else "\n".join(as_text(value) for _, value in _fields(given, ""))


def _told_values(episode: ToolEpisode, message: str) -> dict[str | int | float, str]:
    """Return the values in the message that the user did not know, each with its field."""
    told, known = Mentions(message), Mentions(user_words(episode))
    found: dict[str | int | float, str] = {}
    for call in episode.calls:
        for field, whole in _fields(call.reply, call.tool) if call.error is None else ():
            if len(as_text(whole)) <= _MAX_VALUE_CHARS:
                value = next(filter(told.has, [whole, *date_and_time(whole)]), None)
                if value is not None:
                    found[value] = field
    # A number that is only part of another value, as a day is of a date, was not told by itself.
    parts = {n for value in found if isinstance(value, str) for n in _numbers_inside(value)}
    found = {v: f for v, f in found.items() if isinstance(v, str) or Decimal(str(v)) not in parts}
    shown = Mentions(" ; ".join(map(as_text, found)))
    for number in told.numbers:
        value = int(number) if number == int(number) else float(number)
        if not shown.has(value):
            found[value] = _COMPUTED
    return {value: field for value, field in found.items() if not known.has(value)}


def _numbers_inside(text: str) -> list[Decimal]:
    return [] if text.lstrip("-").replace(".", "").isdigit() else Mentions(text).numbers


def _fields(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each value of a reply with the name of its field, also from labelled lines."""
    if isinstance(value, dict):
        for key, inner in value.items():
            is_a_name = not key.isidentifier() and not key.islower()  # It maps names to values.
            yield from [("name", key)] * is_a_name
            yield from _fields(inner, name if is_a_name else key)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, name)
    elif value is not None and not isinstance(value, bool):
        yield name, value
        if isinstance(value, str) and "\n" in value:
            yield from _LABELLED_LINE.findall(value)
