"""Computes the index arrays of a forward pass. It uses only NumPy, so it never waits for a device.

Tokens are packed end to end, so the matrix products do no work on padding. SDPA runs on
*rows*: a long prefill is cut into several, and sequences that share a cached prefix are bundled
into one, so that a rollout group reads its prompt's keys once. Rows of similar size are padded into
groups. A token's *rank* is its index in its sequence, and its *horizon* is the number of leading
tokens that it may attend to.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from maskworld_server.engine.pages import PAGE_SIZE, pages_for
from maskworld_server.engine.sequence import ModelInput

SHARED = -1
"""This value in `key_owners` marks a key that all queries in its row may see."""

_MAX_PIECE = 256
_TOLERABLE_PADDING = 3000
"""This many query-key pairs cost about as much as one more attention call."""
_KEY_ALIGNMENT = 8
"""SDPA on a CPU is up to twice as fast where rows of keys fill whole vector registers."""
MAX_GROUP_KEYS = 16_384
"""Groups run one after another, so this bounds the copy of the cache that a pass holds."""


class Group(NamedTuple):
    """A group holds the padded rows of one SDPA call, as `[rows, queries]` and `[rows, keys]`.

    A query sees a key if the key's rank is below the query's horizon, and the key either belongs to
    the query's sequence or is shared.
    """

    queries: np.ndarray
    horizons: np.ndarray
    query_owners: np.ndarray
    slots: np.ndarray
    ranks: np.ndarray
    key_owners: np.ndarray


class Layout(NamedTuple):
    """A layout holds all the indices that one forward pass needs."""

    tokens: np.ndarray
    positions: np.ndarray
    written: np.ndarray
    """This is the cache slot to which each token's key and value are written."""
    unpadded: np.ndarray
    """This is the index of each token's result in the groups' concatenated results."""
    logit_indices: np.ndarray
    groups: list[Group]


class _Piece(NamedTuple):
    """A piece is a run of consecutive tokens of one sequence."""

    sequence: int
    start: int
    length: int
    reach: int
    """This is the horizon of its last token."""


class _Row(NamedTuple):
    """A row is one batch element of SDPA. It counts its queries, its keys and its shared keys."""

    queries: int
    keys: int
    shared: int
    pieces: list[_Piece]


class PackedInputs:
    """Concatenates the tokens of all sequences in a pass. `owners` gives each token's sequence."""

    def __init__(self, model_inputs: Sequence[ModelInput]) -> None:
        lengths = np.array([len(model_input.tokens) for model_input in model_inputs])
        self.starts = lengths.cumsum() - lengths
        self.owners = np.repeat(np.arange(len(model_inputs)), lengths)
        self.ranks = (
            _concatenated_ranges(lengths)
            + np.array([model_input.offset for model_input in model_inputs])[self.owners]
        )
        self.tokens = _joined(model_input.tokens for model_input in model_inputs)
        self.positions = _joined(model_input.positions for model_input in model_inputs)
        self.horizons = _joined(model_input.horizons for model_input in model_inputs)
        self.logit_indices = _joined(model_input.logit_indices for model_input in model_inputs)
        self.logit_indices += np.repeat(
            self.starts, [len(model_input.logit_indices) for model_input in model_inputs]
        )


def cache_slots(page_table: np.ndarray, rows: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Look up the cache slot of each (sequence, rank) pair in the page table."""
    slots: np.ndarray = page_table[rows, ranks // PAGE_SIZE] * PAGE_SIZE + ranks % PAGE_SIZE
    return slots


def lay_out(model_inputs: Sequence[ModelInput], pages: Sequence[list[int]]) -> Layout:
    packed = PackedInputs(model_inputs)
    width = pages_for(int(packed.horizons.max()))
    table = np.array([row[:width] + row[:1] * (width - len(row)) for row in pages])
    rows = list(_rows(model_inputs, packed.starts.tolist(), pages))
    groups = [_group(part, packed, table) for part in _bucket_by_size(rows)]
    # Padding repeats a query, with the same result, so any of a token's places will do.
    queries = np.concatenate([group.queries.ravel() for group in groups])
    unpadded = np.empty_like(packed.owners)
    unpadded[queries] = np.arange(len(queries))
    written = cache_slots(table, packed.owners, packed.ranks)
    return Layout(packed.tokens, packed.positions, written, unpadded, packed.logit_indices, groups)


def _group(rows: list[_Row], packed: PackedInputs, table: np.ndarray) -> Group:
    sequence, start, length, reach = np.array([piece for row in rows for piece in row.pieces]).T
    query_counts, key_counts, shared = np.array([row[:3] for row in rows]).T
    piece_counts = np.array([len(row.pieces) for row in rows])

    query_grid, _ = _padded_grid(query_counts, int(query_counts.max()))
    queries = (np.repeat(start, length) + _concatenated_ranges(length))[query_grid]

    # A row's first piece brings the shared keys; the others bring only their own.
    shared = np.repeat(shared, piece_counts)
    skipped = np.where(_concatenated_ranges(piece_counts) > 0, shared, 0)
    brought = reach - skipped
    key_grid, is_padding = _padded_grid(key_counts, _aligned(int(key_counts.max())))
    owners = np.repeat(sequence, brought)[key_grid]
    ranks = (np.repeat(skipped, brought) + _concatenated_ranges(brought))[key_grid]
    return Group(
        queries=queries,
        horizons=packed.horizons[queries],
        query_owners=packed.owners[queries],
        slots=cache_slots(table, owners, ranks),
        ranks=np.where(is_padding, np.iinfo(np.int32).max, ranks),
        key_owners=np.where(ranks < np.repeat(shared, brought)[key_grid], SHARED, owners),
    )


def _rows(
    model_inputs: Sequence[ModelInput], starts: list[int], pages: Sequence[list[int]]
) -> Iterator[_Row]:
    """Cut long sequences into several rows, and bundle those that share a prefix into one."""
    bundle: _Row | None = None
    # Sorting by page list puts the sequences that share a prefix side by side.
    for index in sorted(range(len(model_inputs)), key=pages.__getitem__):
        horizons, start = model_inputs[index].horizons, starts[index]
        if len(horizons) > _MAX_PIECE:
            for cut in range(0, len(horizons), _MAX_PIECE):
                part = horizons[cut : cut + _MAX_PIECE]
                yield _Row(
                    len(part), part[-1], 0, [_Piece(index, start + cut, len(part), part[-1])]
                )
            continue
        piece = _Piece(index, start, len(horizons), horizons[-1])
        if bundle and (joined := _bundled(bundle, piece, pages)):
            bundle = joined
            continue
        if bundle:
            yield bundle
        bundle = _Row(piece.length, piece.reach, 0, [piece])
    if bundle:
        yield bundle


def _bundled(row: _Row, piece: _Piece, pages: Sequence[list[int]]) -> _Row | None:
    """Return `row` with `piece` added, or None if under half of its keys would be shared."""
    first, other = pages[row.pieces[0].sequence], pages[piece.sequence]
    if first[0] != other[0] or row.queries + piece.length > _MAX_PIECE:
        return None
    common = sum(1 for _ in itertools.takewhile(bool, map(int.__eq__, first, other)))
    pieces, shared = [*row.pieces, piece], common * PAGE_SIZE
    own = sum(member.reach - shared for member in pieces)
    return _Row(row.queries + piece.length, shared + own, shared, pieces) if own <= shared else None


def _bucket_by_size(rows: list[_Row]) -> Iterator[list[_Row]]:
    """Split the rows into groups of similar size, to limit the padding in each."""
    members: list[_Row] = []
    used = widest = 0
    for row in sorted(rows):
        width = _aligned(row.keys)
        keys = (len(members) + 1) * max(widest, width)
        padding = keys * row.queries - used - row.queries * width
        if members and (padding > _TOLERABLE_PADDING or keys > MAX_GROUP_KEYS):
            yield members
            members, used, widest = [], 0, 0
        members.append(row)
        used, widest = used + row.queries * width, max(widest, width)
    yield members


def _aligned(keys: int) -> int:
    return keys + -keys % _KEY_ALIGNMENT


def _padded_grid(counts: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return indices that pad runs of these lengths into rows by repetition, and a padding mask."""
    firsts, columns = counts.cumsum() - counts, np.arange(width)
    return firsts[:, None] + np.minimum(columns, counts[:, None] - 1), columns >= counts[:, None]


def _concatenated_ranges(lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(n)` for each length, so that `[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    ramps: np.ndarray = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
    return ramps


def _joined(lists: Iterable[list[int]]) -> np.ndarray:
    return np.fromiter(itertools.chain.from_iterable(lists), np.int64)
