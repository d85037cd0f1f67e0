"""Samplers that take the place of a trainer's inference service. They take and give token ids."""

import torch
import transformers

from maskworld_envs.household import Household

MAX_TOKENS = 8


class ModelSampler:
    """Samples from a checkpoint, and remembers every token that it drew."""

    def __init__(self, folder):
        self.model = transformers.Qwen3ForCausalLM.from_pretrained(folder, dtype="float32")
        self.end = transformers.AutoTokenizer.from_pretrained(folder).eos_token_id
        self.generator, self.drawn = torch.Generator().manual_seed(0), []

    @torch.no_grad()
    def __call__(self, prompt):
        tokens, logprobs, cache = [], [], None
        while len(tokens) < MAX_TOKENS and self.end not in tokens:
            output = self.model(torch.tensor([tokens[-1:] or prompt]), past_key_values=cache)
            scores, cache = output.logits[0, -1].log_softmax(-1), output.past_key_values
            tokens.append(torch.multinomial(scores.exp(), 1, generator=self.generator).item())
            logprobs.append(scores[tokens[-1]].item())
        self.drawn += tokens
        return tokens, logprobs


class Expert:
    """Plays the solution of one household task."""

    def __init__(self, folder, seed):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.task = Household().generate(seed)

    def __call__(self, prompt):
        chat = self.tokenizer.decode(prompt)
        assert self.task.instruction in chat
        action = self.task.solution[chat.count("<|im_start|>assistant") - 1]
        tokens = self.tokenizer.encode(f"{action}<|im_end|>")
        return tokens, [-1.0] * len(tokens)
