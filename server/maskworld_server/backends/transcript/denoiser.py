"""The masked-diffusion head: predicts a block of tokens at once, around any that are pinned."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskworld_server.backends.transcript.layers import (
    HEAD_WIDTH,
    FeedForward,
    PointerHead,
    Sources,
    norm,
    zeroed,
)


class DenoiserLayer(nn.Module):
    """This transformer layer has one attention head, which is bidirectional within a block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attend = nn.Linear(width, 3 * HEAD_WIDTH, bias=False)
        self.output = zeroed(HEAD_WIDTH, width)
        self.feed_forward = FeedForward(width, 2 * width)

    def forward(self, states: Tensor) -> Tensor:
        query, key, value = self.attend(norm(states)).chunk(3, -1)
        weights = (query @ key.mT * HEAD_WIDTH**-0.5).softmax(-1)
        result: Tensor = self.feed_forward(states + self.output(weights @ value))
        return result


class Denoiser(nn.Module):
    """The denoiser predicts a block from the encoder's last state and the block's pinned tokens."""

    def __init__(self, width: int, layers: int, block_size: int, vocabulary_size: int) -> None:
        super().__init__()
        self.block_size = block_size
        self.offsets = nn.Parameter(torch.randn(block_size, width) * 0.5)
        self.context = nn.Linear(width, block_size * width, bias=False)
        self.draft = nn.Linear(width, width, bias=False)
        self.layers = nn.ModuleList(DenoiserLayer(width) for _ in range(layers))
        self.head = PointerHead(width, vocabulary_size)
        self.steer = zeroed(width, vocabulary_size)

    def forward(
        self,
        last: Tensor,
        drafts: Tensor,
        pins: Tensor,
        has_pins: Tensor,
        next_token: Tensor,
        sources: Sources,
    ) -> Tensor:
        """Return probabilities (B, Q, block, tokens) for Q blocks in each of B rows.

        `last` is the encoder's state before the block, and `next_token` its prediction, which the
        block's first position keeps unless pins steer it. `drafts` are the states of the tokens
        that followed the longest earlier match. `pins` are embeddings, and zero where masked.
        """
        context = self.context(last).unflatten(-1, (self.block_size, -1))
        states = last[..., None, :] + context + self.offsets + self.draft(drafts) + pins
        for layer in self.layers:
            states = layer(states)
        first, later = norm(states).tensor_split([1], -2)

        steering = self.steer(first) * has_pins[..., None, None]
        steering = functional.pad(steering, (0, next_token.size(-1) - steering.size(-1)))
        steered = ((next_token.detach()[..., None, :] + 1e-9).log() + steering).softmax(-1)
        # If the first token is copied from j, the k-th is likely copied from j + k.
        shifts = range(1, self.block_size)
        count = sources.matches.size(-1)
        padded = functional.pad(sources.matches, (self.block_size, 0))
        shifted = torch.cat([padded[..., -count - k : -k] for k in shifts], -2)
        return torch.cat((steered, self.head(later, sources._replace(matches=shifted))), -2)
