"""Paged attention in Triton: FlashAttention's online softmax, reading the KV cache in place.

A *tile* is a run of one sequence's queries. One program takes a tile and one key head, with all the
query heads that share it, so that each key is read once. A query attends to its sequence's first
`horizon` keys, which is enough to express every family's pattern.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from maskworld_server.engine.pages import PAGE_SIZE

ROWS_PER_PROGRAM = 64  # The least that Hopper's warpgroup matrix instructions take.
KEY_BYTES_PER_STEP = 16_384  # 64 keys of width 128 in bfloat16.
MIN_DOT_SIZE = 16


# The index arrays are slices of one buffer. A new alignment must not compile the kernel again.
@triton.jit(do_not_specialize_on_alignment=["horizons", "tiles"])  # type: ignore[untyped-decorator]
def attention_kernel(
    output: tl.tensor,
    queries: tl.tensor,
    cache: tl.tensor,
    page_table: tl.tensor,
    horizons: tl.tensor,
    tiles: tl.tensor,
    TABLE_WIDTH: tl.constexpr,
    KEY_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    SCALE: tl.constexpr,
    PAGE: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    key_head, tile = tl.program_id(0), tiles + 4 * tl.program_id(1)
    first_token, token_count = tl.load(tile), tl.load(tile + 1)
    pages = page_table + tl.load(tile + 2) * TABLE_WIDTH
    key_count = tl.load(tile + 3).to(tl.int32)

    rows, dims = tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_D)
    tokens, heads = first_token + rows // GROUP, key_head * GROUP + rows % GROUP
    is_row, is_dim = rows // GROUP < token_count, dims < HEAD_DIM
    at_query = (tokens * (KEY_HEADS * GROUP) + heads)[:, None] * HEAD_DIM + dims[None, :]
    is_query = is_row[:, None] & is_dim[None, :]
    query = tl.load(queries + at_query, mask=is_query, other=0.0)
    horizon = tl.load(horizons + tokens, mask=is_row, other=1).to(tl.int32)

    # Every query sees key 0, so the running maximum is finite from the first step on.
    best = tl.full([BLOCK_M], float("-inf"), tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    mixed = tl.zeros([BLOCK_M, BLOCK_D], tl.float32)
    for start in range(0, key_count, BLOCK_N):
        ranks = start + tl.arange(0, BLOCK_N)
        # Slots past the last key were never written, and may hold NaN.
        is_key = ranks < key_count
        slots = tl.load(pages + ranks // PAGE, mask=is_key, other=0) * PAGE + ranks % PAGE
        at_key = (slots * (2 * KEY_HEADS) + key_head)[:, None] * HEAD_DIM + dims[None, :]
        is_cached = is_key[:, None] & is_dim[None, :]
        key = tl.load(cache + at_key, mask=is_cached, other=0.0)
        value = tl.load(cache + at_key + KEY_HEADS * HEAD_DIM, mask=is_cached, other=0.0)

        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * SCALE
        scores = tl.where(ranks[None, :] < horizon[:, None], scores, float("-inf"))
        new_best = tl.maximum(best, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_best[:, None]), tl.exp2(best - new_best)
        total = total * decay + tl.sum(weights, 1)
        mixed = mixed * decay[:, None]
        mixed = tl.dot(weights.to(value.dtype), value, mixed, input_precision="ieee")
        best = new_best

    mixed = mixed / tl.maximum(total, 1.0)[:, None]  # The total is 0 in a tile that only pads.
    tl.store(output + at_query, mixed.to(query.dtype), mask=is_query)


def tokens_per_tile(group: int) -> int:
    return max(1, ROWS_PER_PROGRAM // group)


def constants(query: Tensor, cache: Tensor, page_table: Tensor) -> dict[str, float]:
    """Return the kernel's compile-time constants, which are the same for every pass."""
    key_heads, head_dim = cache.size(1) // 2, cache.size(2)
    group = query.size(1) // key_heads
    block_d = max(MIN_DOT_SIZE, triton.next_power_of_2(head_dim))
    keys = KEY_BYTES_PER_STEP // (block_d * cache.element_size())
    return {
        "TABLE_WIDTH": page_table.size(1),
        "KEY_HEADS": key_heads,
        "GROUP": group,
        "HEAD_DIM": head_dim,
        "SCALE": math.log2(math.e) / math.sqrt(head_dim),
        "PAGE": PAGE_SIZE,
        "BLOCK_M": max(ROWS_PER_PROGRAM, triton.next_power_of_2(group)),
        "BLOCK_N": min(max(keys, MIN_DOT_SIZE), 128),
        "BLOCK_D": block_d,
    }


def paged_attention(
    query: Tensor, cache: Tensor, page_table: Tensor, horizons: Tensor, tiles: Tensor
) -> Tensor:
    """Attend from `[tokens, heads, head_dim]` queries. A token in no tile gets zeros.

    `cache` is one layer's, `[slots, key heads then value heads, head_dim]`. A row of `tiles` holds
    a tile's first token, its token count, its row of `page_table`, and its largest horizon.
    """
    query = query.contiguous()
    output = torch.zeros_like(query)
    attention_kernel[cache.size(1) // 2, len(tiles)](
        output, query, cache, page_table, horizons, tiles, **constants(query, cache, page_table)
    )
    return output
