"""Reads the words of a task and the name that won it, to tell when that name is foreign to it.

A task may ask for a kind of thing, such as "a plant". If the logs win many such tasks, and only
with flower pots, then any other name that they know, such as "chair", is *foreign* to "plant".
"""

import re

from maskworld_envs.audit.commands import mentions_in
from maskworld_envs.learned.transcript.tokenizer import Tokenizer
from maskworld_envs.learned.transcript.words import task_line

_WORD = re.compile(r"[^\W\d_]+")


def words_in(text: str) -> list[str]:
    """Return the words in lower case and without numbers, so that "pot 1" equals "pot 2"."""
    return _WORD.findall(text.lower())


def task_words(opening: str) -> list[str]:
    return words_in(task_line(opening))


def chosen_name(tokenizer: Tokenizer, opening: str, action: str) -> str | None:
    """Return the action's first name, unless the task gives it or the logs hardly know it."""
    unknown: dict[str, int] = {}
    tokenizer.encode(action, unknown)
    mentions = mentions_in(action)
    words = words_in(mentions[0].name) if mentions else []
    if not words or words[-1] in task_words(opening) or unknown.keys() & words:
        return None
    return " ".join(words)
