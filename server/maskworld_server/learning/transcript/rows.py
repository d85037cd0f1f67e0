"""Builds training rows. Each is a whole episode, with its refused actions as side branches."""

import random
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned.transcript.tokenizer import NEW_WORD, REPLY, Name, Tokenizer
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.transcript.batches import Row
from maskworld_server.backends.transcript.episodes import TokenEpisode, TokenStep
from maskworld_server.backends.transcript.features import (
    Column,
    Ints,
    OpenStep,
    Transcript,
    window_start,
)
from maskworld_server.learning.transcript.dataset import first_sights
from maskworld_server.learning.transcript.near_misses import NearMisses

NEAR_MISS_RATES = (0.2, 0.4, 2.0)
"""An accepted action gets this many near misses on average, for 0, 1 and more arguments."""
MAX_BRANCHES = 48
MAX_MINED_STEPS = 25_000
HIDING_RATE = 0.15
"""In this share of episodes, this share of name words is made rare, to teach copying."""
CHANGE_WEIGHT = 3.0
"""Replies that show what actions have changed are few, and are what a policy relies on."""
END_WEIGHT = 3.0
"""The end token carries the reward, and few steps have one."""
FIRST_SIGHT_WEIGHT = 0.3
"""What a reply shows for the first time cannot be predicted, and its noise drowns the rest."""


class TrainingRow(NamedTuple):
    row: Row
    targets: Ints
    """These are the tokens that follow each readout."""
    weights: np.typing.NDArray[np.float32]
    markers: Ints
    """These are the positions of the reply markers, at which refusals are predicted."""
    refused: Ints


class TrainingData:
    """This cuts episodes to the model's window, batches them, and adds near misses."""

    def __init__(self, tokenizer: Tokenizer, traces: Sequence[Trace]) -> None:
        self._tokenizer = tokenizer
        self.episodes = self._encode(traces)
        if not self.episodes:
            raise InvalidRequestError("every logged step was refused, so there is nothing to learn")
        self._added: list[TokenEpisode] = []
        steps = sum(len(episode.steps) for episode in self.episodes)
        self._near_misses = NearMisses(tokenizer, self.episodes[:: steps // MAX_MINED_STEPS + 1])

    def add(self, traces: Sequence[Trace], repeats: int = 1) -> None:
        """Train on these episodes too from the next batch on, `repeats` times in each epoch."""
        self._added += self._encode(traces) * repeats

    def batches(self, tokens: int, rng: random.Random) -> Iterator[list[TokenEpisode]]:
        """Yield batches forever, each of about `tokens` tokens from episodes of similar length."""
        while True:
            added = len(self._added)
            for batch in _epoch(self.episodes + self._added, tokens, rng):
                yield batch
                if len(self._added) > added:
                    break

    def _encode(self, traces: Sequence[Trace]) -> list[TokenEpisode]:
        episodes = (TokenEpisode.encode(self._tokenizer, trace) for trace in traces)
        windows = (window for episode in episodes for window in _windows(episode))
        return [window for window in windows if any(step.reply for step in window.steps)]

    def example(self, episode: TokenEpisode, rng: random.Random) -> TrainingRow:
        size = self._tokenizer.size
        last_logged = max(size - 1, *_tokens(episode))
        if rng.random() < HIDING_RATE:
            episode = self._with_hidden_names(episode, last_logged + 1, rng)
        transcript = Transcript(self._tokenizer, episode.opening)
        branches: list[OpenStep] = []
        readouts: list[int] = []
        weights: list[float] = []
        for (action, reply), weight in zip(episode.steps, self._weights(episode), strict=True):
            if not reply:
                branches.append(transcript.begin(action))
                continue
            arguments = min(len(self._tokenizer.parse(action)[1]), len(NEAR_MISS_RATES) - 1)
            for _ in range(int(NEAR_MISS_RATES[arguments] + rng.random())):
                if near_miss := self._near_misses.draw(episode, transcript.history, action, rng):
                    branches.append(transcript.begin(near_miss))
            transcript.append(action, reply)
            readouts += range(len(transcript) - len(reply) - 1, len(transcript) - 1)
            weights += [*[weight] * (len(reply) - 1), END_WEIGHT]
        branches = rng.sample(branches, min(len(branches), MAX_BRANCHES))

        tokens = transcript.columns[:, Column.TOKEN]
        following = np.array(readouts, np.int32) + 1
        _, first_uses = np.unique(tokens, return_index=True)
        is_new = (tokens[following] >= size) & np.isin(following, first_uses)
        is_hidden = is_new & (tokens[following] > last_logged)
        columns = np.concatenate([transcript.columns, *(step.columns() for step in branches)])
        branch_views = np.arange(len(branches), dtype=np.int32) + len(transcript.views)
        view_of = np.repeat(branch_views, [len(step.tokens) for step in branches])
        row = Row(
            columns,
            0,
            [*transcript.views, *(step.view for step in branches)],
            np.concatenate((transcript.columns[:, Column.STEP], view_of)),
            following - 1,
        )
        markers = np.flatnonzero(columns[:, Column.TOKEN] == REPLY).astype(np.int32)
        return TrainingRow(
            row,
            np.where(is_new, NEW_WORD, tokens[following]),
            np.where(is_hidden, 0, weights).astype(np.float32),
            markers,
            (markers >= len(transcript)).astype(np.int32),
        )

    def _weights(self, episode: TokenEpisode) -> Iterator[float]:
        """Yield each step's loss weight, which is highest if its reply shows a change.

        A reply shows a change if, arguments aside, it names other things than the last similar
        step's did. Steps are similar if they have the same arguments, or have none and are the same
        action.
        """
        parse = self._tokenizer.parse
        shown: dict[Hashable, set[Name]] = {}
        sights = first_sights(episode, self._tokenizer)
        for (action, reply), is_first_sight in zip(episode.steps, sights, strict=True):
            template, arguments = parse(action)
            names = set(parse(reply)[1]).difference(arguments)
            before = shown.get(key := arguments or template, set())
            if reply and (names or not is_first_sight):
                shown[key] = names
            if is_first_sight:
                yield FIRST_SIGHT_WEIGHT
            else:
                yield CHANGE_WEIGHT if names != before else 1.0

    def _with_hidden_names(
        self, episode: TokenEpisode, first_id: int, rng: random.Random
    ) -> TokenEpisode:
        first, size = self._tokenizer.first_name, self._tokenizer.size
        names = sorted({token for token in _tokens(episode) if first <= token < size})
        hidden = rng.sample(names, round(HIDING_RATE * len(names)))
        ids = {token: first_id + index for index, token in enumerate(hidden)}

        def hide(tokens: list[int]) -> list[int]:
            return [ids.get(token, token) for token in tokens]

        steps = [TokenStep(hide(step.action), hide(step.reply)) for step in episode.steps]
        return TokenEpisode(hide(episode.opening), steps)


def _epoch(
    episodes: Sequence[TokenEpisode], tokens: int, rng: random.Random
) -> list[list[TokenEpisode]]:
    batches: list[list[TokenEpisode]] = [[]]
    for episode in sorted(episodes, key=lambda episode: episode.length * rng.uniform(0.9, 1.1)):
        if batches[-1] and (len(batches[-1]) + 0.5) * episode.length > tokens:
            batches.append([])
        batches[-1].append(episode)
    rng.shuffle(batches)
    return batches


def _tokens(episode: TokenEpisode) -> list[int]:
    return [0, *episode.opening, *(t for step in episode.steps for t in step.action + step.reply)]


def _windows(episode: TokenEpisode) -> Iterator[TokenEpisode]:
    """Split a long episode into the windows that the model would read when serving it."""
    lengths = [step.length for step in episode.steps]
    first = 0
    if window_start(len(episode.opening), lengths):
        for end in range(1, len(lengths)):
            if (start := window_start(len(episode.opening), lengths[:end])) > first:
                yield TokenEpisode(episode.opening, episode.steps[first:end])
                first = start
    yield TokenEpisode(episode.opening, episode.steps[first:])
