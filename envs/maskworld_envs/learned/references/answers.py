"""Defines the language that the model answers in.

    ⟦changed⟧You move the ⟦name 1⟧ to the ⟦name 2⟧.⟦remove⟧⟦thing 1⟧⟦put⟧⟦thing 1⟧⟦,⟧⟦thing 2⟧

A verdict comes first, then the observation, then the edits. Any other mark is a reference, which
stands for a piece of the action or the state. Plain text alone is an answer too.
"""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple, cast, get_args

from maskworld_envs.core.text import Text
from maskworld_envs.learned.references.edits import OPERATIONS, Edit
from maskworld_envs.state.actions import occurrences
from maskworld_envs.traces.trace import reads_as_refusal

Verdict = Literal["refused", "unchanged", "changed"]

_MARK = re.compile("⟦([^⟦⟧]*)⟧")
_NEXT_OPERAND = ","
_BRACKET = "["
_CHARACTER_COST = 3
"""`delexicalize` minimizes a cost. A literal character costs this, and a reference costs 1."""


class Prediction(NamedTuple):
    """A prediction is a parsed answer. `problem` says what is wrong with a malformed one."""

    verdict: Verdict
    observation: str
    edits: list[Edit]
    problem: str | None = None


def mark(label: str) -> str:
    return f"⟦{label}⟧"


def write(prediction: Prediction, references: Mapping[str, str]) -> Text:
    """Write a prediction in the answer language, with references wherever they fit."""
    parts = [mark(prediction.verdict), *delexicalize(prediction.observation, references)]
    for name, *operands in prediction.edits:
        for index, operand in enumerate(operands):
            parts += [mark(_NEXT_OPERAND if index else name), *delexicalize(operand, references)]
    return tuple(parts)


def read(answer: str, references: Mapping[str, str]) -> Prediction:
    """Parse an answer. A malformed one does not raise, but comes back with a `problem`."""
    verdict, problem = None, None
    fields = [["", ""]]  # The observation, as if it were an edit with no name.
    for index, piece in enumerate(_MARK.split(answer)):
        if index % 2 == 0 or piece == _BRACKET:
            fields[-1][-1] += "⟦" if index % 2 else piece
        elif piece in references:
            fields[-1][-1] += references[piece]
        elif piece in get_args(Verdict) and index == 1:
            verdict = cast(Verdict, piece)
        elif verdict in ("refused", "unchanged") and piece in OPERATIONS:
            break
        elif piece in OPERATIONS:
            fields.append([piece, ""])
        elif piece == _NEXT_OPERAND and len(fields) > 1:
            fields[-1].append("")
        else:
            problem = f"{mark(piece[:60])} stands for nothing here"
    observation, edits = fields[0][1], [tuple(edit) for edit in fields[1:]]
    if verdict is None:
        verdict = "changed" if edits else _verdict_of_text(observation)
    return Prediction(verdict, observation, edits, problem)


def _verdict_of_text(observation: str) -> Verdict:
    return "refused" if reads_as_refusal(observation) else "unchanged"


def delexicalize(text: str, references: Mapping[str, str]) -> list[str]:
    """Replace as much of `text` as possible with references. Ties go to the first reference."""
    starts: dict[int, list[tuple[str, int]]] = {}
    for label, value in references.items():
        for start in occurrences(value, text):
            starts.setdefault(start, []).append((label, start + len(value)))
    for start, options in starts.items():
        options.sort(key=lambda option: not is_labelled(option[0], text, start))
    # Dynamic programming from the end: costs[at] is that of the cheapest way to write text[at:].
    costs, choices = [0] * (len(text) + 1), dict[int, tuple[str, int]]()
    for at in reversed(range(len(text))):
        costs[at] = costs[at + 1] + _CHARACTER_COST
        for label, end in starts.get(at, ()):
            if costs[end] + 1 < costs[at]:
                costs[at], choices[at] = costs[end] + 1, (label, end)
    parts, at, literal = [], 0, 0
    while at < len(text):
        if at in choices:
            parts += [text[literal:at].replace("⟦", mark(_BRACKET)), mark(choices[at][0])]
            at = literal = choices[at][1]
        else:
            at += 1
    return [part for part in (*parts, text[literal:].replace("⟦", mark(_BRACKET))) if part]


def is_labelled(label: str, text: str, at: int) -> bool:
    """Return whether the value at `at` follows the JSON key that the reference's path ends in."""
    key = label.rpartition("/")[2].partition(" ")[0]
    return text[max(0, at - len(key) - 8) : at].rstrip('": ').endswith(f'"{key}')
