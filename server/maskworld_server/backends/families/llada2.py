"""LLaDA2 is a mixture of experts that denoises aligned blocks of 32.

It computes what GLM-4.5's class does: QK norm, rotary embeddings on half of each head, a shared
expert, and DeepSeek-V3's grouped sigmoid routing.
"""

from transformers import core_model_loading as loading

from maskworld_server.backends.families.family import Config, Family
from maskworld_server.engine.requests import DecodingConfig

MODEL_TYPES = ("llada2_moe",)


def describe(config: Config) -> Family:
    if config.get("expert_capacity") is not None:
        raise ValueError("it routes experts by block, as LLaDA2.2 does, which only SGLang can run")
    if config.get("norm_head") or config.get("score_function", "sigmoid") != "sigmoid":
        raise ValueError("the engine runs LLaDA2 only with sigmoid routing and no `norm_head`")
    if not hasattr(loading, "Split"):
        raise ValueError("LLaDA2 needs transformers 5.27 or later")
    return Family(
        "glm4_moe",
        DecodingConfig("aligned", shift=False, mask_id=156895, block_size=32, threshold=0.95),
        stop_ids=(156892,),
        stock_settings={
            "n_routed_experts": config["num_experts"],
            "n_shared_experts": config["num_shared_experts"],
            "use_qk_norm": config.get("use_qk_norm", True),
            "sliding_window": None,  # Its config may state a window that its code never applies.
        },
        weight_conversions=[
            loading.WeightRenaming(r"^model\.word_embeddings\.", "model.embed_tokens."),
            loading.WeightRenaming(r"\.attention\.", ".self_attn."),
            loading.WeightRenaming(r"\.dense\.", ".o_proj."),
            loading.WeightRenaming(r"\.query_layernorm\.", ".q_norm."),
            loading.WeightRenaming(r"\.key_layernorm\.", ".k_norm."),
            loading.WeightRenaming(r"\.expert_bias", ".e_score_correction_bias"),
            loading.WeightConverter(
                "query_key_value.weight",
                ["q_proj.weight", "k_proj.weight", "v_proj.weight"],
                [loading.Split(dim=0)],
            ),
        ],
    )
