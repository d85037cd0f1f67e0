"""A causal encoder over the transcript, with a refusal head, a pointer head and the denoiser.

This runs whole rows, as training does. Serving runs a faster copy of it, which is in `folded.py`.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskworld_envs.learned.transcript.history import KIND_COUNT
from maskworld_envs.learned.transcript.ledger import HINT_FLAGS, SUGGESTIONS
from maskworld_envs.learned.transcript.tokenizer import NEW_WORD
from maskworld_server.backends.transcript.batches import EDGES, FEATURE_COUNT, TAPS
from maskworld_server.backends.transcript.denoiser import Denoiser
from maskworld_server.backends.transcript.features import RECENT_COUNT
from maskworld_server.backends.transcript.goal_summary import STEP_SUMMARY_SIZE
from maskworld_server.backends.transcript.layers import (
    HEAD_WIDTH,
    KEY_WIDTH,
    NEVER,
    FeedForward,
    Inputs,
    PointerHead,
    Sources,
    norm,
    pick,
    zeroed,
)
from maskworld_server.backends.transcript.readings import reading_count
from maskworld_server.engine.requests import MASKED

_ROTARY_BASE = 3000.0
_UNROTATED_PAIRS = 4
_CPU_QUERY_CHUNK = 192
SUGGESTION_SCALE = 2.0
ATTENTION_SCALE = 1.5 * HEAD_WIDTH**-0.5


@dataclass(frozen=True)
class Shape:
    vocabulary_size: int
    width: int = 96
    layers: int = 3
    heads: int = 2
    denoiser_layers: int = 1
    block_size: int = 12
    registers: int = 0
    shown_registers: int = 0


class Memory:
    """This locates the tokens of padded rows in a flat table of their states."""

    def __init__(self, tokens: Tensor) -> None:
        self.slots = torch.arange(tokens.numel(), device=tokens.device).view_as(tokens)

    def slots_of(self, indices: Tensor) -> Tensor:
        """Return where a flat table has the tokens at `indices`, which are given for each row."""
        return self.slots.gather(1, indices.flatten(1)).view_as(indices)


class Links(NamedTuple):
    """These are the slots of the tokens whose states each fed token reads directly."""

    taps: Tensor  # B, N, TAPS
    edges: Tensor  # B, N, len(EDGES)


class Encoded(NamedTuple):
    states: Tensor  # B, N, width
    table: Tensor
    keys: Tensor  # B, C, KEY_WIDTH
    memory: Memory


class EncoderLayer(nn.Module):
    """A layer mixes in the states of nearby and linked tokens, then has attention and an MLP."""

    def __init__(self, shape: Shape, *, has_edges: bool) -> None:
        super().__init__()
        inner = shape.heads * HEAD_WIDTH
        self.taps = nn.Parameter(torch.randn(TAPS, shape.width) * 0.3)
        self.edges = zeroed(len(EDGES) * shape.width, shape.width) if has_edges else None
        self.query = nn.Linear(shape.width, inner, bias=False)
        self.key = nn.Linear(shape.width, inner, bias=False)
        self.value = nn.Linear(shape.width, inner, bias=False)
        self.output = zeroed(inner, shape.width)
        self.feed_forward = FeedForward(shape.width, 3 * shape.width)

    def forward(self, states: Tensor, links: Links, mask: Tensor, rotation: Tensor) -> Tensor:
        table = norm(states).flatten(0, 1)
        states = states + (functional.embedding(links.taps, table) * self.taps).sum(-2)
        if self.edges:
            states = states + self.edges(functional.embedding(links.edges, table).flatten(2))

        weights = torch.cat((self.query.weight, self.key.weight, self.value.weight))
        heads = functional.linear(norm(states), weights).view(*states.shape[:2], 3, -1, HEAD_WIDTH)
        query, key = _rotate(norm(heads[:, :, :2]), rotation).permute(2, 0, 3, 1, 4)
        attended = _attend(query, key, heads[:, :, 2].transpose(1, 2), mask)
        result: Tensor = self.feed_forward(
            states + self.output(attended.transpose(1, 2).flatten(2))
        )
        return result


class Network(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        feature_count = FEATURE_COUNT + HINT_FLAGS * shape.shown_registers
        self.embedding = nn.Embedding(shape.vocabulary_size, width)
        self.features = nn.Parameter(torch.randn(feature_count, width) * 0.3)
        self.summary = nn.Parameter(torch.zeros(STEP_SUMMARY_SIZE, width))
        self.summary_gates = nn.Parameter(torch.randn(KIND_COUNT, width))
        self.readings = nn.Parameter(torch.zeros(reading_count(shape.registers), width))
        self.recent = nn.Parameter(torch.zeros(RECENT_COUNT + shape.registers, width))
        self.layers = nn.ModuleList(
            EncoderLayer(shape, has_edges=index > 0) for index in range(shape.layers)
        )
        self.source_key = nn.Linear(2 * width, KEY_WIDTH, bias=False)
        self.refusal = zeroed(width, 1, bias=True)
        self.objection = zeroed(width, 1, bias=True)
        self.suggestion = nn.Parameter(torch.zeros(width, SUGGESTIONS * shape.shown_registers))
        self.head = PointerHead(width, shape.vocabulary_size)
        self.novelty = zeroed(width, 1, bias=True)
        self.denoiser = Denoiser(
            width, shape.denoiser_layers, shape.block_size, shape.vocabulary_size
        )

    @property
    def device(self) -> torch.device:
        return self.features.device

    def encode(self, inputs: Inputs, memory: Memory) -> Encoded:
        states = self._embed(inputs.tokens) + inputs.features.float() @ self.features
        # A flag's meaning depends on the kind of action, so each kind has its own gate.
        gates = functional.embedding(inputs.kinds, self.summary_gates)
        summaries = inputs.summaries.float() @ self.summary * gates
        if inputs.readings.numel():
            recent = self._embed(inputs.recent) * (inputs.recent > 0)[..., None] * self.recent
            summaries = summaries + inputs.readings.float() @ self.readings * gates + recent.sum(1)
        states = states + functional.embedding(
            inputs.view_of, functional.pad(summaries, (0, 0, 1, 0))
        )
        rotation = rotation_at(inputs.positions[..., None, None, None])
        links = Links(memory.slots_of(inputs.taps), memory.slots_of(inputs.edges))
        # Every other layer attends only to the steps that share an argument with the action.
        masks = [
            torch.where(seen, 0.0, NEVER)[:, None] for seen in (inputs.visible, inputs.related)
        ]
        for index, layer in enumerate(self.layers):
            states = layer(states, links, masks[index % 2], rotation)
        states = norm(states)
        table = states.flatten(0, 1)
        keys = self.source_key(
            torch.cat((states, functional.embedding(links.taps[..., 0], table)), -1)
        )
        return Encoded(states, table, keys[:, : inputs.sources.size(1)], memory)

    def refusal_logits(self, states: Tensor) -> Tensor:
        """Given the states of reply markers, return two logits for each.

        The first is that the action is refused. The second is that a refusal is not the stock one.
        """
        return torch.cat((self.refusal(states), self.objection(states)), -1)

    def next_token(self, inputs: Inputs, encoded: Encoded) -> Tensor:
        """Return next-token probabilities (B, Q, tokens) at each readout, given only its past."""
        states = pick(encoded.states, inputs.readouts)
        # Bias each token that has already followed the current one, so that the model can keep a
        # name that it is inventing from turning into an existing one.
        size = self.shape.vocabulary_size
        sources = inputs.sources.clamp(max=size)[:, None].expand_as(inputs.continues)
        taken = states.new_zeros(*states.shape[:2], size + 1)
        taken.scatter_add_(-1, sources, inputs.continues.float())
        bias = taken[..., :size].clamp(max=1) * self.novelty(states)
        codes = (code[:, :, None] for code in (inputs.statuses, inputs.relations, inputs.matches))
        copyable = Sources(inputs.token_count, inputs.sources, encoded.keys, *codes)
        suggested = None
        if self.shape.shown_registers:
            scores = (states @ self.suggestion * SUGGESTION_SCALE).masked_fill(
                inputs.suggestions == 0, NEVER
            )
            suggested = inputs.suggestions[:, :, None], scores[:, :, None]
        found: Tensor = self.head(states[:, :, None], copyable, bias[:, :, None], suggested)
        return found.squeeze(2)

    def denoise(
        self, inputs: Inputs, encoded: Encoded, next_token: Tensor, chosen: Tensor, blocks: Tensor
    ) -> Tensor:
        """Return probabilities for `blocks` (B, Q', block), which follow the readouts `chosen`."""
        fed = inputs.readouts.gather(1, chosen)
        follower = pick(inputs.edges[..., 0], fed)[..., None]
        drafted = follower + torch.arange(self.shape.block_size, device=self.device)
        position = inputs.positions.gather(1, fed)[..., None]
        is_known = (follower > 0) & (drafted <= position)
        # In training, a refused step stands later in its row than its positions say.
        start, shift = pick(inputs.step_starts, chosen).chunk(2, -1)
        drafted = drafted + (drafted >= start) * shift
        is_pinned = blocks != MASKED
        codes = (
            pick(c, chosen)[:, :, None] for c in (inputs.statuses, inputs.relations, inputs.matches)
        )
        found: Tensor = self.denoiser(
            pick(encoded.states, fed),
            functional.embedding(encoded.memory.slots_of(drafted * is_known), encoded.table),
            self._embed(blocks.clamp(min=0)) * is_pinned[..., None],
            is_pinned.any(-1),
            pick(next_token, chosen),
            Sources(inputs.token_count, inputs.sources, encoded.keys, *codes),
        )
        return found

    def _embed(self, tokens: Tensor) -> Tensor:
        """Embed the tokens. Rare words share one embedding, and only their features differ."""
        embedded: Tensor = self.embedding(
            tokens.where(tokens < self.shape.vocabulary_size, NEW_WORD)
        )
        return embedded


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """Attend under a mask that hides all later tokens, and some earlier ones.

    The CPU's kernel computes hidden scores too, so each chunk of queries gets no later keys.
    """
    count = query.size(2)
    size, attended = _CPU_QUERY_CHUNK if query.is_cpu else count, []
    for number, queries in enumerate(torch.split(query, size, 2)):
        start, end = number * size, (number + 1) * size
        seen = key[:, :, :end], value[:, :, :end], mask[:, :, start:end, :end]
        attended.append(
            functional.scaled_dot_product_attention(queries, *seen, scale=ATTENTION_SCALE)
        )
    return torch.cat(attended, 2)


def rotation_at(positions: Tensor) -> Tensor:
    """Return the rotary embeddings of `positions` (..., 1), as complex numbers."""
    angles = positions * _frequencies(positions.device)
    return torch.polar(torch.ones_like(angles), angles)


@functools.cache
@torch.inference_mode(False)
def _frequencies(device: torch.device) -> Tensor:
    pairs = HEAD_WIDTH // 2
    frequencies = _ROTARY_BASE ** -(torch.arange(pairs) / (pairs - _UNROTATED_PAIRS))
    frequencies[-_UNROTATED_PAIRS:] = 0
    return frequencies.to(device)


def _rotate(heads: Tensor, rotation: Tensor) -> Tensor:
    """Apply rotary position embeddings, as one complex product."""
    return torch.view_as_real(
        torch.view_as_complex(torch.unflatten(heads, -1, (-1, 2))) * rotation
    ).flatten(-2)
