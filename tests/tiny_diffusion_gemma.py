"""Writes a tiny random DiffusionGemma in the published layout, with Gemma's special tokens."""

import tokenizers
import torch
import transformers

from maskworld_envs.household.templates import RULES

SPECIAL = ["<pad>", "<eos>", "<bos>", "<|turn>", "<turn|>", "<|channel>", "<channel|>"]
TEMPLATE = (
    "<bos>{% for m in messages %}<|turn>{{ m.role }}\n{{ m.content }}<turn|>\n{% endfor %}"
    "<|turn>model\n"
)


def tiny_tokenizer():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([RULES], 512, 1, show_progress=False, special_tokens=SPECIAL)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer._tokenizer,
        pad_token="<pad>",
        eos_token="<eos>",
        bos_token="<bos>",
        chat_template=TEMPLATE,
    )


def write_diffusion_gemma(folder, canvas_length):
    tokenizer = tiny_tokenizer()
    text = transformers.DiffusionGemmaTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        layer_types=["sliding_attention", "full_attention"],
        num_attention_heads=2,
        num_key_value_heads=1,
        num_global_key_value_heads=1,
        head_dim=32,
        global_head_dim=32,
        num_experts=2,
        top_k_experts=1,
        moe_intermediate_size=32,
        max_position_embeddings=4096,
    )
    vision = transformers.Gemma4VisionConfig(
        hidden_size=32, intermediate_size=32, num_hidden_layers=1, position_embedding_size=16
    )
    config = transformers.DiffusionGemmaConfig(
        text_config=text, vision_config=vision, canvas_length=canvas_length
    )
    torch.manual_seed(0)
    model = transformers.DiffusionGemmaForBlockDiffusion(config)
    for name, weight in model.named_parameters():
        if name.endswith(("post_attention_layernorm.weight", "post_feedforward_layernorm.weight")):
            weight.data *= 0.02  # Each position then predicts the token that it was given.
    model.generation_config = transformers.DiffusionGemmaGenerationConfig(
        max_denoising_steps=2,
        sampler_config=transformers.EntropyBoundSamplerConfig(entropy_bound=0.1),
        t_min=0.4,
        t_max=0.8,
        stability_threshold=1,
        confidence_threshold=0.005,
        eos_token_id=tokenizer.convert_tokens_to_ids(["<eos>", "<turn|>"]),
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
