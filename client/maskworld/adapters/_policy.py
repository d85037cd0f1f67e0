"""Generates batched multi-turn rollouts with a `transformers` model, reusing its KV cache."""

import abc
import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

from maskworld.adapters._rollout import INSTRUCTIONS, decode_action

_FIRST, _ACTION, _NEXT = "\ue000", "\ue001", "\ue002"
MIN_CACHE_OCCUPANCY = 0.4

Choices = Sequence[str] | None


@dataclass(eq=False)
class Conversation:
    """Holds the tokens exactly as the policy saw and wrote them. They are never tokenised again."""

    prompt: list[int]
    completion: list[int] = field(default_factory=list)
    chosen: list[int] = field(default_factory=list)
    """This is the loss mask: 1 for each completion token that the policy chose, else 0."""
    logprobs: list[float] = field(default_factory=list)

    def add(self, tokens: Sequence[int], logprob: float | None = None) -> None:
        """Append tokens. They count towards the loss only if `logprob` is given."""
        self.completion += tokens
        self.chosen += [int(logprob is not None)] * len(tokens)
        self.logprobs += [logprob or 0.0] * len(tokens)


class Policy(abc.ABC):
    """Extends conversations in the tokenizer's chat format. A subclass samples the actions."""

    def __init__(self, tokenizer: Any, instructions: str) -> None:
        self._tokenizer, self._eos = tokenizer, tokenizer.eos_token_id

        def render(*texts: str) -> str:
            roles = ("user", "assistant", "user")
            chat = [{"role": r, "content": text} for r, text in zip(roles, texts, strict=False)]
            options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
            return str(tokenizer.apply_chat_template(chat, **options))

        # Tokenise the template separately, so that an observation cannot inject special tokens.
        later = render(_FIRST, _ACTION, _NEXT).partition(_ACTION)[2]
        first_turn = render(f"{instructions}\n\n{_FIRST}").split(_FIRST)
        later_turn = later.removeprefix(tokenizer.eos_token).split(_NEXT)
        self._prompt_prefix, self._prompt_suffix, self._turn_prefix, self._turn_suffix = (
            tokenizer.encode(text, add_special_tokens=False) for text in (*first_turn, *later_turn)
        )

    def start(self, observation: str) -> Conversation:
        return Conversation(
            [*self._prompt_prefix, *self._encode(observation), *self._prompt_suffix]
        )

    def observe(self, conversation: Conversation, observation: str) -> None:
        conversation.add([*self._turn_prefix, *self._encode(observation), *self._turn_suffix])

    @abc.abstractmethod
    def act(self, conversations: Sequence[Conversation], choices: Sequence[Choices]) -> list[str]:
        """Append one sampled action to each conversation, and return the actions' texts."""

    def _encode(self, text: str) -> list[int]:
        tokens = self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
        return list(tokens)


class ChatPolicy(Policy):
    """Generates actions for many conversations with a `transformers` model.

    It keeps a KV cache, so make a new one whenever the weights change.
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        instructions: str = INSTRUCTIONS,
        max_action_tokens: int = 128,
        warpers: Sequence[Any] = (),
    ) -> None:
        super().__init__(tokenizer, instructions)
        self._max_action_tokens, self._warpers = max_action_tokens, warpers
        self._cache = _PaddedKVCache(model, self._eos)
        self._action_tokens: dict[str, tuple[int, ...]] = {}

    def demonstrate(self, conversation: Conversation, action: str) -> None:
        """Append an action as if the policy had chosen it, for supervised training."""
        conversation.add(self._tokenize_action(action), 0.0)

    @torch.no_grad()
    def act(self, conversations: Sequence[Conversation], choices: Sequence[Choices]) -> list[str]:
        """Sample one action for each conversation.

        With `choices`, a token that all remaining choices share is forced and masked from the loss,
        and an action that matches no choice ends at once. Logits are never masked, because the
        trainer assumes that tokens were sampled from the full distribution.
        """
        prompts = [c.completion[:] or c.prompt for c in conversations]
        generations = [
            _Generation(c, {self._tokenize_action(text): text for text in options or ()}, self._eos)
            for c, options in zip(conversations, choices, strict=True)
        ]
        while unfinished := [
            generation
            for generation in generations
            if not generation.fast_forward(self._max_action_tokens)
        ]:
            logits = self._cache.logits([d.conversation for d in unfinished], conversations).float()
            for warper in self._warpers:
                logits = warper(None, logits)
            logprobs = logits.log_softmax(-1)
            tokens = torch.multinomial(logprobs.exp(), 1)
            drawn = (t[:, 0].tolist() for t in (tokens, logprobs.gather(1, tokens)))
            for generation, token, logprob in zip(unfinished, *drawn, strict=True):
                generation.write(token, logprob)
        return [
            generation.options.get(generation.tokens)
            or decode_action(self._tokenizer, prompt, generation.tokens).strip()
            for prompt, generation in zip(prompts, generations, strict=True)
        ]

    def _tokenize_action(self, action: str) -> tuple[int, ...]:
        if action not in self._action_tokens:
            self._action_tokens[action] = (*self._encode(action), self._eos)
        return self._action_tokens[action]


@dataclass
class _Generation:
    """Tracks one action while it is sampled. `options` are the choices that still match it."""

    conversation: Conversation
    options: dict[tuple[int, ...], str]
    end: int
    tokens: tuple[int, ...] = ()

    def write(self, token: int, logprob: float | None) -> None:
        matching = {o: text for o, text in self.options.items() if o[len(self.tokens)] == token}
        matches_nothing = bool(self.options) and not matching
        self.options = matching
        self.tokens += (token,)
        self.conversation.add([token], logprob)
        if matches_nothing and token != self.end:
            self.write(self.end, None)

    def fast_forward(self, limit: int) -> bool:
        """Append the forced tokens, and return whether the action has ended."""
        while self.tokens[-1:] != (self.end,):
            possible = {option[len(self.tokens)] for option in self.options}
            if not possible and len(self.tokens) >= limit:
                possible = {self.end}
            if len(possible) != 1:
                return False
            self.write(possible.pop(), None)
        return True


class _PaddedKVCache:
    """This KV cache serves conversations that grow by different amounts, by masking padding."""

    def __init__(self, model: Any, pad: int) -> None:
        self._model, self._pad = model, pad
        self._cached_lengths: dict[Conversation, int] = {}
        self._cache = DynamicCache(config=model.config)
        self._mask = torch.zeros(0, 0, dtype=torch.long)
        renamed = "cache" in inspect.signature(model.forward).parameters
        self._cache_keyword = "cache" if renamed else "past_key_values"
        # A sliding window or a convolution would count the padding as positions.
        self._allows_gaps = all(type(layer) is DynamicLayer for layer in self._cache.layers)

    def logits(self, wanted: list[Conversation], live: Sequence[Conversation]) -> torch.Tensor:
        """Return next-token logits for `wanted`. Other `live` conversations stay in the cache."""
        rows = list(live if self._allows_gaps else wanted)
        self._select_rows(rows)
        chunks = [(c.prompt + c.completion)[self._cached_lengths[c] :] for c in rows]
        width = max(map(len, chunks))
        tokens = torch.tensor([[self._pad] * (width - len(c)) + c for c in chunks])
        used = torch.arange(width, 0, -1) <= torch.tensor([len(c) for c in chunks])[:, None]
        self._mask = torch.cat([self._mask, used], dim=1)
        self._cached_lengths = {c: len(c.prompt) + len(c.completion) for c in rows}
        device = self._model.device
        logits: torch.Tensor = self._model(
            input_ids=tokens.to(device),
            attention_mask=self._mask.to(device),
            position_ids=(self._mask.cumsum(1)[:, -width:] - 1).clamp(min=0).to(device),
            use_cache=True,
            logits_to_keep=1,
            **{self._cache_keyword: self._cache},
        ).logits
        return logits[[rows.index(c) for c in wanted], -1]

    def _select_rows(self, rows: list[Conversation]) -> None:
        """Keep only these conversations in the cache, or clear it if it cannot be reused."""
        old = list(self._cached_lengths)
        if self._allows_gaps:
            lengths = [self._cached_lengths.get(c, 0) for c in rows]
            reusable = all(lengths) and max(lengths) > MIN_CACHE_OCCUPANCY * self._mask.size(1)
        else:
            growth = {
                len(c.prompt) + len(c.completion) - self._cached_lengths.get(c, 0) for c in rows
            }
            reusable = set(rows) <= set(old) and growth == {1}
        if not reusable:
            self._cache = DynamicCache(config=self._model.config)
            self._cached_lengths = dict.fromkeys(rows, 0)
            self._mask = torch.zeros(len(rows), 0, dtype=torch.long)
        elif rows != old:
            kept: Any = torch.tensor([old.index(c) for c in rows])
            self._cache.reorder_cache(kept)
            self._mask = self._mask[kept]
