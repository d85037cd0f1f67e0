"""Migrates the tasks that earlier releases stored, whose goals judged the agent's prose."""

import re
from typing import Any

from maskworld_envs.tools import language
from maskworld_envs.tools.conversation import Conversation

_TALKING_CLAUSE = re.compile(r" or answered_questions >= \d+")
_MIN_SIMILARITY_TO_THE_BRIEF = 0.85
_IN_PLACE_OF_THE_BRIEF = "Please finish what I asked for."


def migrated_goal(goal: dict[str, Any]) -> dict[str, Any]:
    """Turn the values to `tell` into the `answer`, and let no talk stand in for a lookup."""
    match goal:
        case {"tell": list(facts)} if all(isinstance(f, dict) and "value" in f for f in facts):
            goal = {key: value for key, value in goal.items() if key != "tell"}
            if values := [fact["value"] for fact in facts]:
                goal["answer"] = values if len(values) > 1 else values[0]
    match goal:
        case {"checks": list(checks)} if all(isinstance(check, str) for check in checks):
            return goal | {"checks": [_TALKING_CLAUSE.sub("", check) for check in checks]}
    return goal


def migrated_state(state: dict[str, Any]) -> dict[str, Any]:
    """Drop the conversation's `single_turn`, under which even a question ended the episode."""
    match state:
        case {"conversation": {"single_turn": _, **conversation}}:
            return state | {"conversation": conversation}
    return state


def without_the_brief(conversation: Conversation) -> Conversation:
    """Replace the last turn if it is the user's brief, put in the first person."""
    if not conversation.brief or not conversation.turns or conversation.turns[-1].prompt:
        return conversation
    *others, last = conversation.turns
    if language.similarities(conversation.brief, [last.text])[0] < _MIN_SIMILARITY_TO_THE_BRIEF:
        return conversation
    last = last.model_copy(update={"text": _IN_PLACE_OF_THE_BRIEF})
    return conversation.model_copy(update={"turns": [*others, last]})
