"""Samples actions with the vLLM that a TRL trainer runs, in its server or colocated mode."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from maskworld.adapters._policy import Choices, Conversation, Policy
from maskworld.adapters._rollout import decode_action


class VllmPolicy(Policy):
    """Sends each conversation's token ids, and appends the ids and log-probabilities that return.

    TRL gathers the prompts of all ranks and splits the replies evenly. So every rank must call it
    equally often with equally many prompts, and a rank with fewer live episodes sends fillers.
    """

    def __init__(self, trainer: Any, instructions: str) -> None:
        super().__init__(trainer.processing_class, instructions)
        self._vllm, self._accelerator = trainer.vllm_generation, trainer.accelerator

    def act(self, conversations: Sequence[Conversation], choices: Sequence[Choices]) -> list[str]:
        prompts = [c.prompt + c.completion for c in conversations]
        replies = self._generate(prompts, self._largest_batch(len(prompts)))
        for conversation, (tokens, logprobs) in zip(conversations, replies, strict=True):
            for token, (logprob, *_) in zip(tokens, logprobs, strict=True):
                # TRL applies no importance correction where vLLM gave no log-probability.
                conversation.add([token], math.nan if logprob is None else logprob)
            if tokens[-1:] != [self._eos]:
                conversation.add([self._eos])
        return [
            decode_action(self._tokenizer, prompt, tokens).strip()
            for prompt, (tokens, _) in zip(prompts, replies, strict=True)
        ]

    @contextlib.contextmanager
    def generating(self, max_action_tokens: int) -> Iterator[None]:
        """Limit replies to an action's length, then keep step with the ranks that still play."""
        limit, self._vllm.max_completion_length = (
            self._vllm.max_completion_length,
            max_action_tokens,
        )
        try:
            yield
            while size := self._largest_batch(0):
                self._generate([], size)
        finally:
            self._vllm.max_completion_length = limit

    def _largest_batch(self, own: int) -> int:
        sizes = self._accelerator.gather(torch.tensor([own], device=self._accelerator.device))
        return int(sizes.max())

    def _generate(self, prompts: list[list[int]], size: int) -> list[tuple[list[int], Any]]:
        fillers = [[self._eos]] * (size - len(prompts))
        _, tokens, logprobs, _ = self._vllm.generate(prompts + fillers, None, num_generations=1)
        return [(list(tokens[row]), logprobs[row]) for row in range(len(prompts))]
