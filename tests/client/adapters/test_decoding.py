"""The trainer adapters decode tokens so that reasoning is not taken for an action."""

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from maskworld.actions import final_answer
from maskworld.adapters._rollout import decode_action


@pytest.fixture(scope="module")
def tokenizer():
    """A byte-level tokenizer that, like Mistral's, holds its reasoning tags as special tokens."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["[THINK]", "[/THINK]", "</s>"])
    return PreTrainedTokenizerFast(tokenizer_object=core)


@pytest.mark.parametrize(
    ("prompt", "reply", "answer"),
    [
        ("assistant\n<think>\n", "Action: look\nOr not.", ""),
        ("assistant\n<think>\n", "Action: look</think>inventory</s>", "inventory"),
        ("assistant\n<think>\n\n</think>\n\n", "look</s>", "look"),
        ("assistant\n", "[THINK]Action: look", ""),
        ("assistant\n", "[THINK]Action: look[/THINK]inventory</s>", "inventory"),
    ],
)
def test_reasoning_stays_apart_from_the_action(tokenizer, prompt, reply, answer):
    action = decode_action(tokenizer, tokenizer.encode(prompt), tokenizer.encode(reply))
    assert final_answer(action) == answer


def test_a_reply_with_no_reasoning_is_bare_as_a_strict_world_needs(tokenizer):
    assert decode_action(tokenizer, tokenizer.encode("a"), tokenizer.encode("look</s>")) == "look"
