"""Folds constants in a small network, whose elementwise work on a CPU rivals its matrix products.

- Each RMS norm's weight is folded into the matrix that follows it.
- The first layer's queries, keys and values depend on the token alone, so they are a table.
- Each rotary pair is laid side by side, so that rotating is one complex product. Queries and keys
  are permuted alike, which leaves their dot products as they were.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from maskworld_server.engine.transformer import Attend, GatedMLP, Layer, Transformer


class _FoldedLayer(NamedTuple):
    """Holds one layer's folded weights. Its matrices have the shape `[inputs, outputs]`."""

    query_key: Tensor
    query_key_gain: Tensor
    value: Tensor
    output: Tensor
    gate: Tensor
    up: Tensor
    down: Tensor


class FoldedTransformer(Transformer):
    """Gives `network`'s logits, up to rounding. It does not follow later changes to its weights."""

    @torch.no_grad()
    def __init__(self, network: Transformer) -> None:
        super().__init__(shape := network.shape)
        assert shape.qk_norm and not shape.attention_bias, "only small models can be folded"
        self.load_state_dict(network.state_dict())
        self.requires_grad_(False)
        half = shape.head_dim // 2
        self._rotation = torch.complex(network.cos[..., :half], network.sin[..., half:])
        self._folded = [self._fold(layer) for layer in self.layers if isinstance(layer, Layer)]
        self._first_query_key, self._first_value = self._project(
            self._folded[0], self.embed_tokens.weight
        )

    def hidden_states(
        self, tokens: Tensor, positions: Tensor, attend: Attend, wanted: Tensor | None = None
    ) -> Tensor:
        """Return the hidden states of tokens that are packed end to end, before the final norm."""
        hidden = self.embed_tokens.weight.index_select(0, tokens)
        rotation, heads = self._rotation.index_select(0, positions), self.shape.num_attention_heads
        query_key = self._first_query_key.index_select(0, tokens)
        value = self._first_value.index_select(0, tokens)
        for index, layer in enumerate(self._folded):
            if index:
                query_key, value = self._project(layer, hidden)
            query_key.view(torch.complex64).mul_(rotation)
            mixed = attend(index, query_key[:, :heads], query_key[:, heads:], value).flatten(1)
            if wanted is not None and layer is self._folded[-1]:
                hidden, mixed = hidden.index_select(0, wanted), mixed.index_select(0, wanted)
            normed = self._normed(hidden.addmm_(mixed, layer.output))
            gated = functional.silu(normed @ layer.gate, inplace=True).mul_(normed @ layer.up)
            hidden.addmm_(gated, layer.down)
        return hidden

    def _project(self, layer: _FoldedLayer, hidden: Tensor) -> tuple[Tensor, Tensor]:
        normed, heads = self._normed(hidden), (len(hidden), -1, self.shape.head_dim)
        query_key = self._normed((normed @ layer.query_key).view(heads))
        return query_key.mul_(layer.query_key_gain), (normed @ layer.value).view(heads)

    def _normed(self, rows: Tensor) -> Tensor:
        """Apply an RMS norm, leaving its weight and its factor `sqrt(width)` to `_gain`."""
        squares: Tensor = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square_()
        return rows * squares.add_(self.shape.rms_norm_eps * rows.size(-1)).rsqrt_()

    def _fold(self, layer: Layer) -> _FoldedLayer:
        attention, mlp, head_dim = layer.self_attn, layer.mlp, self.shape.head_dim
        assert isinstance(mlp, GatedMLP)
        heads, key_heads, _ = attention.heads
        pairs = torch.arange(head_dim).view(2, -1).T.flatten()
        projection = attention.qkv_proj.weight * _gain(layer.input_layernorm)
        by_head = projection.view(-1, head_dim, self.shape.hidden_size)
        query_key, value = by_head.tensor_split([heads + key_heads])
        gains = [*[_gain(attention.q_norm)] * heads, *[_gain(attention.k_norm)] * key_heads]
        gate, up = (mlp.gate_up_proj.weight * _gain(layer.post_attention_layernorm)).chunk(2)
        return _FoldedLayer(
            query_key=query_key[:, pairs].flatten(0, 1).T.contiguous(),
            query_key_gain=torch.stack(gains)[:, pairs],
            value=value.flatten(0, 1).T.contiguous(),
            output=attention.o_proj.weight.T.contiguous(),
            gate=gate.T.contiguous(),
            up=up.T.contiguous(),
            down=mlp.down_proj.weight.T.contiguous(),
        )


def _gain(norm: nn.Module) -> Tensor:
    assert isinstance(norm, nn.RMSNorm)
    gain: Tensor = norm.weight * len(norm.weight) ** 0.5
    return gain
