"""The parts that the encoder and the denoiser share."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskworld_envs.learned.transcript.history import STATUS_COUNT
from maskworld_server.backends.transcript.batches import MATCH_COUNT, RELATION_COUNT, Array, Batch

HEAD_WIDTH = 32
KEY_WIDTH = 48
NEVER = -1e4
"""This logit masks out a choice."""
BIAS_SCALE = 2.0


class Inputs(NamedTuple):
    """These are the fields of a `Batch`, as tensors."""

    tokens: Tensor
    positions: Tensor
    features: Tensor
    kinds: Tensor
    summaries: Tensor
    readings: Tensor
    recent: Tensor
    view_of: Tensor
    taps: Tensor
    edges: Tensor
    visible: Tensor
    related: Tensor
    readouts: Tensor
    step_starts: Tensor
    suggestions: Tensor
    sources: Tensor
    statuses: Tensor
    relations: Tensor
    matches: Tensor
    continues: Tensor
    token_count: int
    """This is one more than the highest token that can be copied."""

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> Self:
        tensors = [as_tensor(array, device) for array in batch]
        return cls._make(
            (*tensors, int(max(batch.sources.max(), batch.suggestions.max(initial=0))) + 1)
        )


class Sources(NamedTuple):
    """These are the tokens that the pointer may copy, and how each relates to the Q queries."""

    token_count: int
    tokens: Tensor  # B, C
    keys: Tensor  # B, C, KEY_WIDTH
    statuses: Tensor  # B, Q, 1, C
    relations: Tensor  # B, Q, 1, C
    matches: Tensor  # B, Q, 1 or K, C


def as_tensor(array: Array, device: torch.device) -> Tensor:
    """Copy an array to the device. Integers are widened there, so that fewer bytes travel."""
    tensor = torch.from_numpy(array).to(device, non_blocking=True)
    return tensor if tensor.dtype in (torch.bool, torch.float32) else tensor.long()


def norm(states: Tensor) -> Tensor:
    """Apply LayerNorm, which has a fused CPU kernel where RMSNorm has none."""
    return torch.layer_norm(states, states.shape[-1:])


def zeroed(inputs: int, outputs: int, *, bias: bool = False) -> nn.Linear:
    """Return a linear layer whose parameters start at zero."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def pick(values: Tensor, indices: Tensor) -> Tensor:
    """Return `values[b, indices[b]]` for each row b."""
    offsets = torch.arange(len(values), device=values.device)[:, None] * values.size(1)
    picked = values.flatten(0, 1).index_select(0, (indices + offsets).flatten())
    return picked.view(*indices.shape, *values.shape[2:])


class FeedForward(nn.Module):
    """This is a pre-norm residual MLP with a squared ReLU."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = zeroed(hidden, width)

    def forward(self, states: Tensor) -> Tensor:
        hidden = self.up(norm(states)).relu_()
        update: Tensor = self.down(hidden * hidden)
        return states + update


class PointerHead(nn.Module):
    """This pointer-generator has one softmax over the vocabulary and all earlier tokens.

    A source's score is a dot product, plus the query's own weights for its discrete features.
    """

    def __init__(self, width: int, vocabulary_size: int) -> None:
        super().__init__()
        self.vocabulary = zeroed(width, vocabulary_size, bias=True)
        self.query = nn.Linear(width, KEY_WIDTH, bias=False)
        self.status = zeroed(width, STATUS_COUNT, bias=True)
        self.relation = zeroed(width, RELATION_COUNT, bias=True)
        self.match = zeroed(width, MATCH_COUNT, bias=True)
        with torch.no_grad():  # Start with a preference for longer n-gram matches.
            self.match.bias.view(-1, 5).copy_(torch.tensor([-1.5, -0.5, 0.0, 0.5, 1.0]))

    def forward(
        self,
        states: Tensor,
        sources: Sources,
        logit_bias: Tensor | None = None,
        suggested: tuple[Tensor, Tensor] | None = None,
    ) -> Tensor:
        """Map states (B, Q, K, width) to probabilities over the vocabulary and the rare words.

        `suggested` are further tokens that may be copied, and their scores.
        """
        query = self.query(states).flatten(1, 2) * KEY_WIDTH**-0.5
        scores = (query @ sources.keys.mT).unflatten(1, states.shape[1:3])
        scaled = states * BIAS_SCALE
        for weights, codes in (
            (self.status(scaled), sources.statuses),
            (functional.pad(self.relation(scaled), (0, 1), value=NEVER), sources.relations),
            (self.match(scaled) + self.match.bias, sources.matches),
        ):
            scores = scores + weights.gather(-1, codes.expand_as(scores))
        logits = self.vocabulary(states)
        if logit_bias is not None:
            logits = logits + logit_bias
        size, tokens = logits.size(-1), sources.tokens[:, None, None].expand_as(scores)
        if suggested:
            tokens, scores = (
                torch.cat(pair, -1) for pair in zip((tokens, scores), suggested, strict=True)
            )
        written, copied = torch.cat((logits, scores), -1).softmax(-1).tensor_split([size], -1)
        if sources.token_count > size:
            written = functional.pad(written, (0, sources.token_count - size))
        return written.scatter_add(-1, tokens, copied)
