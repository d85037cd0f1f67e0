"""Pads rows of features into a batch, and works out how pairs of tokens relate.

In the shapes below, a batch has B rows of N tokens, and the next token is predicted after Q of
them. C tokens can be copied, and the batch has V views (one for each step). Serving does not pad:
see `packing.py`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from maskworld_envs.learned.transcript.history import STATUS_COUNT
from maskworld_envs.learned.transcript.ledger import HINT_COLUMNS, HINT_FLAGS, SUGGESTIONS
from maskworld_server.backends.transcript.features import (
    AGE_COUNT,
    FLAG_COUNT,
    MAX_ACTION_OFFSET,
    OFFSET_COUNT,
    Column,
    Ints,
    NameRelation,
    StepRelation,
    View,
)

Array = NDArray[Any]

TAPS = 3
"""The short convolution reads this many earlier tokens of the step."""
EDGES = [Column.FOLLOWER, Column.MENTION, Column.MENTION_END]
"""Each of these columns points to an earlier token, whose hidden state is read directly."""
MAX_COUNT = 3
_ONE_HOT = np.array([Column.OFFSET, Column.AGE, Column.STATUS])
_ONE_HOT_STARTS = np.array([0, OFFSET_COUNT, OFFSET_COUNT + AGE_COUNT])
_FIRST_FLAG = OFFSET_COUNT + AGE_COUNT + STATUS_COUNT
FIRST_COUNT = _FIRST_FLAG + FLAG_COUNT
FEATURE_COUNT = FIRST_COUNT + 2 * STATUS_COUNT

RELATION_COUNT = 2 * len(StepRelation) * len(NameRelation)
"""Used as a relation, this number means that the token is not visible."""
GRAMS = (Column.TOKEN, Column.GRAM2, Column.GRAM4, Column.GRAM8)
DISTANCES = np.array([0, 1, 2, 2, 2, 3, 3, 3, *[4] * 12, 0], np.uint8)
"""This buckets how far a token lies past `Column.FOLLOWER`, starting at a distance of -1.

Bucket 0 holds the tokens that lie before the follower, or far beyond it.
"""
MATCH_COUNT = 5 * (len(GRAMS) + 1)


class Row(NamedTuple):
    """A row is one episode's input to the network."""

    columns: Ints
    """This is a transcript. In training, refused actions follow, and each sees only its past."""
    first_fed: int
    """In serving, the tokens before this one are cached. In training it is 0."""
    views: Sequence[View]
    view_of: Ints
    """Each token that is fed has the index of its view here."""
    readouts: Ints
    """The next token is predicted after each of these positions, which count from `first_fed`."""


class Batch(NamedTuple):
    tokens: Array  # B, N
    positions: Array  # B, N
    features: Array  # B, N, FEATURE_COUNT + HINT_FLAGS for each shown register
    kinds: Array  # V
    summaries: Array  # V, SUMMARY_SIZE
    readings: Array  # V, the ledger's flags
    recent: Array  # V, names
    view_of: Array  # B, N: counted from 1, with 0 for the tokens of an action
    taps: Array  # B, N, TAPS
    edges: Array  # B, N, len(EDGES)
    visible: Array  # B, N, N
    related: Array  # B, N, N: what is visible in the present step and in related ones
    readouts: Array  # B, Q
    step_starts: Array  # B, Q, 2: the step's first position, and how much later it is in the row
    suggestions: Array  # B, Q, SUGGESTIONS for each shown register: tokens, or 0 for none
    sources: Array  # B, C: the tokens that can be copied
    statuses: Array  # B, Q, C
    relations: Array  # B, Q, C
    matches: Array  # B, Q, C: the length of the shared suffix, and the distance from the follower
    continues: Array  # B, Q, C: whether the source follows an occurrence of the present token


def collate(rows: Sequence[Row]) -> Batch:
    """Pad the rows, and compute their attention masks and the features of the copy head."""
    fed = pad([row.columns for row in rows])
    index = pad([np.arange(len(row.columns), dtype=np.int32) for row in rows])
    every_view = [view for row in rows for view in row.views]
    views = View(*map(pad, zip(*every_view, strict=True)))
    view_counts = np.array([len(row.views) for row in rows])
    view_of = pad([row.view_of for row in rows]) + (view_counts.cumsum() - view_counts)[:, None]
    owner = np.repeat(np.arange(len(rows)), view_counts)

    def by_token(table: Array, column: Column) -> Array:
        """For each view and each token of its row, look up that token's step or entity."""
        # Later steps and entities are masked anyway.
        indices = np.minimum(fed[..., column], table.shape[1] - 1)
        return np.take_along_axis(table, indices[owner], axis=1)

    span = np.arange(fed.shape[1], dtype=np.int32)
    step_start = fed[..., Column.STEP_START, None]
    own_start = index[..., None] - fed[..., Column.POSITION, None] + step_start
    earlier, own = span < step_start, (span >= own_start) & (span <= index[..., None])
    in_reply = fed[..., Column.OFFSET] > MAX_ACTION_OFFSET
    step_relations = by_token(views.step_relations, Column.STEP).astype(np.uint8)
    is_related = (step_relations >= StepRelation.SAME_ACTION) | (span == 0)
    taps = index[..., None] - np.arange(1, TAPS + 1)

    readouts = pad([row.readouts for row in rows])
    at = (np.arange(len(rows))[:, None], readouts)
    last_readouts = index[at].max(-1)
    width = last_readouts.max() + 1
    query, view, past = fed[at], view_of[at], earlier[at][..., :width]

    def by_source(table: Array, column: Column, dtype: type = np.uint8) -> Array:
        found: Array = by_token(table.astype(dtype), column)[view, :width]
        return found

    # A name in the current step may be unfinished, so it gets no features.
    is_said = by_source(views.said_at, Column.ENTITY, np.int32) <= query[..., Column.POSITION, None]
    names = by_source(views.name_relations, Column.ENTITY)
    names[is_said] = NameRelation.SAID
    steps = by_source(2 * views.step_relations + views.is_latest_of_kind, Column.STEP)
    relations = steps * np.uint8(len(NameRelation)) + names * past
    relations[~(past | own[at][..., :width])] = RELATION_COUNT
    lengths = _match_lengths(query, fed[:, :width])
    ahead = span[:width] - query[..., Column.FOLLOWER, None] + 1
    hints = query[..., len(Column) :]
    return Batch(
        tokens=fed[..., Column.TOKEN],
        positions=fed[..., Column.POSITION],
        features=token_features(fed, every_view, view_of, in_reply),
        kinds=views.kind[:, 0],
        summaries=views.summary,
        readings=views.readings,
        recent=views.recent,
        view_of=(view_of + 1) * in_reply,
        taps=np.where(taps >= own_start, taps, 0),
        edges=fed[..., EDGES],
        visible=earlier | own,
        related=own | (earlier & (is_related[view_of] | ~in_reply[..., None])),
        readouts=readouts,
        step_starts=np.concatenate((step_start[at], (own_start - step_start)[at]), -1),
        suggestions=hints[..., np.arange(hints.shape[-1]) % HINT_COLUMNS < SUGGESTIONS],
        sources=fed[:, :width, Column.TOKEN] * (span[:width] <= last_readouts[:, None]),
        statuses=by_source(views.statuses, Column.ENTITY) * past,
        relations=relations,
        matches=DISTANCES.take(ahead, mode="clip") * np.uint8(len(GRAMS) + 1) + lengths,
        continues=(lengths > 0) & (relations != RELATION_COUNT),
    )


def pad(arrays: Sequence[Array], value: int = 0) -> Array:
    if len(arrays) == 1:
        return arrays[0][None].copy()
    shape = (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:])
    padded = np.full(shape, value, arrays[0].dtype)
    for row, array in enumerate(arrays):
        padded[row, : len(array)] = array
    return padded


def _match_lengths(query: Array, memory: Array) -> Array:
    """Count how many of the query's n-grams also end just before each source token."""
    lengths = np.zeros((*query.shape[:2], memory.shape[1]), np.uint8)
    for gram in GRAMS:
        before = np.ascontiguousarray(memory[:, None, :-1, gram])
        lengths[..., 1:] += query[..., gram, None] == before
    return lengths


def token_features(fed: Array, views: Sequence[View], view_of: Array, in_reply: Array) -> Array:
    """Build the input features: one-hot columns, flags, and counts of related names not yet said.

    The counts tell the network whether a list goes on, which attention is slow to learn.
    """
    shape, fed, view_of = fed.shape[:-1], fed.reshape(-1, fed.shape[-1]), view_of.ravel()
    features = np.zeros((len(fed), FEATURE_COUNT), np.uint8)
    features[np.arange(len(fed))[:, None], fed[:, _ONE_HOT] + _ONE_HOT_STARTS] = 1
    features[:, _FIRST_FLAG:FIRST_COUNT] = _bits(fed[:, Column.FLAGS], FLAG_COUNT)

    relations = pad([view.name_relations for view in views])
    said_at = pad([view.said_at for view in views]) * (relations >= NameRelation.ONCE_RELATED.value)
    is_unsaid = said_at[view_of] > fed[:, Column.POSITION, None]
    token, entity = (is_unsaid & in_reply.reshape(-1, 1)).nonzero()
    if len(token):
        statuses = pad([view.statuses for view in views])
        slots = 2 * statuses + (relations == NameRelation.LAST_RELATED.value)
        counts = features[:, FIRST_COUNT:]
        np.add.at(counts, (token, slots[view_of[token], entity]), 1)
        np.minimum(counts, MAX_COUNT, out=counts)
    if (hints := fed[:, len(Column) + SUGGESTIONS :: HINT_COLUMNS]).size:
        features = np.hstack((features, _bits(hints, HINT_FLAGS).reshape(len(fed), -1)))
    return features.reshape(*shape, -1)


def _bits(numbers: Array, count: int) -> Array:
    bits: Array = numbers[..., None] >> np.arange(count, dtype=np.int32) & 1
    return bits.astype(np.uint8)
