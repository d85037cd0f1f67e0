"""Turns a serving pass's states into probabilities, as `PointerHead` does in training.

The device multiplies the states by all of a head's weights at once. The rest is look-ups in each
row's own tokens, which NumPy does with no padding, on the host that decodes the result.
"""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from maskworld_envs.learned.transcript.history import STATUS_COUNT
from maskworld_envs.learned.transcript.ledger import HINT_COLUMNS, SUGGESTIONS
from maskworld_server.backends.transcript.batches import (
    DISTANCES,
    GRAMS,
    MATCH_COUNT,
    RELATION_COUNT,
    Array,
    Row,
)
from maskworld_server.backends.transcript.features import Column, NameRelation
from maskworld_server.backends.transcript.layers import BIAS_SCALE, KEY_WIDTH, NEVER, PointerHead
from maskworld_server.backends.transcript.network import SUGGESTION_SCALE, Network

# A fused head's outputs are the query, the weights of three kinds of code, and then the logits.
# The encoder's head adds the scores of suggestions, of novelty and of the two kinds of refusal.
_STATUSES = KEY_WIDTH
_RELATIONS = _STATUSES + STATUS_COUNT
_MATCHES = _RELATIONS + RELATION_COUNT
_LOGITS = _MATCHES + MATCH_COUNT
_NOVELTY = -3
_DISTANCE_CODES = DISTANCES[1:-1].astype(np.intp) * (len(GRAMS) + 1) + _MATCHES
"""These are the match codes of a query's `Column.FOLLOWER`, and of the tokens after it."""


class FusedHead:
    """This is a copy of a `PointerHead` as one linear layer, with its scales folded in."""

    def __init__(self, head: PointerHead, *others: tuple[Tensor, Tensor]) -> None:
        parts = [
            (head.query.weight * KEY_WIDTH**-0.5, head.query.weight.new_zeros(KEY_WIDTH)),
            (head.status.weight * BIAS_SCALE, head.status.bias),
            (head.relation.weight * BIAS_SCALE, head.relation.bias),
            # `PointerHead` adds this bias twice.
            (head.match.weight * BIAS_SCALE, head.match.bias * 2),
            (head.vocabulary.weight, head.vocabulary.bias),
            *others,
        ]
        weights, self._bias = (torch.cat(part).detach() for part in zip(*parts, strict=True))
        self._weights = weights.T.contiguous()

    @classmethod
    def of_encoder(cls, network: Network) -> Self:
        suggestion = network.suggestion.T * SUGGESTION_SCALE
        scalars = (network.novelty, network.refusal, network.objection)
        others = [(suggestion, suggestion.new_zeros(len(suggestion)))]
        others += [(layer.weight, layer.bias) for layer in scalars]
        return cls(network.head, *others)

    def __call__(self, states: Tensor) -> Array:
        return torch.addmm(self._bias, states, self._weights).cpu().numpy()


class Pointer:
    """This scores a row's tokens as sources to copy, after each of its last tokens, the queries.

    The arrays of codes hold indices into a fused head's outputs.
    """

    def __init__(self, row: Row, keys: Tensor, vocabulary_size: int) -> None:
        columns, view, count = row.columns, row.views[-1], len(row.readouts)
        self._keys, self._queries, self._size = keys.cpu().t(), columns[-count:], vocabulary_size
        self._first_query, tokens = len(columns) - count, columns[:, Column.TOKEN]
        self._choices = np.concatenate((np.arange(vocabulary_size), tokens))
        """These are the tokens that the softmax's choices stand for: written, and then copied."""

        entities, positions = columns[:, Column.ENTITY], self._queries[:, Column.POSITION, None]
        self._statuses = (view.statuses + _STATUSES).take(entities)
        names = np.where(view.said_at <= positions, NameRelation.SAID.value, view.name_relations)
        steps = (2 * view.step_relations + view.is_latest_of_kind) * len(NameRelation) + _RELATIONS
        self._relations = names.take(entities, axis=1) + steps.take(columns[:, Column.STEP])

        # A longer n-gram can match only where the last token does.
        query, match = (tokens[-count:, None] == tokens[:-1]).nonzero()
        is_shared = self._queries[query, : len(GRAMS)] == columns[match, : len(GRAMS)]
        self._matches = _distance_codes(self._queries, len(columns))
        self._matches[query, match + 1] += is_shared.sum(1)
        followers = tokens[match + 1]
        is_known = (match < query + self._first_query) & (followers < vocabulary_size)
        self._continuations = query[is_known], followers[is_known]
        """These pair each query with the tokens that have already followed its own."""

    def next_tokens(self, outputs: Array) -> Array:
        """Return the probabilities of the token after each query, from the encoder's head."""
        count, logits = len(outputs), self._logits(outputs)
        query, token = self._continuations
        logits[query, token] += outputs[query, _NOVELTY]
        offsets = np.arange(0, outputs.size, outputs.shape[1])[:, None]
        scores = logits[:, self._size :]
        scores += outputs.take(self._relations + offsets)
        scores += outputs.take(self._matches + offsets)
        if count > 1:  # A query must not copy from the draft after it.
            np.copyto(logits[:, -count:], NEVER, where=offsets < offsets.T)
        if not (hints := self._queries[:, len(Column) :]).size:
            return _mix(logits, self._choices)
        suggested = hints.reshape(count, -1, HINT_COLUMNS)[..., :SUGGESTIONS].reshape(count, -1)
        scores = np.where(suggested, outputs[:, _LOGITS + self._size : _NOVELTY], np.float32(NEVER))
        choices = np.concatenate((self._choices[None].repeat(count, 0), suggested), 1)
        return _mix(np.concatenate((logits, scores), 1), choices)

    def denoiser_reads(self, query: int, size: int) -> list[int]:
        """Return the query's position, and those of the `size` tokens after its longest match."""
        position, follower = self._first_query + query, self._queries.item(query, Column.FOLLOWER)
        drafted = range(follower, min(follower + size, position + 1)) if follower else ()
        return [position, *drafted, *[0] * (size - len(drafted))]

    def block(self, outputs: Array, query: int, width: int) -> Array:
        """Return the probabilities of the block after a query, from the denoiser's head."""
        logits, count = self._logits(outputs), self._first_query + query + 1
        scores = logits[:, self._size :]
        scores += outputs.take(self._relations[query], axis=1)
        # If the first token is copied from j, the k-th is likely copied from j + k.
        scores += outputs[:, _MATCHES, None]
        [sources] = (self._matches[query, :count] != _MATCHES).nonzero()
        gains = outputs.take(self._matches[query, sources], 1) - outputs[:, _MATCHES, None]
        shifts = np.arange(len(outputs))[:, None]
        shift, source = (sources + shifts < count).nonzero()
        scores[shift, sources[source] + shift] += gains[shift, source]
        scores[:, count:] = NEVER
        return _mix(logits, self._choices, width)

    def _logits(self, outputs: Array) -> Array:
        """Return the vocabulary's logits, and then each source's score by its key and status."""
        scores = torch.from_numpy(outputs[:, :KEY_WIDTH]).mm(self._keys).numpy()
        scores += outputs.take(self._statuses, axis=1)
        return np.concatenate((outputs[:, _LOGITS : _LOGITS + self._size], scores), 1)


def refusal_chances(outputs: Array) -> list[float]:
    """Return the probability of a refusal after the first query, and that it is an objection."""
    return [(1 + math.tanh(logit / 2)) / 2 for logit in outputs[0, _NOVELTY + 1 :].tolist()]


def _distance_codes(queries: Array, sources: int) -> Array:
    codes = np.full((len(queries), sources), _MATCHES)
    for own, follower in zip(codes, queries[:, Column.FOLLOWER].tolist(), strict=True):
        near = own[follower : follower + len(_DISTANCE_CODES)]
        near[:] = _DISTANCE_CODES[: len(near)]
    return codes


def _mix(logits: Array, choices: Array, width: int = 0) -> Array:
    """Take one softmax over all choices, and add up those that stand for the same token."""
    probabilities = np.zeros((len(logits), width or choices.max() + 1), np.float32)
    shares, tokens = torch.from_numpy(logits).softmax(1), torch.from_numpy(choices)
    torch.from_numpy(probabilities).scatter_add_(1, tokens.expand(logits.shape), shares)
    return probabilities
