"""Builds training rows. Each is a whole episode, with its refused actions as side branches."""

import random
from collections.abc import Hashable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned.transcript.first_sights import flag_first_sights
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


class Verdict(IntEnum):
    """This is the truth about the action before a reply marker. 0 is left for padding."""

    ACCEPTED = 1
    STOCK_REFUSAL = 2
    OBJECTION = 3
    NEAR_MISS = 4
    """A near miss is refused, in words that nobody knows."""


class _Branch(NamedTuple):
    step: OpenStep
    verdict: Verdict
    objection: tuple[int, ...] = ()


class TrainingRow(NamedTuple):
    row: Row
    targets: Ints
    """These are the tokens that follow each readout."""
    weights: np.typing.NDArray[np.float32]
    markers: Ints
    """These are the positions of the reply markers, at which refusals are predicted."""
    verdicts: Ints


class TrainingData:
    """This cuts episodes to the model's window, batches them, and adds near misses."""

    def __init__(
        self, tokenizer: Tokenizer, traces: Sequence[Trace], simulated: Sequence[Trace] = ()
    ) -> None:
        """Take the logs, and any plays that a simulator has answered.

        Those are made from shortest wins, which find everything in the first place that they try.
        So the model does not learn from them what to invent.
        """
        self._tokenizer = tokenizer
        self.episodes = self._encode(traces) + self._encode(simulated, is_selected=True)
        if not self.episodes:
            raise InvalidRequestError("every logged step was refused, so there is nothing to learn")
        self.added: list[TokenEpisode] = []
        self._hideable = _hideable_words(tokenizer)
        steps = sum(len(episode.steps) for episode in self.episodes)
        self._near_misses = NearMisses(tokenizer, self.episodes[:: steps // MAX_MINED_STEPS + 1])

    def add(self, traces: Sequence[Trace], repeats: int = 1) -> None:
        """Train on these simulated plays too from now on, `repeats` times in each epoch."""
        episodes = self._encode(traces, is_selected=True)
        self.added += episodes * repeats
        self._near_misses.learn_from(episodes)

    def batches(self, tokens: int, rng: random.Random) -> Iterator[list[TokenEpisode]]:
        """Yield batches forever, each of about `tokens` tokens from episodes of similar length."""
        while True:
            added = len(self.added)
            for batch in _epoch(self.episodes + self.added, tokens, rng):
                yield batch
                if len(self.added) > added:
                    break

    def _encode(self, traces: Sequence[Trace], *, is_selected: bool = False) -> list[TokenEpisode]:
        encoded = (TokenEpisode.encode(self._tokenizer, trace) for trace in traces)
        episodes = (episode._replace(is_selected=is_selected) for episode in encoded)
        windows = (window for episode in episodes for window in _windows(episode))
        return [window for window in windows if any(step.reply for step in window.steps)]

    def example(self, episode: TokenEpisode, rng: random.Random) -> TrainingRow:
        size = self._tokenizer.size
        last_logged = max(size - 1, *_tokens(episode))
        if rng.random() < HIDING_RATE:
            episode = self._with_hidden_names(episode, last_logged + 1, rng)
        transcript = episode.begin(self._tokenizer)
        branches: list[_Branch] = []
        readouts: list[int] = []
        weights: list[float] = []
        for step, weight in zip(episode.steps, self._weights(episode), strict=True):
            branches += self._branches(episode, transcript, step, rng)
            if step.reply:
                transcript.append(step.action, step.reply)
                readouts += range(len(transcript) - len(step.reply) - 1, len(transcript) - 1)
                weights += [*[weight] * (len(step.reply) - 1), END_WEIGHT]
        branches = rng.sample(branches, min(len(branches), MAX_BRANCHES))
        branches.sort(key=lambda branch: not branch.objection)  # The pointer reads no further.

        tokens = transcript.columns[:, Column.TOKEN].tolist()
        targets = _copyable([tokens[n + 1] for n in readouts], tokens, readouts, size)
        words, end = [tokens[n + 1] for n in readouts], len(tokens)
        for opened, _, objection in branches:
            end += len(opened.tokens)
            if objection:
                seen = tokens[: opened.rows[0][Column.STEP_START]] + opened.tokens
                count = len(objection) - 1
                targets += _copyable(objection[1:], seen, range(len(seen) - count, len(seen)), size)
                words += objection[1:]
                readouts += range(end - count, end)
                weights += [1.0] * count

        columns = np.concatenate([transcript.columns, *(b.step.columns() for b in branches)])
        branch_views = np.arange(len(branches), dtype=np.int32) + len(transcript.views)
        view_of = np.repeat(branch_views, [len(branch.step.tokens) for branch in branches])
        row = Row(
            columns,
            0,
            [*transcript.views, *(branch.step.view for branch in branches)],
            np.concatenate((transcript.columns[:, Column.STEP], view_of)),
            np.array(readouts, np.int32),
        )
        is_hidden = (np.array(targets) == NEW_WORD) & (np.array(words) > last_logged)
        verdicts = [Verdict.ACCEPTED] * (len(transcript.views) - 1) + [b.verdict for b in branches]
        return TrainingRow(
            row,
            np.array(targets, np.int32),
            np.where(is_hidden, 0, weights).astype(np.float32),
            np.flatnonzero(columns[:, Column.TOKEN] == REPLY).astype(np.int32),
            np.array(verdicts, np.int32),
        )

    def _branches(
        self, episode: TokenEpisode, transcript: Transcript, step: TokenStep, rng: random.Random
    ) -> Iterator[_Branch]:
        """Yield the step if it was refused, and otherwise some near misses of it."""
        if not step.reply:
            verdict = Verdict.OBJECTION if step.objection else Verdict.STOCK_REFUSAL
            opened = transcript.begin(step.action)
            opened.extend(step.objection[:-1])  # Later, its features would see the future.
            yield _Branch(opened, verdict, step.objection)
            return
        arguments = min(len(self._tokenizer.parse(step.action)[1]), len(NEAR_MISS_RATES) - 1)
        source, draws = self._near_misses, int(NEAR_MISS_RATES[arguments] + rng.random())
        near_misses = [source.draw(episode, transcript, step.action, rng) for _ in range(draws)]
        near_misses += (*source.misfits(transcript, rng), *source.premature(episode, transcript))
        for action in filter(None, near_misses):
            yield _Branch(transcript.begin(action), Verdict.NEAR_MISS)

    def _weights(self, episode: TokenEpisode) -> Iterator[float]:
        """Yield each step's loss weight, which is highest if its reply shows a change.

        A reply shows a change if, arguments aside, it names other things than the last similar
        step's did. Steps are similar if they have the same arguments, or have none and are the same
        action.
        """
        parse = self._tokenizer.parse
        shown: dict[Hashable, set[Name]] = {}
        sights = flag_first_sights(self._tokenizer, episode.opening, (s[:2] for s in episode.steps))
        for (action, reply, _), is_first_sight in zip(episode.steps, sights, strict=True):
            template, arguments = parse(action)
            names = set(parse(reply)[1]).difference(arguments)
            before = shown.get(key := arguments or template, set())
            if reply and (names or not is_first_sight):
                shown[key] = names
            if is_first_sight:
                yield 0.0 if episode.is_selected else FIRST_SIGHT_WEIGHT
            else:
                yield CHANGE_WEIGHT if names != before else 1.0

    def _with_hidden_names(
        self, episode: TokenEpisode, first_id: int, rng: random.Random
    ) -> TokenEpisode:
        names = sorted(self._hideable.intersection(_tokens(episode)))
        hidden = rng.sample(names, round(HIDING_RATE * len(names)))
        ids = {token: first_id + index for index, token in enumerate(hidden)}

        def hide(tokens: Sequence[int]) -> list[int]:
            return [ids.get(token, token) for token in tokens]

        def hide_step(step: TokenStep) -> TokenStep:
            return TokenStep(hide(step.action), hide(step.reply), tuple(hide(step.objection)))

        steps, forgotten = map(hide_step, episode.steps), map(hide_step, episode.forgotten)
        return TokenEpisode(
            hide(episode.opening), list(steps), tuple(forgotten), episode.is_selected
        )


def _hideable_words(tokenizer: Tokenizer) -> set[int]:
    """Return the name words, except those that the ledger has to recognize."""
    vocabulary = tokenizer.vocabulary
    needed = {int(word) for key in vocabulary.implied for word in key.split(" ")[1:]}
    needed.update(
        w for entries in vocabulary.implied.values() for _, name, _ in entries for w in name
    )
    inflected = {*vocabulary.stems, *vocabulary.stems.values()}
    names = enumerate(vocabulary.names, tokenizer.first_name)
    return {token for token, word in names if word not in inflected} - needed


def _copyable(
    targets: Sequence[int], tokens: Sequence[int], readouts: Sequence[int], size: int
) -> list[int]:
    """Replace each rare word that does not occur in `tokens` up to its readout by `NEW_WORD`."""
    return [
        target if target < size or target in tokens[: readout + 1] else NEW_WORD
        for target, readout in zip(targets, readouts, strict=True)
    ]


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
    steps = (*episode.forgotten, *episode.steps)
    return [0, *episode.opening, *(token for step in steps for part in step for token in part)]


def _windows(episode: TokenEpisode) -> Iterator[TokenEpisode]:
    """Split a long episode into the windows that the model would read when serving it."""
    lengths = [step.length for step in episode.steps]
    first = 0
    if window_start(len(episode.opening), lengths):
        for end in range(1, len(lengths)):
            if (start := window_start(len(episode.opening), lengths[:end])) > first:
                yield episode.window(first, end)
                first = start
    yield episode.window(first)
