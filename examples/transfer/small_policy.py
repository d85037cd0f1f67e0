"""A policy small enough for a CPU: a stock Qwen3 that reads one token a word."""

import re

from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from maskworld_envs.household.catalog import ACCEPTS

FILLER = r"\b(a|an|and|the|you|see|is|it|in|on|at)\b"
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}{{ '<act>' if m.role == 'user' else '<end>' }}"
    "{% endfor %}"
)


def untrained(texts: list[str]) -> tuple[Qwen3ForCausalLM, PreTrainedTokenizerFast]:
    """It knows the words of `texts`. A receptacle and its number make one word."""
    text = "\n".join(texts).lower()
    places = sorted(set(re.findall(rf"\b(?:{'|'.join(ACCEPTS)}) \d+", text)))
    word = rf"go to|(?:{'|'.join(places)})\b|\w+"
    vocabulary = ["<end>", "<act>", "<unknown>", *sorted({*re.findall(word, text), *ACCEPTS})]
    words = Tokenizer(models.WordLevel({w: n for n, w in enumerate(vocabulary)}, "<unknown>"))
    words.normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Replace(Regex(FILLER), "")]
    )
    words.pre_tokenizer = pre_tokenizers.Split(Regex(word), "removed", invert=True)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=words,
        eos_token="<end>",
        pad_token="<end>",
        additional_special_tokens=["<act>"],
        chat_template=TEMPLATE,
    )
    config = Qwen3Config(
        vocab_size=len(vocabulary),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=3,
        num_attention_heads=2,
        num_key_value_heads=2,
        head_dim=32,
        initializer_range=0.08,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        tie_word_embeddings=True,
        eos_token_id=0,
    )
    return Qwen3ForCausalLM(config), tokenizer
