"""Caches the transcripts of running episodes, so that each request encodes only its new step."""

from collections import OrderedDict
from typing import NamedTuple

from maskworld_envs.learned.transcript.context import Exchange
from maskworld_envs.learned.transcript.tokenizer import Tokenizer
from maskworld_server.backends.transcript.episodes import TokenEpisode, TokenStep
from maskworld_server.backends.transcript.features import Transcript, window_start

MAX_CACHED = 1024


class Encoding(NamedTuple):
    """An encoding is never mutated, so the forks of an episode can share one."""

    episode: TokenEpisode
    rare: dict[str, int]
    first_step: int
    transcript: Transcript


class Transcripts:
    """This is an LRU cache of encodings, keyed by the text of the episode so far."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._cache: OrderedDict[tuple[str, tuple[Exchange, ...]], Encoding] = OrderedDict()

    def encode(self, opening: str, exchanges: tuple[Exchange, ...]) -> Encoding:
        found = self._cache.pop((opening, exchanges), None)
        if found is None:
            earlier = self._cache.get((opening, exchanges[:-1])) or self._start(opening)
            found = self._extend(earlier, exchanges[len(earlier.episode.steps) :])
        self._cache[opening, exchanges] = found
        if len(self._cache) > MAX_CACHED:
            self._cache.popitem(last=False)
        return found

    def _start(self, opening: str) -> Encoding:
        rare: dict[str, int] = {}
        tokens = self._tokenizer.encode(opening, rare)
        return Encoding(TokenEpisode(tokens, []), rare, 0, Transcript(self._tokenizer, tokens))

    def _extend(self, earlier: Encoding, exchanges: tuple[Exchange, ...]) -> Encoding:
        opening, rare = earlier.episode.opening, earlier.rare.copy()
        new = [
            TokenStep.encode(self._tokenizer, action, *answer, rare) for action, answer in exchanges
        ]
        steps = earlier.episode.steps + new
        episode = TokenEpisode(opening, steps)
        first = window_start(len(opening), [step.length for step in steps])
        if first == earlier.first_step:
            transcript = earlier.transcript.copy()
        else:
            transcript, new = episode.window(first).begin(self._tokenizer), steps[first:]
        for step in new:
            if step.reply:
                transcript.append(step.action, step.reply)
        return Encoding(episode, rare, first, transcript)
