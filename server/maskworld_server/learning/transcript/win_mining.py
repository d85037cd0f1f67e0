"""Mines a world's vetoes, and above all the conditions that nearly every logged win meets."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from maskworld_envs.learned.transcript.foreign_names import chosen_name, task_words, words_in
from maskworld_envs.learned.transcript.tokenizer import Ending, Tokenizer
from maskworld_envs.learned.transcript.vetoes import Vetoes
from maskworld_envs.learned.transcript.win_conditions import WinCondition, cues_and_facts
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.predicates import Predicate

MIN_WINS = 15
MIN_SHARE = 0.98
MIN_TASKS_FOR_LUCK = 25
"""Among this many logged tasks, one may be won by luck without costing the others their veto."""
MAX_LUCKY_SHARE = 0.1
"""A shrunk win can be lucky too, since it may skip looking. A habit fails in far more tasks."""
MAX_MINED_WINS = 3000


def mine_vetoes(
    tokenizer: Tokenizer, logs: Sequence[Trace], simulated: Sequence[Trace] = ()
) -> Vetoes:
    conditions = sorted(_win_conditions(tokenizer, logs, simulated))
    vetoes = Vetoes.counted_in([*simulated, *logs], conditions)
    vetoes.winning_names = dict(_winning_names(tokenizer, _wins([*simulated, *logs])))
    return vetoes


def _winning_names(tokenizer: Tokenizer, wins: Sequence[Trace]) -> Iterator[tuple[str, list[str]]]:
    """Yield each word that asks for a kind of thing, and the closed set of names of that kind.

    Most tasks with such a word leave the thing to the agent, whose actions do not use the word as
    they would a room's name. Tasks without it are won with other names. The set is closed if, by
    the Good-Turing estimate, hardly any new task is won with a name outside it.
    """
    tasks, choosing = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    names_of = defaultdict[str, set[str]](set)
    for trace in wins:
        opening = opening_of(trace.observation, trace.instruction)
        if name := chosen_name(tokenizer, opening, trace.steps[-1].action):
            names_of[opening].add(name)
        used = {word for step in trace.steps for word in words_in(step.action)}
        for word in task_words(opening):
            tasks[word].add(opening)
            if name and word not in used:
                choosing[word].add(opening)
    every_name = set[str]().union(*names_of.values())
    for word, own in sorted(tasks.items()):
        if len(own) < MIN_TASKS_FOR_LUCK or 2 * len(choosing[word]) <= len(own):
            continue
        names = Counter(name for task in own for name in names_of[task])
        is_closed = sum(count == 1 for count in names.values()) <= (1 - MIN_SHARE) * len(own)
        if is_closed and names.keys() < every_name:
            yield word, sorted(names)


def _win_conditions(
    tokenizer: Tokenizer, logs: Sequence[Trace], simulated: Sequence[Trace]
) -> Iterator[WinCondition]:
    """Yield each condition that holds in nearly all the wins whose opening has its cue."""
    simulated_wins = _wins(simulated)
    with_cue, meeting = defaultdict[int, int](int), defaultdict[WinCondition, int](int)
    by_task = defaultdict[str, int](int)
    for index, trace in enumerate([*simulated_wins, *_wins(logs)][:MAX_MINED_WINS]):
        steps = [(step.action, step.observation) for step in trace.steps if step.valid is not False]
        accepted = [step for step in steps if not tokenizer.refuses(*step)]
        opening = opening_of(trace.observation, trace.instruction)
        cues, facts = cues_and_facts(tokenizer, opening, accepted)
        by_task[opening] |= 1 << index
        for cue in cues:
            with_cue[cue] |= 1 << index
        for fact in facts:
            meeting[fact] |= 1 << index
    logged = -1 << len(simulated_wins)  # Every bit after the simulated wins is set.
    tasks_with_cue = {
        cue: [task for task in by_task.values() if task & wins] for cue, wins in with_cue.items()
    }
    for candidate in itertools.starmap(Predicate, meeting.items()):
        wins = with_cue[candidate.condition.cue]
        if (holding := candidate.holds_in(wins)) < MIN_WINS:
            continue
        if holding >= MIN_SHARE * wins.bit_count() or _fails_by_luck(
            candidate, tasks_with_cue[candidate.condition.cue], logged
        ):
            yield candidate.condition


def _fails_by_luck(candidate: Predicate[WinCondition], tasks: Sequence[int], logged: int) -> bool:
    """Return whether few enough tasks are exceptions. Each, like `logged`, is a bit set of wins."""
    exceptions = [task for task in tasks if candidate.fails_in(task)]
    return (
        sum(bool(task & logged) for task in tasks) >= MIN_TASKS_FOR_LUCK
        and sum(bool(candidate.fails_in(task & logged)) for task in exceptions) <= 1
        and len(exceptions) <= MAX_LUCKY_SHARE * len(tasks)
    )


def _wins(traces: Sequence[Trace]) -> list[Trace]:
    return [trace for trace in traces if Ending.of(trace.steps[-1]).is_win]
