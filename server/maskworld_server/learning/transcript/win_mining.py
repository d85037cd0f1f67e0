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
MIN_TASKS_FOR_AN_EXCEPTION = 25
"""Among this many tasks, one may be won by luck without costing the others their veto."""
MAX_MINED_WINS = 3000


def mine_vetoes(tokenizer: Tokenizer, traces: Sequence[Trace]) -> Vetoes:
    return Vetoes.counted_in(traces, _win_conditions(tokenizer, traces))


def _win_conditions(tokenizer: Tokenizer, traces: Iterable[Trace]) -> list[WinCondition]:
    """Return each condition that holds in nearly all the wins whose opening has its cue."""
    with_cue, meeting = defaultdict[int, int](int), defaultdict[WinCondition, int](int)
    by_task = defaultdict[str, int](int)
    wins = (trace for trace in traces if Ending.of(trace.steps[-1]).is_win)
    for index, trace in enumerate(itertools.islice(wins, MAX_MINED_WINS)):
        steps = [(step.action, step.observation) for step in trace.steps if step.valid is not False]
        accepted = [step for step in steps if not tokenizer.refuses(*step)]
        opening = opening_of(trace.observation, trace.instruction)
        cues, facts = cues_and_facts(tokenizer, opening, accepted)
        by_task[opening] |= 1 << index
        for cue in cues:
            with_cue[cue] |= 1 << index
        for fact in facts:
            meeting[fact] |= 1 << index
    candidates = itertools.starmap(Predicate, meeting.items())
    tasks = list(by_task.values())
    return sorted(
        c.condition for c in candidates if _is_necessary(c, with_cue[c.condition.cue], tasks)
    )


def _is_necessary(candidate: Predicate[WinCondition], wins: int, tasks: Sequence[int]) -> bool:
    """Return whether the candidate holds in nearly all of `wins`, or in all but one task's.

    `wins` and each of `tasks` are bit sets of episodes.
    """
    holding = candidate.holds_in(wins)
    if holding < MIN_WINS:
        return False
    if holding >= MIN_SHARE * wins.bit_count():
        return True
    failing = [candidate.fails_in(task) > 0 for task in tasks if task & wins]
    return len(failing) >= MIN_TASKS_FOR_AN_EXCEPTION and sum(failing) == 1
