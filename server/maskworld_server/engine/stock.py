"""Takes over a stock `transformers` model's weights, for the engine to run."""

from typing import Any

import torch
from torch import Tensor, nn

from maskworld_server.engine.packing import pack_for_cpu
from maskworld_server.engine.transformer import Layer, Shape, Transformer


class _StockExperts(nn.Module):
    """This wraps a stock mixture-of-experts block, which expects a batch dimension."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        # The list hides it from `named_parameters`, since its weights are already loaded.
        self._block = [block]

    def forward(self, hidden: Tensor) -> Tensor:
        if not hidden.numel():  # A pass that only prefills reads no token out.
            return hidden
        mixed: Tensor = self._block[0](hidden.reshape(1, -1, hidden.size(-1)))
        return mixed.reshape(hidden.shape)


def has_experts(network: Transformer) -> bool:
    return any(isinstance(module, _StockExperts) for module in network.modules())


def adopt(stock: Any) -> Transformer:
    """Return the same network with its projections fused. `stock` is emptied, to save memory."""
    config, body = stock.config, stock.model
    attention, rotary = body.layers[0].self_attn, body.rotary_emb
    if (
        config.hidden_act != "silu"
        or attention.o_proj.bias is not None
        or getattr(config, "mlp_bias", False)
    ):
        raise ValueError("only SiLU networks with no bias outside the attention's inputs can run")
    if rotary.rope_type in ("dynamic", "longrope"):
        raise ValueError(
            f"its `{rotary.rope_type}` rotary scaling changes with length, and cannot be cached"
        )
    shape = Shape(
        vocab_size=config.vocab_size,
        hidden_size=config.hidden_size,
        intermediate_size=config.intermediate_size,
        num_hidden_layers=config.num_hidden_layers,
        num_attention_heads=config.num_attention_heads,
        num_key_value_heads=config.num_key_value_heads,
        head_dim=attention.head_dim,
        rms_norm_eps=config.rms_norm_eps,
        # Within its window, sliding attention is full attention.
        max_position_embeddings=getattr(config, "sliding_window", None)
        or config.max_position_embeddings,
        tie_word_embeddings=stock.lm_head.weight is body.embed_tokens.weight,
        attention_bias=attention.q_proj.bias is not None,
        qk_norm=hasattr(attention, "q_norm"),
    )
    with torch.device("meta"):
        network = Transformer(shape)
    device, dtype = stock.device, stock.dtype
    for ours, theirs in zip(network.layers, body.layers, strict=True):
        assert isinstance(ours, Layer)
        if hasattr(theirs.mlp, "experts"):
            ours.mlp = _StockExperts(theirs.mlp)
    network.set_rotation(rotary.inv_freq.float(), rotary.attention_scaling)
    if config.model_type == "ministral3":
        network.query_scale = _llama_4_scale(config.rope_parameters, shape.max_position_embeddings)
    weights = stock.state_dict()
    del body.layers
    network.load_published(weights)
    network.to(device, dtype).eval()
    if device.type == "cpu":
        pack_for_cpu(network)
    return network


def _llama_4_scale(rope: dict[str, Any], length: int) -> Tensor:
    """Return each position's query scale, which grows as its log to keep attention sharp."""
    contexts = torch.arange(length) // rope["original_max_position_embeddings"]
    scale: Tensor = 1 + rope["llama_4_scaling_beta"] * contexts.log1p()
    return scale
