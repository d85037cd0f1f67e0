"""From what a policy wrote to a command."""

import re
from typing import NamedTuple

from maskworld_envs.text import Name

NAME = r"\S+ [0-9]+"
LONGEST_COMMAND = 120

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
_PATTERNS = {verb: re.compile(form.replace("{}", f"({NAME})")) for verb, form in FORMS.items()}


class Command(NamedTuple):
    verb: str
    names: tuple[Name, ...] = ()

    def __str__(self) -> str:
        return FORMS[self.verb].format(*self.names)


def parse(line: str) -> Command | None:
    """The command that `line` spells exactly, if it spells one."""
    verb = line.partition(" ")[0]
    if len(line) <= LONGEST_COMMAND and verb in FORMS and (hit := _PATTERNS[verb].fullmatch(line)):
        return Command(verb, tuple(map(Name, hit.groups())))
    return None


def tidy(action: str) -> str:
    """The command inside a policy's output, in ALFWorld's spelling. It never guesses a name."""
    text = action.lower()
    if "</think>" in text:
        before, _, after = text.rpartition("</think>")
        text = after if after.strip() else before.partition("<think>")[0]
    elif "<think>" in text:  # An unfinished thought is no action, whatever it mentions.
        text = text.partition("<think>")[0]
    if "<action>" in text:
        text = text.rpartition("<action>")[2].partition("</action>")[0]
    if "action:" in text:  # The rest of that line: a policy may go on to imagine its observation.
        text = text.rpartition("action:")[2].lstrip(" *\r\n").partition("\n")[0]
    text = " ".join(text.split())
    text = text.strip(" >*`\"'.!").replace(" the ", " ")
    if len(text) <= LONGEST_COMMAND and (old_form := _PUT.fullmatch(text)):
        return FORMS["move"].format(*old_form.groups())
    return text


_PUT = re.compile(rf"(?:put|move|place) ({NAME}) (?:in/on|on/in|in|on|into|onto|to) ({NAME})")
