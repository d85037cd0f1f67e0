"""In every trainer, the tokens that are trained on are exactly those that the policy sampled.

The policy is random, so it writes broken UTF-8, special tokens, and tokens that its tokenizer would
not choose. None of those survive being decoded and encoded again. A report holds `sampled`, every
token that left the sampler, and `trained`, the sequences as the trainer's own code assembled them.
"""

from collections import Counter

import pytest
import torch
import transformers

pytestmark = pytest.mark.peer


@pytest.mark.parametrize(
    "trainer", ["verl", "verifiers", "tinker", "trl", "trl_colocated", "trl_server"]
)
def test_the_trained_tokens_are_the_sampled_tokens(trainer, policy, request):
    report = request.getfixturevalue(f"{trainer}_report")
    model = transformers.Qwen3ForCausalLM.from_pretrained(policy, dtype="float32")
    trained = Counter()
    for sequence in report["trained"]:
        tokens, mask = torch.tensor(sequence["tokens"]), torch.tensor(sequence["mask"]) > 0
        trained.update(tokens[mask].tolist())
        # Equal log-probabilities show that each token still follows the context it was drawn in.
        with torch.no_grad():
            scores = model(tokens[None, :-1]).logits[0].log_softmax(-1)
        expected = scores.gather(1, tokens[1:, None])[mask[1:], 0]
        assert torch.tensor(sequence["logprobs"])[mask] == pytest.approx(expected, abs=2e-3)
    assert trained == Counter(report["sampled"])

    tokenizer = transformers.AutoTokenizer.from_pretrained(policy)
    assert tokenizer.eos_token_id in trained
    assert tokenizer.encode(tokenizer.decode(report["sampled"])) != report["sampled"]
