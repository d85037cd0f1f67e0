"""Parses a policy's output into a household command."""

import re
from functools import lru_cache
from typing import NamedTuple

from maskworld.actions import final_answer, labelled_action, quotes_command
from maskworld_envs.core.stored_actions import Version1Action
from maskworld_envs.core.text import Name

NAME = r"\S+ [0-9]+"
MAX_COMMAND_CHARS = 120

FORMS = {
    "look": "look",
    "inventory": "inventory",
    "help": "help",
    "go": "go to {}",
    "open": "open {}",
    "close": "close {}",
    "examine": "examine {}",
    "use": "use {}",
    "take": "take {} from {}",
    "move": "move {} to {}",
    "clean": "clean {} with {}",
    "heat": "heat {} with {}",
    "cool": "cool {} with {}",
    "slice": "slice {} with {}",
}
PLACE_VERBS = ("go", "open", "close")
"""The only argument of these verbs is a receptacle."""
_PATTERNS = {verb: re.compile(form.replace("{}", f"({NAME})")) for verb, form in FORMS.items()}
_PREPOSITION = "(?:in|on|into|onto|inside|to)"
_PUT = re.compile(
    rf"(?:put|move|place) ({NAME}) {_PREPOSITION}(?:(?: ?/ ?| or ){_PREPOSITION})? ({NAME})"
)
# ReAct's own ALFWorld prompts put `>` before each action, and before each `think:`.
_PROMPTED_LINE = re.compile(r"^> ?(?! ?think:)(.+)", re.MULTILINE)


class Command(NamedTuple):
    verb: str
    names: tuple[Name, ...] = ()

    def __str__(self) -> str:
        return FORMS[self.verb].format(*self.names)


def parse(line: str) -> Command | None:
    """Return the command that `line` spells exactly, or None if it spells none."""
    return _parse(line) if len(line) <= MAX_COMMAND_CHARS else None


@lru_cache(maxsize=8192)  # Rooms share their names, so policies write the same lines often.
def _parse(line: str) -> Command | None:
    verb = line.partition(" ")[0]
    if verb in FORMS and (hit := _PATTERNS[verb].fullmatch(line)):
        return Command(verb, tuple(map(Name, hit.groups())))
    return None


def tidy(action: str) -> str:
    """Extract the first command from a policy's output, in ALFWorld's spelling. Guess no names."""
    if isinstance(action, Version1Action):
        return action.command()
    if quotes_command(action):
        return ""
    answer = final_answer(action).lower()
    first_line, _, rest = answer.partition("\n")
    # The prompt may have supplied the first label. Two bare commands are a plan: take neither.
    if rest and parse(first := _normalize(first_line)):
        second_line = rest.lstrip().partition("\n")[0]
        if not parse(_normalize(second_line)):
            return first
    if (labelled := labelled_action(answer)) is not None:
        return _normalize(labelled.removeprefix("```").lstrip().partition("\n")[0])
    if answer.lstrip("> ").startswith("think:") and (prompted := _PROMPTED_LINE.search(answer)):
        return _normalize(prompted[1])
    return _normalize(answer)


def parse_error(line: str) -> str:
    """Explain why `line` is not a command, for `info["reason"]`."""
    # Older ALFWorld releases, and the prompts written for them, say `put` for `move`.
    command = parse(tidy(line))
    if command and command.verb == "move":
        return f"that is no command; write `{command}`"
    if line[:4].lower() == "put ":
        return f"that is no command; write `{FORMS['move'].format('OBJECT', 'RECEPTACLE')}`"
    return "that is no command; try `help`"


def _normalize(text: str) -> str:
    text = " ".join(text.split()).strip(" >*`\"'.!").replace(" the ", " ")
    if len(text) <= MAX_COMMAND_CHARS and (old_form := _PUT.fullmatch(text)):
        return FORMS["move"].format(*old_form.groups())
    return text
