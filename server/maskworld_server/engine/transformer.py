"""A Qwen3- or Llama-shaped decoder whose caller decides who attends to whom."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
"""`attend(layer, query, key, value)` computes attention over `[..., heads, head_dim]` tensors."""

_MAX_STACKED = 64


@dataclass(frozen=True)
class Shape:
    """The fields carry the names that they have in a Hugging Face `config.json`."""

    vocab_size: int
    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    rope_theta: float = 1000.0
    rms_norm_eps: float = 1e-6
    max_position_embeddings: int = 1024
    tie_word_embeddings: bool = True
    attention_bias: bool = False
    qk_norm: bool = True


class GatedMLP(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate_up_proj = nn.Linear(shape.hidden_size, 2 * shape.intermediate_size, bias=False)
        self.down_proj = nn.Linear(shape.intermediate_size, shape.hidden_size, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        gate, up = self.gate_up_proj(hidden).chunk(2, dim=-1)
        out: Tensor = self.down_proj(functional.silu(gate) * up)
        return out


class SelfAttention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads = [shape.num_attention_heads, *[shape.num_key_value_heads] * 2]
        width, head_dim = shape.hidden_size, shape.head_dim
        self.qkv_proj = nn.Linear(width, sum(self.heads) * head_dim, bias=shape.attention_bias)
        self.o_proj = nn.Linear(self.heads[0] * head_dim, width, bias=False)
        self.q_norm, self.k_norm = (
            nn.RMSNorm(head_dim, shape.rms_norm_eps) if shape.qk_norm else nn.Identity()
            for _ in range(2)
        )

    def forward(self, hidden: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        projected = self.qkv_proj(hidden).unflatten(-1, (sum(self.heads), -1))
        query, key, value = projected.split(self.heads, dim=-2)
        return _rotate(self.q_norm(query), cos, sin), _rotate(self.k_norm(key), cos, sin), value


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(shape.hidden_size, shape.rms_norm_eps)
        self.self_attn = SelfAttention(shape)
        self.post_attention_layernorm = nn.RMSNorm(shape.hidden_size, shape.rms_norm_eps)
        self.mlp: nn.Module = GatedMLP(shape)


class Transformer(nn.Module):
    cos: Tensor
    sin: Tensor
    query_scale: Tensor | None
    """If it is set, each query is multiplied by its position's entry."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed_tokens = nn.Embedding(shape.vocab_size, shape.hidden_size)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.num_hidden_layers))
        self.norm = nn.RMSNorm(shape.hidden_size, shape.rms_norm_eps)
        self.lm_head = nn.Linear(shape.hidden_size, shape.vocab_size, bias=False)
        if shape.tie_word_embeddings:
            self.lm_head.weight = self.embed_tokens.weight

        self.register_buffer("query_scale", None, persistent=False)
        steps = torch.arange(0, shape.head_dim, 2)
        self.set_rotation(shape.rope_theta ** -(steps / shape.head_dim))

    def set_rotation(self, rates: Tensor, scale: float = 1.0) -> None:
        """Tabulate the rotary embedding. With few `rates`, it turns only part of each head."""
        positions = torch.arange(self.shape.max_position_embeddings, device=rates.device)
        angles = torch.outer(positions, rates)[:, None]
        cos, sin = angles.cos() * scale, angles.sin() * scale
        self.register_buffer("cos", torch.cat((cos, cos), -1), persistent=False)
        self.register_buffer("sin", torch.cat((-sin, sin), -1), persistent=False)

    def forward(self, tokens: Tensor, positions: Tensor, attend: Attend, wanted: Tensor) -> Tensor:
        """Return the logits at `wanted`, which holds indices into the flattened `tokens`."""
        return self.logits(self.hidden_states(tokens, positions, attend, wanted))

    def hidden_states(
        self, tokens: Tensor, positions: Tensor, attend: Attend, wanted: Tensor | None = None
    ) -> Tensor:
        hidden: Tensor = self.embed_tokens(tokens)
        cos, sin = self.cos[positions], self.sin[positions]
        scale = None if self.query_scale is None else self.query_scale[positions][..., None, None]
        for index, layer in enumerate(self.layers):
            assert isinstance(layer, Layer)
            query, key, value = layer.self_attn(layer.input_layernorm(hidden), cos, sin)
            mixed = attend(index, query if scale is None else query * scale, key, value).flatten(-2)
            # After the last attention, only the wanted tokens matter.
            if wanted is not None and index == len(self.layers) - 1:
                hidden, mixed = hidden.flatten(0, -2)[wanted], mixed.flatten(0, -2)[wanted]
            hidden = hidden + layer.self_attn.o_proj(mixed)
            hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.lm_head(self.norm(hidden))
        return logits

    def published_weights(self) -> dict[str, Tensor]:
        """Return the weights under Qwen3's names, which stock `transformers` classes can load."""
        weights = {}
        for name, tensor in self.named_parameters():
            parts = self._published_parts(name)
            pieces = torch.split(tensor.detach(), [size or len(tensor) for size in parts.values()])
            weights.update({part: piece.clone() for part, piece in zip(parts, pieces, strict=True)})
        return weights

    def load_published(self, weights: dict[str, Tensor]) -> None:
        """Take tensors out of `weights` one by one, so that a large model is not held twice."""
        for name, tensor in list(self.named_parameters()):
            pieces = [weights.pop(part) for part in self._published_parts(name)]
            loaded = torch.cat(pieces) if len(pieces) > 1 else pieces[0]
            if loaded.shape != tensor.shape:
                raise ValueError(f"{name} has the shape {[*loaded.shape]}, not {[*tensor.shape]}")
            if tensor.is_meta:
                loaded = nn.Parameter(loaded, requires_grad=False)
                torch.utils.swap_tensors(tensor, loaded)  # type: ignore[no-untyped-call]
            else:
                tensor.data.copy_(loaded)

    def _published_parts(self, name: str) -> dict[str, int | None]:
        """Return the published tensors that make up one of ours, with their heights if fused."""
        shape = self.shape
        name = name if name.startswith("lm_head") else f"model.{name}"
        query, key = (
            n * shape.head_dim for n in (shape.num_attention_heads, shape.num_key_value_heads)
        )
        fused = {
            "qkv_proj": {"q_proj": query, "k_proj": key, "v_proj": key},
            "gate_up_proj": dict.fromkeys(("gate_proj", "up_proj"), shape.intermediate_size),
        }
        for whole, parts in fused.items():
            if whole in name:
                return {name.replace(whole, part): size for part, size in parts.items()}
        return {name: None}


def masked_attention(mask: Tensor, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attend over `[batch, tokens, heads, head_dim]`, under a `[batch, queries, keys]` mask.

    The fused kernels that take a mask need as many key heads as query heads. So where heads share
    keys, a few queries are stacked by head, and for many the keys are repeated.
    """
    batch, count, heads, width = query.shape
    sharing = heads // key.size(2)
    stacked = sharing > 1 and count <= _MAX_STACKED
    if stacked:
        query = query.reshape(batch, count, -1, sharing, width).transpose(2, 3).flatten(1, 2)
        mask = mask[:, :, None].expand(-1, -1, sharing, -1).flatten(1, 2)
    elif sharing > 1:
        key, value = (tensor.repeat_interleave(sharing, 2) for tensor in (key, value))
    query, key, value = (tensor.transpose(1, 2) for tensor in (query, key, value))
    mixed = functional.scaled_dot_product_attention(query, key, value, mask[:, None]).transpose(
        1, 2
    )
    if stacked:
        mixed = mixed.reshape(batch, count, sharing, -1, width).transpose(2, 3).flatten(2, 3)
    return mixed


def _rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    if (width := cos.size(-1)) < heads.size(-1):
        return torch.cat((_rotate(heads[..., :width], cos, sin), heads[..., width:]), -1)
    return torch.addcmul(heads * cos, heads.roll(heads.size(-1) // 2, -1), sin)
