"""Builds a policy that is small enough for a CPU: a stock Qwen3 with a word-level tokenizer."""

import re
from collections import defaultdict

import torch
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from maskworld_envs.household.catalog import ACCEPTS

FILLER = r"\b(a|an|and|the|you|see|is|it|in|on|at)\b"
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}{{ '<act>' if m.role == 'user' else '<end>' }}"
    "{% endfor %}"
)


def untrained(texts: list[str], width: int) -> tuple[Qwen3ForCausalLM, PreTrainedTokenizerFast]:
    """Return a randomly initialised model, and a tokenizer for the words of `texts`.

    `cabinet 2`, `go to cabinet 2` and `take mug` are one token each. If `take` were a token, a
    policy that wanted an absent mug would be steered by constrained decoding to take something
    else.
    """
    text = "\n".join(texts).lower()
    places = sorted(set(re.findall(rf"\b(?:{'|'.join(ACCEPTS)}) \d+", text)))
    word = rf"(?:go to )?(?:{'|'.join(places)})\b|take \w+|\w+"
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
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=3,
        num_attention_heads=width // 32,
        num_key_value_heads=width // 32,
        head_dim=32,
        initializer_range=0.08,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        tie_word_embeddings=True,
        eos_token_id=0,
    )
    model = Qwen3ForCausalLM(config)
    # Words that share a part start out alike, so what is learned of one carries over.
    parts = defaultdict(lambda: config.initializer_range * torch.randn(config.hidden_size))
    for row, entry in zip(model.get_input_embeddings().weight.data, vocabulary, strict=True):
        pieces = entry.replace("go to", "go").split()
        row.copy_(sum(parts[piece] for piece in pieces) / len(pieces) ** 0.5)
    return model, tokenizer
