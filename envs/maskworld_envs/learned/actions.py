"""An action's kind and arguments, whether it is a tool call or a sentence."""

import re
from dataclasses import dataclass
from typing import Any

from maskworld_envs.tools.calls import BadCallError, read_call

_ARTICLES_AND_PREPOSITIONS = (
    "a an the and at by down for from in inside into off on onto out to up using with"
)
LINKING_WORDS = frozenset(_ARTICLES_AND_PREPOSITIONS.split())
MOST_ARGUMENTS = 4
_WORD = re.compile(r"\w+(?:[-.]\w+)*")


@dataclass(frozen=True)
class Action:
    text: str
    """The same for every way of writing one call."""
    kind: str
    """The tool, or the verb."""
    arguments: dict[str, Any]
    """A sentence's are its runs of other words, under the keys "1", "2" and so on."""
    outline: tuple[str, ...] | None
    """A sentence's words, with each argument's key in its place. None for a call."""


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def read_action(text: str) -> Action:
    try:
        call = read_call(text, strict=False)
    except BadCallError:
        return _sentence(text.strip())
    call = call._replace(arguments=dict(sorted(call.arguments.items())))
    return Action(str(call), call.name, call.arguments, None)


def _sentence(text: str) -> Action:
    verb, *rest = text.split() or [""]
    outline, runs = [verb], list[list[str]]()
    in_run = False
    for word in rest:
        if len(runs) < MOST_ARGUMENTS and set(word.split("/")) <= LINKING_WORDS:
            outline.append(word)
            in_run = False
        elif in_run:
            runs[-1].append(word)
        else:
            runs.append([word])
            outline.append(str(len(runs)))
            in_run = True
    arguments = {str(number): " ".join(run) for number, run in enumerate(runs, start=1)}
    return Action(text, verb, arguments, tuple(outline))
