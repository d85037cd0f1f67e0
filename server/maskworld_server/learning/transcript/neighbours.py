"""A nearest-neighbour baseline that uses the same episode summary as the transcript model."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maskworld_envs.learned.transcript.context import Answer, TranscriptContext
from maskworld_envs.learned.transcript.history import Action
from maskworld_envs.learned.transcript.tokenizer import Ending, Tokenizer
from maskworld_envs.learned.transcript.words import opening_of, whole_words
from maskworld_envs.traces.trace import Trace, sample_of
from maskworld_server.backends.backend import FillRequest, FillResult
from maskworld_server.backends.transcript.summary import Flags, summarize
from maskworld_server.learning.evaluation.baselines import NEIGHBOURS, Baseline
from maskworld_server.learning.transcript.playthrough import Playthrough

MAX_STEPS = 15_000
WORD_WEIGHT = 4
"""A word that two actions do not share counts as this many flags."""
MAX_WORDS = 8


class _Entry(NamedTuple):
    summary: Flags
    words: list[int]
    arguments: list[str]
    answer: Answer | None
    """This is None if the reply repeated the episode's last reply to the same action."""


class _Index:
    def __init__(self, entries: list[_Entry]) -> None:
        self._entries = entries
        self._flags = np.stack([entry.summary for entry in entries], -1)
        self._sizes = self._flags.sum(0)
        self._words = np.array([entry.words for entry in entries])

    def nearest(self, query: _Entry) -> list[_Entry]:
        """Return the nearest entries by Hamming distance, dropping the query's constant term."""
        distances = self._sizes - 2 * self._flags[query.summary].sum(0)
        distances += WORD_WEIGHT * (self._words != query.words).sum(-1)
        return [self._entries[n] for n in np.argsort(distances, kind="stable")[:NEIGHBOURS]]


class TranscriptNeighbours(Baseline):
    """The most similar steps of the same kind vote, with this action's arguments swapped in."""

    name = "nearest neighbours"

    def __init__(self, tokenizer: Tokenizer, traces: Sequence[Trace]) -> None:
        self._tokenizer = tokenizer
        entries: defaultdict[int, list[_Entry]] = defaultdict(list)
        for trace in sample_of(traces, MAX_STEPS):
            play = Playthrough(tokenizer, opening_of(trace.observation, trace.instruction))
            last: dict[str, Answer] = {}
            for step in trace.steps:
                action, answer = play.parse(step.action), Answer(step.observation, Ending.of(step))
                entry = _entry(play, action, None if last.get(step.action) == answer else answer)
                entries[action.kind].append(entry)
                if not tokenizer.refuses(step.action, step.observation):
                    play.add(action, step.observation)
                    last[step.action] = answer
        self._indexes = {kind: _Index(found) for kind, found in entries.items()}
        self._any_kind = _Index(list(itertools.chain.from_iterable(entries.values())))

    async def fill(self, request: FillRequest) -> FillResult:
        context, text = request.context, "".join(request.context.action)
        assert isinstance(context, TranscriptContext)
        play = Playthrough(self._tokenizer, context.opening)
        for earlier, answer in context.exchanges:
            if answer.ending.valid:
                play.add(play.parse(earlier), answer.observation)
        action = play.parse(text)
        query = _entry(play, action, None)
        last, votes = dict(context.exchanges).get(text), Counter[Answer]()
        for entry in self._indexes.get(action.kind, self._any_kind).nearest(query):
            if found := _swapped(entry.answer, entry.arguments, query.arguments) or last:
                votes[found] += 1
        [(best, count)] = votes.most_common(1) or [(Answer(""), 0)]
        return FillResult(str(best), 0, count / NEIGHBOURS)


def _entry(play: Playthrough, action: Action, answer: Answer | None) -> _Entry:
    words = [*action.tokens, *[0] * MAX_WORDS][:MAX_WORDS]
    arguments = [play.tokenizer.decode(name, play.rare) for name in action.arguments]
    return _Entry(summarize(play.history, action), words, arguments, answer)


def _swapped(answer: Answer | None, old: list[str], new: list[str]) -> Answer | None:
    if not answer or not (swaps := dict(zip(old, new, strict=False))):
        return answer
    text = whole_words(*swaps).sub(lambda match: swaps[match[0]], answer.observation)
    return answer._replace(observation=text)
