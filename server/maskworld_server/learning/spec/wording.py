"""Learns how the logs word their errors, so that guessed errors read alike."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call, texts_in
from maskworld_envs.learned.spec.episodes import message_in
from maskworld_envs.tools.expressions.evaluator import parse, source_of
from maskworld_envs.tools.state import as_json
from maskworld_server.learning.spec.program import Step

_MESSAGE = "{message}"


class Wording:
    """The style of the logged errors: the reply around a message, capitals and full stops."""

    def __init__(self, calls: Sequence[Call]) -> None:
        refused = list({(call.tool, call.error): call for call in calls if call.error}.values())
        forms = Counter(filter(None, map(_form, refused)))
        self.form = max(forms, key=forms.__getitem__, default=None)
        """This becomes the spec's `error_reply`, such as `Error: {message}`."""
        messages = list(filter(None, (self.message_of(call) for call in refused)))
        self._is_capitalised = 2 * sum(text[0].isupper() for text in messages) > len(messages)
        self._has_full_stop = 2 * sum(text.endswith(".") for text in messages) > len(messages)

    def message_of(self, call: Call) -> str | None:
        """Return the error's message, if the reply has the usual form around it."""
        if self.form is None or _form(call) != self.form:
            return None
        return (
            call.text.removeprefix(self.form.removesuffix(_MESSAGE))
            if _is_plain_text(call)
            else message_in(call.reply)
        )

    def invent(self, subject: str, predicate: str) -> Step:
        """Make an error such as `Order not found.`, in the style of the logged ones."""
        capital = self._is_capitalised
        words = ["ID" if word == "id" and capital else word for word in conventions.stems(subject)]
        message = " ".join([*words, predicate]) + ("." if self._has_full_stop else "")
        message = re.sub("[{}]", "", message)
        return {"error": message[0].upper() + message[1:] if capital else message}


def as_template(source: str) -> str | None:
    """Rewrite a text expression as the template of a step's `error`, or return None."""
    match tree := parse(source):
        case ast.Constant(value=str(text)):
            return text.replace("{", "{{").replace("}", "}}")
        case ast.JoinedStr(values=parts):
            return "".join(
                f"{{{source_of(part.value)}}}"
                if isinstance(part, ast.FormattedValue)
                else _text(part)
                for part in parts
            )
    return None if set(source) & set("{}") else f"{{{source_of(tree)}}}"


def reworded(wording: Step, replacements: dict[str, str]) -> Step:
    """Replace whole words in an error. A capitalised word stays capitalised."""
    [(key, text)] = wording.items()
    table = replacements | {old.capitalize(): new.capitalize() for old, new in replacements.items()}
    pattern = "|".join(map(re.escape, sorted(table, key=len, reverse=True)))
    return {key: re.sub(rf"(?<![\w.])({pattern})(?!\w)", lambda hit: table[hit[1]], text)}


def _text(constant: Any) -> str:
    return str(constant.value)


def _is_plain_text(call: Call) -> bool:
    return call.notation == "text"


def _form(call: Call) -> str | None:
    """Return the reply with `{message}` in place of its message.

    Return None for a structured reply that is not JSON, or that also quotes the arguments.
    """
    if _is_plain_text(call):
        prefix, colon, _ = call.text.partition(": ")
        return f"{prefix}: {_MESSAGE}" if colon and " " not in prefix else _MESSAGE
    quoted = as_json(message_in(call.reply))
    if call.notation != "json" or quoted not in call.text or call.given & texts_in(call.reply):
        return None
    return call.text.replace(quoted, f'"{_MESSAGE}"')
