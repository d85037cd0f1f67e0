"""Reads what a tool does, in words, from its name and its description."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from maskworld_envs.tools import naming
from maskworld_envs.tools.composing.operations import Operation
from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.verbs import VERBS

_PREPOSITIONS = naming.word_set("to from for on in into of with by as at")
_FILLER = naming.word_set("a an the my new given specified specific existing single or and")
_MAX_DESCRIBED_WORDS = 3


class Action(NamedTuple):
    """An action has the parts of a name such as `add_user_to_channel`. Only the verb is sure."""

    verb: str
    thing: str = ""
    preposition: str = ""
    place: str = ""


def action_of(
    operation: Operation, operations: Sequence[Operation], description: str, noun: str
) -> Action:
    """Return the action in the tool's name, or in its description if the name has no verb.

    A word before the `noun` of the tool's records is a verb, even if it is an unusual one.
    """
    words = _name_words(operation, operations)
    said = re.findall(r"[a-z]+", re.split(r"[.,;:(\n]", description.lower())[0])
    described_verb = singular(said[0]) if said else ""
    verbs = (at for at, word in enumerate(words) if word in VERBS or word == described_verb)
    if (start := next(verbs, None)) is not None:
        action = _parsed(words[start:])
        is_a_name = f" {action.place.title()}" in description
        return action._replace(place=action.place.title()) if is_a_name else action
    is_of_the_noun = [word in words_of(noun) for word in words]
    if operation.effect != "create" and is_of_the_noun == [False, True]:
        return Action(words[0], noun)
    if described_verb in VERBS:
        action = _parsed([described_verb, *said[1:]])
        if len(action.thing.split()) <= _MAX_DESCRIBED_WORDS:
            return Action(action.verb, action.thing)
    return _parsed(words)


def is_about(words: str, noun: str) -> bool:
    """Return whether both name the same kind of thing, as "direct messages" and "message" do."""
    ends = [[singular(word) for word in words_of(text)[-1:]] for text in (words, noun)]
    return bool(words) and ends[0] == ends[1]


def _name_words(operation: Operation, operations: Sequence[Operation]) -> list[str]:
    """Return the words of the tool's branch, such as `create`, or of its name without the app."""
    for value in operation.fixed.values():
        words = words_of(str(value))
        if value not in operation.assignments.values() and words and words[0] in VERBS:
            return words
    words = words_of(operation.tool.rpartition(".")[2]) or [operation.effect]
    namesakes = {other.tool for other in operations if words_of(other.tool)[:1] == words[:1]}
    starts_with_the_app = len(words) > 1 and len(namesakes) > 1 and words[0] not in VERBS
    return words[1:] if starts_with_the_app else words


def _parsed(words: Sequence[str]) -> Action:
    verb, *rest = words
    if rest[:1] == ["or"]:  # As in `create_or_update_file`.
        rest = rest[2:]
    rest = [word for word in rest if word not in _FILLER]
    thing = list(takewhile(lambda word: word not in _PREPOSITIONS, rest))
    preposition, *place = rest[len(thing) :] or [""]
    if preposition in ("by", "with"):  # These say how the tool is called, as in `get_pet_by_id`.
        return Action(verb, " ".join(thing))
    return Action(verb, " ".join(thing), preposition, " ".join(place))
