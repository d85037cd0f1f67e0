"""The objectives of published checkpoints, each with the attention pattern of its family.

A diffusion row is `[prompt | reply | noised blocks]`. Each noised block sees the clean text before
it, and itself. Where finished text is causal, the clean reply also trains next-token prediction.
These differ from `small/objective.py`, because a checkpoint must keep its pre-training objective.
"""

import random

from maskworld_server.engine.requests import DecodingConfig
from maskworld_server.learning.rows import Row, RowBuilder

MIN_MASK_RATE = 0.05  # A masked token's loss is weighted by 1 / rate, so this bounds it.
VERDICT_WEIGHT = 3.0  # A reply's first token says whether the action worked.
FILLER_WEIGHT = 0.1  # The stop tokens that pad a block of 32 would outweigh a short reply.
FULLY_MASKED_SHARE = 0.6
WHOLE_BLOCK_SHARE = 0.5
DISTANCE_DECAY = 0.8


def training_row(
    prompt: list[int], reply: list[int], decoding: DecodingConfig, rng: random.Random
) -> Row:
    """Build one example's row. `reply` ends in a stop token, which also fills its last block."""
    text, size, row = prompt + reply, decoding.block_size, RowBuilder()
    if decoding.attention == "aligned":
        for at, token in enumerate(text + text[-1:] * (-len(text) % size)):
            row.add(token, at, prefix=at - at % size + size)
    else:
        for at, token in enumerate(text[:-1]):
            weight = _weight(at + 1, len(prompt), len(text))
            row.add(token, at, prefix=at + 1, target=text[at + 1], weight=weight)

    if decoding.attention == "sliding":
        _add_sliding_blocks(row, text, len(prompt), decoding, rng)
    elif decoding.attention in ("aligned", "semicausal", "reordered"):
        _add_fixed_blocks(row, text, len(prompt), decoding, rng)
    return row.build()


def _weight(position: int, prompt_length: int, text_length: int) -> float:
    if position < prompt_length:
        return 0.0
    if position == prompt_length:
        return VERDICT_WEIGHT
    return 1.0 if position < text_length else FILLER_WEIGHT


def _add_fixed_blocks(
    row: RowBuilder,
    text: list[int],
    prompt_length: int,
    decoding: DecodingConfig,
    rng: random.Random,
) -> None:
    """Add the masked diffusion loss of published models, in which a mask predicts its own token."""
    assert decoding.mask_id is not None
    size, attention = decoding.block_size, decoding.attention
    padded = text + text[-1:] * size
    first = prompt_length - prompt_length % size if attention == "aligned" else prompt_length
    for start in range(first, len(text), size):
        rate, positions = rng.uniform(MIN_MASK_RATE, 1), list(range(start, start + size))
        masked = {at for at in positions if at >= prompt_length and rng.random() < rate}
        if attention == "reordered":  # It is causal, with the known tokens before the masks.
            positions.sort(key=lambda at: at in masked)
        row.start_block()
        for count, at in enumerate(positions, start=1):
            token, weight = (decoding.mask_id, 1 / rate) if at in masked else (padded[at], 0.0)
            weight *= 1.0 if at < len(text) else FILLER_WEIGHT
            span = count if attention == "reordered" else size
            row.add(token, at, prefix=start, span=span, target=padded[at], weight=weight)


def _add_sliding_blocks(
    row: RowBuilder,
    text: list[int],
    prompt_length: int,
    decoding: DecodingConfig,
    rng: random.Random,
) -> None:
    """Add the blocks of a converted model, in which each input still predicts the next token.

    Most blocks are fully masked, as decoding first meets them. A token's weight falls with its
    distance from known text, since the near ones are those that a pass can reveal.
    """
    assert decoding.mask_id is not None
    size, start = decoding.block_size, prompt_length
    padded = text + text[-1:] * size
    while start < len(text):
        rate = 1.0 if rng.random() < FULLY_MASKED_SHARE else rng.uniform(MIN_MASK_RATE, 1)
        masked = {at for at in range(start, start + size) if at == start or rng.random() < rate}
        row.start_block()
        distance = 0
        for at in range(start - 1, start + size - 1):
            token, distance = (decoding.mask_id, distance + 1) if at in masked else (padded[at], 0)
            weight = 0.0
            if at + 1 in masked:
                weight = _weight(at + 1, prompt_length, len(text)) * DISTANCE_DECAY**distance
            row.add(token, at, prefix=start - 1, span=size, target=padded[at + 1], weight=weight)
        # Decoding starts a block at the first masked token, which may lie in the previous block.
        is_whole = rng.random() < WHOLE_BLOCK_SHARE
        start += size if is_whole else rng.randint(max(size // 2, 1), size)
