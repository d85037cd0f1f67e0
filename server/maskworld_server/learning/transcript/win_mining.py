"""Mines a world's vetoes, and above all the conditions that nearly every logged win meets."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from maskworld_envs.learned.transcript.tokenizer import Ending, Tokenizer
from maskworld_envs.learned.transcript.vetoes import Vetoes
from maskworld_envs.learned.transcript.win_conditions import WinCondition, cues_and_facts
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.predicates import Predicate

MIN_WINS = 15
MIN_SHARE = 0.98
MAX_MINED_WINS = 3000


def mine_vetoes(tokenizer: Tokenizer, traces: Sequence[Trace]) -> Vetoes:
    return Vetoes.counted_in(traces, _win_conditions(tokenizer, traces))


def _win_conditions(tokenizer: Tokenizer, traces: Iterable[Trace]) -> list[WinCondition]:
    """Return each condition that holds in nearly all the wins whose opening has its cue."""
    with_cue, meeting = defaultdict[int, int](int), defaultdict[WinCondition, int](int)
    wins = (trace for trace in traces if Ending.of(trace.steps[-1]).is_win)
    for index, trace in enumerate(itertools.islice(wins, MAX_MINED_WINS)):
        steps = [(step.action, step.observation) for step in trace.steps if step.valid is not False]
        accepted = [step for step in steps if not tokenizer.refuses(*step)]
        opening = opening_of(trace.observation, trace.instruction)
        cues, facts = cues_and_facts(tokenizer, opening, accepted)
        for cue in cues:
            with_cue[cue] |= 1 << index
        for fact in facts:
            meeting[fact] |= 1 << index
    candidates = itertools.starmap(Predicate, meeting.items())
    return sorted(c.condition for c in candidates if _is_necessary(c, with_cue[c.condition.cue]))


def _is_necessary(candidate: Predicate[WinCondition], wins: int) -> bool:
    """Return whether the candidate holds in nearly all of `wins`, a bit set of episodes."""
    return candidate.holds_in(wins) >= max(MIN_WINS, MIN_SHARE * wins.bit_count())
