"""These types describe what goes into the engine, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

MASKED = -1
"""This marks an open position. It is not the mask token's id, which real text may contain."""


@dataclass(frozen=True)
class DecodingConfig:
    """This says how a family of models attends and predicts. The `attention` patterns are:

    - `prefix`: the prompt and the open block attend both ways, and finished text is causal.
    - `aligned`: fixed blocks, counted from the prompt's first token, each attending both ways.
    - `semicausal`: fixed blocks, counted from the reply's first token. The open block attends both
      ways, and the prompt and finished blocks are causal.
    - `sliding`: finished text is causal. The open block, with the token before it, attends both
      ways, so that under a shift even its first prediction sees the block's pins.
    - `reordered`: all causal, with a block's known tokens fed before its masks.
    - `causal`: autoregressive.

    Where blocks are not fixed, a block starts at the first open position.
    """

    attention: Literal["prefix", "aligned", "semicausal", "sliding", "reordered", "causal"]
    shift: bool
    """Whether a position's logits predict the next token instead of its own."""
    mask_id: int | None
    block_size: int
    threshold: float = 0.9
    in_order: bool = False
    """Reveal a token only if those before it are revealed too. Small models need that."""
    min_p: float = 0.05
    """Sampling skips tokens less likely than this share of the likeliest."""


@dataclass(frozen=True, eq=False)
class Gap:
    """The model chooses `width` tokens, or fewer if it chooses one of `stops`."""

    width: int
    stops: frozenset[int] = frozenset()
    allowed: Tensor | None = None
    """If this boolean mask over the vocabulary is set, the gap can hold only those tokens."""


@dataclass(frozen=True)
class Request:
    prompt: Sequence[int]
    canvas: Sequence[Sequence[int] | Gap]
    """The reply is laid out as runs of pinned tokens and gaps, in any order."""
    positions: Sequence[int] | None = None
    """The prompt's positions default to 0, 1, 2 and so on. The canvas goes on from the last."""
    block_size: int | None = None
    temperature: float = 0.0
    seed: int = 0
    trace: bool = False


@dataclass(frozen=True)
class Cell:
    token: int
    pinned: bool


@dataclass(frozen=True)
class Completion:
    fillings: list[list[int]]
    """These are the tokens of each gap, with the stop token last if there was one."""
    confidence: float
    """This is the probability of the least likely token chosen, before temperature."""
    passes: int
    frames: list[list[Cell]]
    """With `trace`, this holds the canvas at the start and after each pass."""


class TooLongError(ValueError):
    """The prompt and canvas do not fit the model or its cache."""
