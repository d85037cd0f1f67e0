"""One training row for a published checkpoint, laid out as its family decodes.

A diffusion row is `[prompt | reply | noised blocks]`. Each noised block sees the clean text before
it, and itself.
"""

import random
from dataclasses import dataclass

import torch
from torch import Tensor

from maskworld_server.engine.requests import Dialect

_LEAST_MASK_RATE = 0.05  # A masked token weighs one over the rate.


@dataclass(frozen=True)
class Row:
    tokens: Tensor
    positions: Tensor
    visible: Tensor
    """Which tokens each one attends to."""
    readouts: Tensor
    targets: Tensor
    weights: Tensor


def training_row(prompt: list[int], reply: list[int], dialect: Dialect, rng: random.Random) -> Row:
    """`reply` ends in a stop token, which also fills its last block."""
    size, aligned = dialect.block_size, dialect.attention == "aligned"
    first = len(prompt) - len(prompt) % size * aligned
    clean = prompt + reply + reply[-1:] * ((first - len(prompt) - len(reply)) % size)
    tokens, positions = list(clean), list(range(len(clean)))
    # A token sees the first `horizon` of the row, and its own block's span.
    horizons = [at - at % size + size if aligned else at + 1 for at in positions]
    spans = [(0, 0)] * len(clean)
    losses = [] if aligned else [(len(prompt) + n - 1, t, 1.0) for n, t in enumerate(reply)]

    for start in range(first, len(clean), size) if dialect.mask_id is not None else ():
        rate, block = rng.uniform(_LEAST_MASK_RATE, 1), range(start, start + size)
        masked = {at for at in block if at >= len(prompt) and rng.random() < rate}
        begin = len(tokens)
        for at in block if aligned else sorted(block, key=masked.__contains__):
            losses += [(len(tokens), clean[at], 1 / rate)] * (at in masked)
            tokens.append((dialect.mask_id or 0) if at in masked else clean[at])
            positions.append(at)
            horizons.append(start)
            spans.append((begin, begin + size if aligned else len(tokens)))

    columns, bounds = torch.arange(len(tokens)), torch.tensor(spans)
    visible = columns < torch.tensor(horizons)[:, None]
    visible |= (bounds[:, :1] <= columns) & (columns < bounds[:, 1:])
    readouts, targets, weights = zip(*losses or [(0, 0, 0.0)], strict=True)
    return Row(
        torch.tensor(tokens),
        torch.tensor(positions),
        visible,
        torch.tensor(readouts),
        torch.tensor(targets),
        torch.tensor(weights) / len(reply),
    )
