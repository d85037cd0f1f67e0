"""Runs a copy of the network for serving, where a pass is short and each call's cost counts.

Its weights are transposed and joined ahead of time, and it works in place on packed tokens.
`Network` is the reference, and a test holds the two to the same probabilities.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from maskworld_envs.learned.transcript.tokenizer import NEW_WORD
from maskworld_server.backends.transcript.batches import Array
from maskworld_server.backends.transcript.denoiser import DenoiserLayer
from maskworld_server.backends.transcript.features import View
from maskworld_server.backends.transcript.layers import HEAD_WIDTH, FeedForward, as_tensor, norm
from maskworld_server.backends.transcript.network import EncoderLayer, Network, rotation_at
from maskworld_server.backends.transcript.packing import PackedPass
from maskworld_server.backends.transcript.pointer import FusedHead
from maskworld_server.engine.requests import MASKED

Layer = TypeVar("Layer", bound=nn.Module)


class FoldedEncoder:
    """This looks up embeddings on the host, and runs the layers on the network's device."""

    def __init__(self, network: Network) -> None:
        self._embedding = _Embedding(network)
        self._features = network.features.detach().clone()
        self._summary, self._gates = _on_host(network.summary), _on_host(network.summary_gates)
        self._readings, self._recent = _on_host(network.readings), _on_host(network.recent)
        self._layers = list(map(_FoldedEncoderLayer, _each(network.layers, EncoderLayer)))
        self._source_key = _joined(network.source_key)
        self.head = FusedHead.of_encoder(network)

    def __call__(self, packed: PackedPass) -> tuple[Tensor, Tensor]:
        """Encode the fed tokens. Return the cache's tables of last states and of pointer keys."""
        device = self._features.device
        summaries = np.array(list(map(self._summarize, packed.views)))
        embedded = self._embedding(packed.tokens) + summaries[packed.view_of] * packed.in_reply
        states = as_tensor(embedded, device).addmm_(packed.features, self._features)
        rotation = rotation_at(packed.positions)
        for index, layer in enumerate(self._layers):
            layer(states, packed, index, rotation)
        table = packed.store("states", states := norm(states))
        previous = table.index_select(0, packed.taps[:, 0])
        return table, packed.store("keys", torch.cat((states, previous), 1).mm(self._source_key))

    def _summarize(self, view: View) -> Array:
        flags = self._summary.compress(view.summary, 0).sum(0)
        summary: Array = flags * self._gates[view.kind[0]]
        if view.readings.size:
            summary += self._readings.compress(view.readings, 0).sum(0) * self._gates[view.kind[0]]
            summary += (self._embedding(view.recent) * self._recent)[view.recent > 0].sum(0)
        return summary


class FoldedDenoiser:
    """This computes the states of `Denoiser`, which its `head` and a `Pointer` then score."""

    def __init__(self, network: Network) -> None:
        denoiser, self._embedding = network.denoiser, _Embedding(network)
        # Each position adds the encoder's last state, which is one more term of this product.
        own = torch.eye(network.shape.width, device=network.device).repeat(1, denoiser.block_size)
        self._context, self._draft = _joined(denoiser.context) + own, _joined(denoiser.draft)
        self._offsets, self._steer = denoiser.offsets.detach().flatten(), _joined(denoiser.steer)
        self._layers = list(map(_FoldedDenoiserLayer, _each(denoiser.layers, DenoiserLayer)))
        self.head = FusedHead(denoiser.head)

    def __call__(self, last: Tensor, drafts: Tensor, blocks: Sequence[list[int]]) -> Tensor:
        """Return the states (B * block, width) of B blocks. Pass no `blocks` if none has pins."""
        states = torch.addmm(self._offsets, last, self._context).view_as(drafts)
        states.addmm_(drafts, self._draft)
        if blocks:
            tokens = np.ravel(blocks)
            states += as_tensor(self._embedding(tokens) * (tokens != MASKED)[:, None], last.device)
        for layer in self._layers:
            layer(states, len(last))
        return norm(states)

    def steered(self, next_token: Array, state: Tensor) -> Array:
        """Steer the encoder's prediction by the block's first state, which has seen the pins."""
        logits = torch.from_numpy(next_token + 1e-9).log()
        logits[: self._steer.size(1)] += (state @ self._steer).cpu()
        return logits.softmax(-1).numpy()


class _Embedding:
    def __init__(self, network: Network) -> None:
        table = _on_host(network.embedding.weight)
        self._table = np.vstack((table, table[NEW_WORD]))  # All rare words share the last row.

    def __call__(self, tokens: Array) -> Array:
        return self._table.take(tokens, axis=0, mode="clip")


class _FoldedFeedForward:
    def __init__(self, source: FeedForward) -> None:
        self._up, self._down = _joined(source.up), _joined(source.down)

    def __call__(self, states: Tensor) -> None:
        hidden = norm(states).mm(self._up).relu_()
        states.addmm_(hidden.mul_(hidden), self._down)


class _FoldedEncoderLayer:
    def __init__(self, source: EncoderLayer) -> None:
        self._taps = source.taps.detach().clone()
        self._edges = _joined(source.edges) if source.edges else None
        self._query_and_key, self._value = _joined(source.query, source.key), _joined(source.value)
        self._output = _joined(source.output)
        self._feed_forward = _FoldedFeedForward(source.feed_forward)

    def __call__(self, states: Tensor, packed: PackedPass, index: int, rotation: Tensor) -> None:
        count, table = states.size(0), packed.store(f"states {index}", norm(states))
        states += functional.embedding(packed.taps, table).mul_(self._taps).sum(1)
        if self._edges is not None:
            states.addmm_(table.index_select(0, packed.edges).view(count, -1), self._edges)

        normed = norm(states)
        heads = norm(normed.mm(self._query_and_key).view(count, 2, -1, HEAD_WIDTH))
        heads.view(torch.complex64).mul_(rotation)
        query, key = heads.unbind(1)
        attended = packed.attend(index, query, key, normed.mm(self._value).view_as(key))
        self._feed_forward(states.addmm_(attended, self._output))


class _FoldedDenoiserLayer:
    def __init__(self, source: DenoiserLayer) -> None:
        self._attend, self._output = _joined(source.attend), _joined(source.output)
        self._feed_forward = _FoldedFeedForward(source.feed_forward)

    def __call__(self, states: Tensor, blocks: int) -> None:
        heads = norm(states).mm(self._attend).view(blocks, 1, -1, 3, HEAD_WIDTH)
        query, key, value = heads.unbind(3)
        attended = functional.scaled_dot_product_attention(query, key, value)
        self._feed_forward(states.addmm_(attended.reshape(-1, HEAD_WIDTH), self._output))


def _joined(*layers: nn.Linear) -> Tensor:
    """Join the layers' weights and transpose them, which makes a short product faster."""
    return torch.cat([layer.weight.detach() for layer in layers]).T.contiguous()


def _on_host(weights: Tensor) -> Array:
    return weights.detach().cpu().numpy()


def _each(layers: nn.ModuleList, kind: type[Layer]) -> list[Layer]:
    return [layer for layer in layers if isinstance(layer, kind)]
