"""What a logged task requires besides its final state: an answer or a refusal, and a lookup."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import Any

from maskworld_envs.learned.spec.calls import Call, ToolEpisode, texts_in
from maskworld_envs.learned.spec.conventions import stems
from maskworld_envs.learned.spec.tasks.conversations import user_words
from maskworld_envs.tools import language
from maskworld_envs.tools.conversation import Fact
from maskworld_envs.tools.runtime.telling import mentions, numbers_in
from maskworld_envs.tools.state import Records, ToolGoal, as_text

_MAX_FACTS = 3
_MAX_FACT_CHARS = 80
_MAX_RIVALS = 30
_RIVALS_PER_TOLERATED = 4
_MIN_SUBJECT_CHARS = 3
_MAX_EXTRA_CHARS = 30
_HOW_MANY = re.compile(r"\bhow (?:many|much)\b|\b(?:count|number of|total)\b", re.I)


def inferred_facts(
    instruction: str, winners: Sequence[ToolEpisode], records: Records
) -> list[Fact]:
    """For a question: the values that every winner told the user, and that the user lacked."""
    if not winners or not language.asks_for_information(instruction):
        return []
    told = [_told_values(winner) for winner in winners]
    common = {value: field for value, field in told[0].items() if all(value in t for t in told)}
    topic = set(stems(instruction))
    asked_for = [value for value, field in common.items() if topic.intersection(stems(field)[-1:])]
    if _HOW_MANY.search(instruction):
        computed = [value for value, field in common.items() if not field]
        asked_for = computed or [v for v in asked_for or common if numbers_in(v) == [v]]
    values = asked_for or [value for value, field in common.items() if field]
    if len(values) > _MAX_FACTS and not asked_for:
        return []
    innocent = "\n".join(text for w in winners for text in (user_words(w), *_agent_texts(w)))
    return [_fact(value, common[value], records, innocent) for value in values]


def all_declined(winners: Sequence[ToolEpisode], closing: Set[str]) -> bool:
    return all(
        any(call.tool in closing for call in winner.calls)
        or any(map(language.is_refusal, _agent_texts(winner)))
        for winner in winners
    )


def lookup_goal(
    episodes: Sequence[ToolEpisode], winners: Sequence[ToolEpisode], lookups: Set[str]
) -> tuple[ToolGoal, Call] | None:
    """A check that the agent has looked into the request, and a logged call that passes it.

    The lookup must be about something that the user named, if all the winners' were.
    """
    calls = {e: [c for c in e.calls if c.tool in lookups and c.error is None] for e in episodes}
    witnesses = [winner for winner in winners if calls[winner]] or [e for e in calls if calls[e]]
    if not witnesses:
        return None
    named = {episode: _named_by_the_user(episode, calls[episode]) for episode in episodes}
    if not all(named[witness] for witness in witnesses):
        tools = sorted({call.tool for witness in witnesses for call in calls[witness]})
        check = "any(call.name in lookups for call in calls)"
        return ToolGoal(checks=[check], values={"lookups": tools}), calls[witnesses[0]][0]
    subjects = sorted({subject for found in named.values() for subject in found})
    # The bound on length stops a policy from pasting the whole request into a search.
    is_relevant = (
        f"any(subject in lower(str(v)) and len(str(v)) <= len(subject) + {_MAX_EXTRA_CHARS} "
        "for subject in subjects for v in values(call.arguments))"
    )
    goal = ToolGoal(
        checks=[f"any(call.name in lookups and {is_relevant} for call in calls)"],
        values={"lookups": sorted(lookups), "subjects": subjects},
    )
    return goal, next(iter(named[witnesses[0]].values()))


def _named_by_the_user(episode: ToolEpisode, calls: Sequence[Call]) -> dict[str, Call]:
    words = user_words(episode)
    return {
        text.lower(): call
        for call in calls
        for text in sorted(texts_in(call.args))
        if len(text) >= _MIN_SUBJECT_CHARS and mentions(words, text)
    }


def _agent_texts(episode: ToolEpisode) -> list[str]:
    return [message.text for message in episode.trace.dialogue if message.role != "user"]


def _told_values(episode: ToolEpisode) -> dict[str, str]:
    """The new values in the message after the last call, each with the field that it is from.

    A number that no reply holds was computed, and has no field.
    """
    trace, known = episode.trace, user_words(episode)
    final = (m.text for m in trace.dialogue if m.role != "user" and m.step == len(trace.steps))
    answer, found = next(final, ""), {}
    for call in episode.calls:
        for field, value in _fields(call.reply, call.tool) if call.error is None else ():
            text = as_text(int(value) if isinstance(value, float) and value.is_integer() else value)
            if 0 < len(text) <= _MAX_FACT_CHARS and mentions(answer, text):
                found[text] = field
    shown = "\n".join(found)
    found |= {number: "" for number in numbers_in(answer) if not mentions(shown, number)}
    return {text: field for text, field in found.items() if not mentions(known, text)}


def _fields(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from _fields(inner, inner_name)
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, name)
    elif value is not None and not isinstance(value, bool):
        yield name, value


def _fact(value: str, field: str, records: Records, innocent: str) -> Fact:
    """Its rivals are the field's other values, so that a list of them all is no answer."""
    columns: dict[str, dict[str, None]] = defaultdict(dict)
    for name, table in records.items():
        for column, other in _fields(list(table.values()), name):
            columns[column][as_text(other)] = None
    rivals = [other for other in columns[field] if other and not mentions(innocent, other)]
    rivals = rivals[:_MAX_RIVALS]
    return Fact(value=value, rivals=rivals, tolerance=len(rivals) // _RIVALS_PER_TOLERATED)
