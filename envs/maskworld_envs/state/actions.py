"""Parses an action, whether it is a tool call or a sentence, into a kind and arguments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from maskworld.actions import final_answer, labelled_action, starts_with_label
from maskworld_envs.core.stored_actions import Version1Action
from maskworld_envs.tools.runtime.calls import BadCallError, read_call

_ARTICLES_AND_PREPOSITIONS = (
    "a an the and at by down for from in inside into off on onto out to up using with"
)
LINKING_WORDS = frozenset(_ARTICLES_AND_PREPOSITIONS.split())
MAX_ARGUMENTS = 4
_WORD = re.compile(r"\w+(?:[-.]\w+)*")
_INSIDE_A_TOKEN = re.compile(r"\w\w|\d\.\d")


@dataclass(frozen=True)
class Action:
    text: str
    """The text is normalised, so it is the same for every way of writing one call."""
    kind: str
    """This is the tool's name, or the sentence's verb."""
    arguments: dict[str, Any]
    """For a sentence, these are the phrases between its linking words, keyed "1", "2" etc."""
    template: tuple[str, ...] | None
    """This is the sentence with keys for arguments, as in `put 1 in 2`. A tool call has None."""


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def occurrences(value: str, text: str) -> list[int]:
    """Return the offsets at which `value` occurs in `text` without cutting a word or a number."""

    def cuts(at: int) -> bool:
        spans = ((at - 1, at + 1), (at - 1, at + 2), (at - 2, at + 1))
        return at < len(text) and any(
            start >= 0 and _INSIDE_A_TOKEN.fullmatch(text, start, end) for start, end in spans
        )

    found, at = [], text.find(value) if value else -1
    while at >= 0:
        if not cuts(at) and not cuts(at + len(value)):
            found.append(at)
        at = text.find(value, at + 1)
    return found


def read_action(text: str, tools: Sequence[dict[str, Any]] = ()) -> Action:
    """Parse the text as a tool call if it is one, and otherwise as a sentence.

    `tools`, in OpenAI's format, give the types of arguments that are written as bare text.
    """
    functions = (tool["function"] for tool in tools if isinstance(tool.get("function"), dict))
    schemas = {str(f.get("name")): f.get("parameters") or {} for f in functions}
    try:
        call = read_call(text, strict=False, schemas=schemas)
    except BadCallError:
        return _parse_sentence(
            text.strip() if isinstance(text, Version1Action) else _extract_command(text)
        )
    call = call._replace(arguments=dict(sorted(call.arguments.items())))
    return Action(str(call), call.name, call.arguments, None)


def _extract_command(text: str) -> str:
    """Return the command in a policy's answer.

    Any text can be an action here, so a label such as `Action:` counts only if the answer starts
    with a label.
    """
    answer = final_answer(text)
    labelled = labelled_action(answer) if starts_with_label(answer) else None
    return answer if labelled is None else labelled


def _parse_sentence(text: str) -> Action:
    verb, *rest = text.split() or [""]
    template, phrases = [verb], list[list[str]]()
    in_phrase = False
    for word in rest:
        if len(phrases) < MAX_ARGUMENTS and set(word.split("/")) <= LINKING_WORDS:
            template.append(word)
            in_phrase = False
        elif in_phrase:
            phrases[-1].append(word)
        else:
            phrases.append([word])
            template.append(str(len(phrases)))
            in_phrase = True
    arguments = {str(number): " ".join(phrase) for number, phrase in enumerate(phrases, start=1)}
    return Action(text, verb, arguments, tuple(template))
