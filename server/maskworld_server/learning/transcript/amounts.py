"""Learns by counting how a log writes quantities and compound words."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from maskworld_envs.learned.transcript import words
from maskworld_envs.learned.transcript.spelling import (
    NUMBER_WITH_UNIT,
    NUMERALS,
    UNDERSCORED,
    Spelling,
    Split,
    any_number,
)
from maskworld_envs.traces.trace import Trace

MIN_USES = 10
MIN_COPIED_SHARE = 0.8
"""A number is a label if actions copy it, with the word before it, at least this often."""
MAX_SPACED_SHARE = 0.1
MAX_UNIT_LETTERS = 2
MIN_UNIT_NUMBERS = 3
MIN_AMOUNTS_PER_TEXT = 0.05
MIN_AMOUNTS, MAX_AMOUNTS = 101, 1000


def find_spelling(traces: Sequence[Trace]) -> Spelling:
    """Find where the logs join by underscores what they elsewhere space, and their units."""
    if _counts_in_words(traces):
        return Spelling(has_numerals=True)
    joined, spaced = Counter[str](), Counter[str]()
    compounds: set[tuple[str, ...]] = set()
    units: defaultdict[str, set[str]] = defaultdict(set)
    for trace in traces:
        texts = set(_texts(trace))
        whole = "\n".join(texts)
        for before, piece in (pair for text in texts for pair in _pairs(text)):
            if "_" in piece and UNDERSCORED.fullmatch(piece) and piece.replace("_", " ") in whole:
                joined[any_number(before)] += 1
                compounds.add(tuple(piece.split("_")[:2]))
            elif unit := _unit_of(piece):
                units[unit].add(piece)
    for text in {text for trace in traces for text in _texts(trace)} if joined else ():
        pieces = words.split(text)
        for before, *pair in zip(pieces, pieces[1:], pieces[2:], strict=False):
            spaced[any_number(before)] += tuple(pair) in compounds
    copied, uses = Counter[str | None](), Counter[str | None]()
    for (_, piece), was_shown in _action_pairs(traces, words.split) if units else ():
        uses[_unit_of(piece)] += 1
        copied[_unit_of(piece)] += was_shown
    return Spelling(
        underscores_after=sorted(
            piece
            for piece, count in joined.items()
            if count >= MIN_USES and spaced[piece] <= MAX_SPACED_SHARE * count
        ),
        units=sorted(
            unit
            for unit, found in units.items()
            if len(found) >= MIN_UNIT_NUMBERS and copied[unit] <= MIN_COPIED_SHARE * uses[unit]
        ),
    )


def find_numbered_words(traces: Sequence[Trace], split: Split, names: set[str]) -> set[str]:
    """Return the name words whose number is a label, as in "mug 1", and not an amount.

    An action can only copy a label, while it chooses an amount. Words that no action numbers are
    like the majority, unless actions use them bare.
    """
    uses, labelled = Counter[str](), Counter[str]()
    for (word, following), was_shown in _action_pairs(traces, split):
        if word in names and not word.isdecimal():
            uses[word] += 1
            labelled[word] += was_shown and following.isdecimal()
    numbered = {word for word in uses if labelled[word] >= MIN_COPIED_SHARE * uses[word]}
    if 2 * len(numbered) > len(uses):
        numbered |= {word for word in names if uses[word] < MIN_USES and not word.isdecimal()}
    return numbered


def count_amounts(texts: Sequence[Sequence[str]], numbered: set[str]) -> int:
    """Return how many amounts get a token: twice the largest in these split texts, or none."""
    amounts = [
        int(piece)
        for pieces in texts
        for before, piece in itertools.pairwise(["", *pieces])
        if piece.isdecimal() and len(piece) < len(str(MAX_AMOUNTS)) and before not in numbered
    ]
    if len(amounts) <= MIN_AMOUNTS_PER_TEXT * len(texts):
        return 0
    return min(max(2 * max(amounts) + 1, MIN_AMOUNTS), MAX_AMOUNTS)


def _counts_in_words(traces: Sequence[Trace]) -> bool:
    """Return whether the actions have numbers such as "three" more often than digits."""
    pieces = Counter(p for trace in traces for s in trace.steps for p in words.split(s.action))
    in_words = [pieces[numeral] for numeral in NUMERALS if pieces[numeral] >= MIN_USES]
    in_digits = sum(count for piece, count in pieces.items() if piece.isdecimal())
    return len(in_words) >= MIN_UNIT_NUMBERS and sum(in_words) > in_digits


def _unit_of(piece: str) -> str | None:
    if not (match := NUMBER_WITH_UNIT.fullmatch(piece)):
        return None
    unit = "".join(any_number(part) for part in match.groups() if part)
    return unit if len(unit) <= MAX_UNIT_LETTERS + 1 else None


def _texts(trace: Trace) -> Iterator[str]:
    yield words.opening_of(trace.observation, trace.instruction)
    for step in trace.steps:
        yield from (step.action, step.observation)


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    return itertools.pairwise(["", *words.split(text)])


def _action_pairs(traces: Sequence[Trace], split: Split) -> Iterator[tuple[tuple[str, str], bool]]:
    """Yield each piece of the accepted actions with the next, and whether that pair was shown."""
    for trace in traces:
        opening = words.opening_of(trace.observation, trace.instruction)
        shown = set(itertools.pairwise(split(opening)))
        for step in trace.steps:
            if step.valid is not False:
                pairs = itertools.pairwise([*split(step.action), ""])
                yield from ((pair, pair in shown) for pair in pairs)
                shown.update(itertools.pairwise(split(step.observation)))
