"""Decodes one reply: chooses its next tokens from the network's probabilities.

This is self-speculative decoding. What the denoiser is unsure of becomes a draft, which the encoder
verifies in the next pass. Both sample a position with the same noise, so they often agree, and a
verified token is the one that the encoder would have sampled from left to right.
"""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maskworld_envs.learned.transcript.tokenizer import (
    FIRST_END,
    NEW_WORD,
    OBJECTION,
    REFUSED,
    Name,
)
from maskworld_envs.learned.transcript.words import split
from maskworld_server.backends.transcript.batches import Array, Row
from maskworld_server.backends.transcript.features import Column, OpenStep
from maskworld_server.engine.requests import MASKED, DecodingConfig, Request
from maskworld_server.engine.sequence import ModelInput, Proposal, Sequence

MIN_TEMPERATURE = 1e-3
MIN_DETERMINED = 0.4
"""A token this likely is chosen greedily, unless the step is a first sight.

A first sight is a step that reveals new names, such as opening a drawer for the first time.
Sampling in any other step could contradict what the episode has already shown.
"""
MIN_NAME_SHARE = 0.8
"""An anchor, a name that must appear, is pinned only where some name is at least this likely."""
MAX_INVENTED = 0.6
"""Where no name is this likely, the model is inventing one, and an anchor may take its place."""
ANCHOR_GROWTH = 1.5
"""An anchor's odds are the model's own, multiplied by this once for each first sight so far.

The name thus turns up in the end. In the household, this rate makes it about as hard to find as it
really is. If it turned up sooner, a policy would not learn to search.
"""
MAX_BOOSTS = 100
"""This keeps the odds of a long episode within a float's range."""


@dataclass(frozen=True, kw_only=True)
class ReplyRequest(Request):
    step: OpenStep
    rare: dict[str, int]
    """These are the ids of the episode's rare words. Words that the reply invents are added."""
    anchors: list[list[int]]
    """These names must appear in the episode. Those that the reply pins move to `anchored`."""
    anchored: dict[int, list[int]]
    """The pinned names are keyed by their position in the reply."""
    explores: bool = False
    """RL sets this, so that refusals and likely tokens are sampled too, not chosen greedily."""


class _Choice(NamedTuple):
    token: int
    confidence: float
    probabilities: Array


class ReplySequence(Sequence):
    """This holds one reply's tokens and its unverified draft while the engine decodes it."""

    request: ReplyRequest

    def __init__(self, request: ReplyRequest, config: DecodingConfig) -> None:
        super().__init__(request, config)
        self._step, self._tokenizer = request.step, request.step.transcript.tokenizer
        self._draft: list[int] = []
        self._noise: dict[int, Array] = {}
        prompt = np.concatenate((self._step.transcript.columns, self._step.columns()))
        # A pass reads these by column, and uses their values as indices.
        self._columns: Array = np.empty((self.capacity, prompt.shape[1]), np.int64, order="F")
        self._columns[: len(prompt)] = prompt

    def row(self, model_input: ModelInput) -> Row:
        """Return the encoder's input: the finished tokens of `model_input`, then the draft."""
        step, transcript = self._step, self._step.transcript
        written = len(transcript) + len(step.rows)
        step.extend(self.tokens[written : self._start])
        end = min(model_input.offset + len(model_input.tokens), self._start)
        draft = self._draft if model_input.logit_indices else []
        if draft:
            step = step.copy()
            step.extend(draft)
        if new := step.rows[written - len(transcript) :]:
            self._columns[written : written + len(new)] = new
        columns = self._columns[: end + len(draft)]
        steps = columns[model_input.offset :, Column.STEP]
        views = [*transcript.views[steps[0] :], step.view]
        readouts = np.arange(len(steps) - len(draft) - 1, len(steps), dtype=np.int32)
        return Row(columns, model_input.offset, views, steps - steps[0], readouts)

    def verify(self, probabilities: Array) -> int:
        """Accept the draft up to the first token that the encoder rejects. Return the count."""
        draft, self._draft, start = self._draft, [], self._start
        kept = 0
        for token, choice in zip(draft, self._choices(probabilities, len(draft)), strict=False):
            if choice.token != token or self._anchor(choice.probabilities, start + kept):
                break
            self.tokens[start + kept] = token
            self.confidence = min(self.confidence, choice.confidence)
            kept += 1
        if kept:
            self._find_block(start)
        return kept

    def block(self, size: int) -> list[int]:
        """Return the current block's tokens, padded to `size` with masks."""
        tokens = self.tokens[self._start : self._end]
        return tokens + [MASKED] * (size - len(tokens))

    def needs_denoiser(self, next_token: Array) -> bool:
        """Return whether there is more to predict than the encoder's next token."""
        if self.has_pins:
            return True
        chance_of_ending = next_token[FIRST_END : self._tokenizer.first_text].sum()
        is_last_gap = self.owners[self._start] is self.owners[-1]
        surely_ends = is_last_gap and chance_of_ending > self.decoding.threshold
        return len(self._open) > 1 and not surely_ends

    @property
    def has_pins(self) -> bool:
        return len(self._open) < min(self._end, len(self.tokens)) - self._start

    def is_refused(self, chance: float) -> bool:
        """Decide whether to refuse the action, given the model's probability of a refusal.

        Serving never samples this, or a policy could retry an action until it works.
        """
        request = self.request
        if self.passes or len(request.canvas) > 1 or not self._tokenizer.vocabulary.can_refuse:
            return False
        self.confidence = max(chance, 1 - chance)
        return chance > (random.Random(f"{request.seed}").random() if request.explores else 0.5)

    def refuse(self, chance_of_objection: float) -> Proposal:
        """Propose the stock refusal, or the token that starts a refusal in other words."""
        is_stock = self._tokenizer.vocabulary.refusal is not None and chance_of_objection <= 0.5
        return self._proposal([REFUSED if is_stock else OBJECTION], [1.0])

    def propose(self, probabilities: Array) -> Proposal:
        """Propose the block's confident prefix, or else its first token, and draft the rest."""
        choices = list(self._choices(probabilities, 1))
        first = choices[0]
        if sure := list(itertools.takewhile(self._is_sure, choices)):
            tokens, confidences = [c.token for c in sure], [c.confidence for c in sure]
        elif anchor := self._anchor(first.probabilities, self._start):
            self.request.anchors.remove(anchor)
            self.request.anchored[self._start - len(self.request.prompt)] = anchor
            tokens, confidences = anchor, [1.0] * len(anchor)
        else:
            tokens = [self._invent() if first.token == NEW_WORD else first.token]
            confidences = [first.confidence]
        # The encoder cannot see later pins, so it cannot verify what comes before them.
        if self.owners[self._start] is self.owners[-1]:
            rest = (choice.token for choice in choices[len(tokens) :])
            self._draft = list(itertools.takewhile(self._is_text, rest))
        return self._proposal(tokens, confidences)

    @property
    def _is_first_sight(self) -> bool:
        return self._step.is_first_sight and self.tokens[len(self.request.prompt)] != OBJECTION

    def _is_sure(self, choice: _Choice) -> bool:
        return choice.confidence >= self.decoding.threshold and choice.token != NEW_WORD

    def _is_text(self, token: int) -> bool:
        return token >= self._tokenizer.first_text

    def _proposal(self, tokens: list[int], confidences: list[float]) -> Proposal:
        rest = len(self._open) - len(tokens)
        return tokens + [MASKED] * rest, confidences + [0.0] * rest

    def _choices(self, probabilities: Array, exact_rows: int) -> Iterator[_Choice]:
        """Yield a token for each masked position, up to the reply's end.

        The first `exact_rows` distributions are the encoder's, and the rest are the denoiser's. No
        name but the action's arguments may occur twice, unless the logged replies repeat names.
        """
        first_name, arguments = self._tokenizer.first_name, self._step.action.arguments
        may_repeat, prompt = self._tokenizer.vocabulary.repeats_names, len(self.request.prompt)
        last_words: defaultdict[Name, list[int]] = defaultdict(list)
        name: Name = ()
        end = min(self._open[-1] + 1, self._start + len(probabilities))
        allowed = self._allowed(probabilities[: end - self._start], exact_rows)
        first = self._start if may_repeat else prompt
        for index, token in enumerate(self.tokens[first:end], first):
            if token == MASKED:
                row = allowed[index - self._start]
                if name in last_words:
                    row[[word for word in last_words[name] if word < len(row)]] = 0
                token = self._choose(row, index)
                yield _Choice(token, row.item(token), row)
                if FIRST_END <= token < self._tokenizer.first_text:
                    return
            if token >= first_name:
                name += (token,)
            elif name:
                if not may_repeat and name not in arguments:
                    last_words[name[:-1]].append(name[-1])
                name = ()

    def _allowed(self, probabilities: Array, exact_rows: int) -> Array:
        """Zero out the markers. Allow only the likeliest ending, and only in the last gap."""
        first_text, rows = self._tokenizer.first_text, probabilities.copy()
        rows[:, :first_text] = 0
        if self._tokenizer.vocabulary.spare_words:
            rows[:, NEW_WORD] = probabilities[:, NEW_WORD]
        for offset, endings in enumerate(probabilities[:, FIRST_END:first_text].tolist()):
            index, likeliest = self._start + offset, max(endings)
            # The denoiser may end a reply only when it is also sure of the reward.
            chance = sum(endings) if offset < exact_rows else likeliest
            if index == len(self.tokens) - 1:  # There is no more room for text.
                rows[offset], chance = 0, 1
            if self.owners[index] is self.owners[-1]:
                rows[offset, FIRST_END + endings.index(likeliest)] = chance
        return rows

    def _choose(self, probabilities: Array, index: int) -> int:
        """Sample in a first sight or where the model is unsure, and otherwise choose greedily."""
        best = int(probabilities.argmax())
        chance = probabilities.item(best)
        is_open = self.request.explores or self._is_first_sight or chance < MIN_DETERMINED
        if is_open and 0 < chance < self.decoding.threshold:
            return self._sample(probabilities, index)
        return best

    def _sample(self, odds: Array, index: int) -> int:
        """Sample by the Gumbel-max trick, with this position's fixed noise."""
        if not self.request.temperature:
            return int(odds.argmax())
        temperature = max(self.request.temperature, MIN_TEMPERATURE)
        [tokens] = (odds >= odds.max() * self.decoding.min_p**temperature).nonzero()
        if len(tokens) == 1:
            return int(tokens[0])
        noise = self._noise_at(index, tokens[-1] + 1)[tokens]
        return int(tokens[(np.log(odds[tokens]) / temperature + noise).argmax()])

    def _noise_at(self, index: int, size: int) -> Array:
        """Return a position's Gumbel noise. It is cached, since a generator is slow to seed."""
        if len(self._noise.get(index, ())) < size:
            rng = np.random.default_rng((self.request.seed % 2**64, index))
            self._noise[index] = rng.gumbel(size=max(size, self._tokenizer.size))
        return self._noise[index]

    def _anchor(self, probabilities: Array, index: int) -> list[int] | None:
        """Return a name that must appear, if it is drawn here once its odds are raised."""
        anchors, first_name = self.request.anchors, self._tokenizer.first_name
        is_inside_name = self.tokens[index - 1] >= first_name
        if not anchors or is_inside_name or not self._is_first_sight:
            return None
        names = probabilities[first_name:]
        if names.sum() < MIN_NAME_SHARE or names.max() > MAX_INVENTED:
            return None
        room = self.tokens[index : index + self.block_size].count(MASKED)
        boost = ANCHOR_GROWTH ** min(self._step.transcript.first_sights, MAX_BOOSTS)
        for anchor in anchors:
            word = anchor[0] if anchor[0] < self._tokenizer.size else NEW_WORD
            boosted = probabilities.copy()
            boosted[word] = boost * (names.mean() if word == NEW_WORD else probabilities[word])
            if self._sample(boosted, index) == word and len(anchor) <= room:
                return anchor
        return None

    def _invent(self) -> int:
        """Choose the word for `NEW_WORD`: a rare logged word that followed the same text."""
        tokenizer, rare = self._tokenizer, self.request.rare
        spare = tokenizer.vocabulary.spare_words
        before = split(tokenizer.decode([self.tokens[self._start - 1]], rare)) or [""]
        pool = spare.get(before[-1]) or spare.get("") or next(iter(spare.values()))
        rng = random.Random(f"{self.request.seed}/{self._start}")
        word = rng.choice([word for word in pool if word not in rare] or pool)
        return rare.setdefault(word, tokenizer.size + len(rare))
