"""Subsampling and augmentation of a small model's training turns."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

from maskworld.wire import FaultKind
from maskworld_envs.core.text import Name, Text
from maskworld_envs.learned.references import answers
from maskworld_envs.learned.references.turn import ReferencesTurn
from maskworld_server.learning.datasets import TurnSampler

_MAX_PHRASES = 8000
_MAX_COPIES_KEPT_IN_FULL = 20
_WORD_DROPOUT = 0.08
_VERB_DROPOUT = _WORD_DROPOUT / 8
"""This is just enough to teach the model low confidence on an unknown verb."""
_FAULT_SHARE = 0.01
_FAULT_COPIES_FOR_VOCABULARY = 20
"""Fault messages are repeated this often, because the vocabulary leaves out rare phrases."""
_FAULTS: dict[FaultKind, str] = {
    "timeout": "Error: the action timed out.",
    "rate_limit": "Error: too many actions. Slow down.",
    "server_error": "Error: something went wrong inside the environment.",
    "expired_token": "Error: access has expired.",
    "slip": "Error: you slip, and nothing happens.",
}


def augmenting_sampler(turns: Sequence[ReferencesTurn], *, informative_only: bool) -> TurnSampler:
    """Sample `turns` with injected faults, and with word dropout to prepare for new words."""
    if informative_only:
        turns = list(_subsample_repeats(turns))
    counts = Counter(part for turn in turns for part in turn.wording[0])
    common = {phrase for phrase, _ in counts.most_common(_MAX_PHRASES)}
    turns = [_with_rare_phrases_as_names(turn, common) for turn in turns]

    def draw(rng: random.Random, count: int) -> list[ReferencesTurn]:
        return [
            _with_fault(turn, rng.choice(get_args(FaultKind)))
            if rng.random() < _FAULT_SHARE
            else _with_word_dropout(turn, rng)
            for turn in rng.choices(turns, k=count)
        ]

    faults = [_with_fault(turns[0], kind) for kind in get_args(FaultKind)]
    return TurnSampler(draw, [*turns, *faults * _FAULT_COPIES_FOR_VOCABULARY])


def _subsample_repeats(turns: Iterable[ReferencesTurn]) -> Iterator[ReferencesTurn]:
    """Keep an answer's first turns, then one in 10, or one in 20 if it has only references."""
    seen = Counter[tuple[str, Text]]()
    for turn in turns:
        seen[key := (turn.action.kind, turn.wording[0])] += 1
        only_references = all(part.startswith("⟦") or not part.strip() for part in turn.wording[0])
        stride = 20 if only_references else 10
        if seen[key] <= _MAX_COPIES_KEPT_IN_FULL or seen[key] % stride == 0:
            yield turn


def _with_rare_phrases_as_names(turn: ReferencesTurn, common: set[str]) -> ReferencesTurn:
    answer = (part if part in common or part[0] == "⟦" else Name(part) for part in turn.wording[0])
    return replace(turn, wording=(tuple(answer),))


def _with_word_dropout(turn: ReferencesTurn, rng: random.Random) -> ReferencesTurn:
    """Turn random words into `Name`s, which the model can copy but not recognise."""
    assert turn.context
    lines = (turn.context.action, *turn.context.state)
    dropped = {
        word
        for word in dict.fromkeys(word for line in lines for word in line)
        if not word.startswith(("<", "⟦"))
        and rng.random() < (_VERB_DROPOUT if word == turn.action.kind else _WORD_DROPOUT)
    }
    action, *state = (tuple(Name(w) if w in dropped else w for w in line) for line in lines)
    return replace(turn, context=replace(turn.context, action=action, state=tuple(state)))


def _with_fault(turn: ReferencesTurn, kind: FaultKind) -> ReferencesTurn:
    assert turn.context
    wording = (answers.mark("refused"), _FAULTS[kind])
    return replace(turn, context=replace(turn.context, fault=kind), wording=(wording,))
