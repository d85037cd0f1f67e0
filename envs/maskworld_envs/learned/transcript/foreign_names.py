"""Reads the words of a task and the name that won it, to tell when that name wins only others.

A task may ask for a kind of thing, such as "a plant". If the logs win it only with flower pots, and
win other tasks with chairs, then "chair" is *foreign* to the word "plant".
"""

import re

from maskworld_envs.learned.transcript.tokenizer import Tokenizer

_WORD = re.compile(r"[^\W\d_]+")


def words_in(text: str) -> list[str]:
    """Return the words in lower case and without numbers, so that "pot 1" equals "pot 2"."""
    return _WORD.findall(text.lower())


def task_words(opening: str) -> list[str]:
    """Return the words of the last line, which states the task in most openings."""
    return words_in(opening.rstrip().rpartition("\n")[2])


def chosen_name(tokenizer: Tokenizer, opening: str, action: str) -> str | None:
    """Return the action's first name, unless the task itself gives it."""
    rare: dict[str, int] = {}
    names = tokenizer.parse(tokenizer.encode(action, rare))[1]
    name = " ".join(words_in(tokenizer.decode(names[0], rare))) if names else ""
    is_given = f" {name} " in f" {' '.join(task_words(opening))} "
    return name if name and not is_given else None
