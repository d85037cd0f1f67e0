"""Tiny random checkpoints, in each family's published layout."""

import json

import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from maskworld_envs.household.templates import RULES

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|MASK|>", "@@system@@"]
SIZES = {
    "vocab_size": 512,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "hidden_act": "silu",
    "max_position_embeddings": 32768,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000000,
    "rope_scaling": None,
    "sliding_window": None,
    "use_sliding_window": False,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
    "eos_token_id": 0,
}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "norm_topk_prob": True,
}
DIFFUSION = {"mask_token_id": 3, "attention_bias": False}
FAMILIES = {
    "sdar": DIFFUSION
    | {"model_type": "sdar", "block_size": 4, "attn_implementation": "flex_attention"},
    "sdar_moe": DIFFUSION | EXPERTS | {"model_type": "sdar_moe"},
    "wedlm_8b": DIFFUSION | {"model_type": "wedlm", "qk_norm": True},
    "wedlm_7b": DIFFUSION | {"model_type": "wedlm", "attention_bias": True, "qk_norm": False},
    "nemotron": DIFFUSION
    | {
        "model_type": "nemotron_labs_diffusion",
        "architectures": ["NemotronLabsDiffusionModel"],
        "block_size": 32,
        "dlm_paradigm": "bidirectional",
        "mlp_bias": False,
        # The published keys, with a short original context so that YaRN and the query scale act.
        "rope_parameters": {
            "rope_type": "yarn",
            "type": "yarn",
            "rope_theta": 1000000.0,
            "factor": 16.0,
            "beta_fast": 32.0,
            "beta_slow": 1.0,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.1,
            "original_max_position_embeddings": 32,
        },
    },
    "llada2": EXPERTS
    | {
        "model_type": "llada2_moe",
        "architectures": ["LLaDA2MoeModelLM"],
        "mask_token_id": 3,
        "pad_token_id": 0,
        "num_experts": 12,
        "n_group": 4,
        "topk_group": 2,
        "num_shared_experts": 1,
        "first_k_dense_replace": 1,
        "routed_scaling_factor": 2.5,
        "score_function": "sigmoid",
        "moe_router_enable_expert_bias": True,
        "router_dtype": "fp32",
        "partial_rotary_factor": 0.5,
        "sliding_window": 16,
        "use_bias": False,
        "use_qkv_bias": False,
        "norm_head": False,
    },
    "llama": {
        "model_type": "llama",
        "tie_word_embeddings": True,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 64,
        },
    },
    "mistral": {"model_type": "mistral"},
    "qwen3": {"model_type": "qwen3"},
}


def write_checkpoint(folder, family, **overrides):
    config = SIZES | FAMILIES[family] | overrides
    if "rope_parameters" in config:  # Configs have either this key or the two older ones.
        del config["rope_theta"], config["rope_scaling"]
    if "mask_token_id" in config:  # These point at code, which must never be run.
        config["auto_map"] = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "custom.py").write_text("raise SystemExit('remote code ran')")
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [2, 0]}))
    weights = LAYOUTS.get(family, dict)(stock_weights(config))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=500, special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([RULES, *['{"a": true, "b": false, "c": "d."}'] * 9], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings | {"chat_template": CHATML}))
    return folder


def _nemotron_layout(weights):
    return _renamed(weights, {"model.": "encoder.", "lm_head": "diffusion_head"})


def _llada2_layout(weights):
    names = {
        "embed_tokens": "word_embeddings",
        "self_attn": "attention",
        "o_proj": "dense",
        "q_norm": "query_layernorm",
        "k_norm": "key_layernorm",
        "e_score_correction_bias": "expert_bias",
    }
    weights = _renamed(weights, names)
    for name in [name for name in weights if "q_proj" in name]:
        parts = [weights.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        weights[name.replace("q_proj", "query_key_value")] = torch.cat(parts)
    return weights


LAYOUTS = {"nemotron": _nemotron_layout, "llada2": _llada2_layout}


def _renamed(weights, names):
    for old, new in names.items():
        weights = {name.replace(old, new): tensor for name, tensor in weights.items()}
    return weights


def stock_weights(config):
    """Return seeded random weights, under the names that the stock classes' checkpoints have."""
    width, head = config["hidden_size"], config["head_dim"]
    query, key = head * config["num_attention_heads"], head * config["num_key_value_heads"]

    def mlp(prefix, size):
        parts = {"gate": (size, width), "up": (size, width), "down": (width, size)}
        return {f"{prefix}.{part}_proj.weight": shape for part, shape in parts.items()}

    layer = {f"{name}_layernorm.weight": (width,) for name in ("input", "post_attention")}
    layer["self_attn.o_proj.weight"] = (width, query)
    for part, size in {"q": query, "k": key, "v": key}.items():
        layer[f"self_attn.{part}_proj.weight"] = (size, width)
        if config.get("attention_bias"):
            layer[f"self_attn.{part}_proj.bias"] = (size,)
    is_like_llama = config["model_type"] in ("llama", "mistral", "nemotron_labs_diffusion")
    if config.get("qk_norm", not is_like_llama):
        layer |= {f"self_attn.{part}_norm.weight": (head,) for part in "qk"}
    dense, sparse = mlp("mlp", config["intermediate_size"]), {}
    if experts := config.get("num_experts"):  # They are stored one by one.
        sparse["mlp.gate.weight"] = (experts, width)
        for expert in range(experts):
            sparse |= mlp(f"mlp.experts.{expert}", config["moe_intermediate_size"])
    if "num_shared_experts" in config:
        sparse |= mlp("mlp.shared_experts", config["moe_intermediate_size"])
        sparse["mlp.gate.e_score_correction_bias"] = (experts,)

    table = (config["vocab_size"], width)
    shapes = {"model.embed_tokens.weight": table, "model.norm.weight": (width,)}
    shapes |= {} if config["tie_word_embeddings"] else {"lm_head.weight": table}
    for number in range(config["num_hidden_layers"]):
        is_sparse = experts and number >= config.get("first_k_dense_replace", 0)
        own = layer | (sparse if is_sparse else dense)
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in own.items()}
    torch.manual_seed(0)
    return {
        n: (0.25 * torch.randn(shape) + ("norm" in n)).bfloat16() for n, shape in shapes.items()
    }
