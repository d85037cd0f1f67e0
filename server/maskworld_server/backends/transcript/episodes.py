"""Tokenizes logged episodes."""

from typing import NamedTuple, Self

from maskworld_envs.learned.transcript.tokenizer import Ending, Tokenizer
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.transcript.features import MAX_ACTION_TOKENS, MAX_REPLY_TOKENS


class TokenStep(NamedTuple):
    action: list[int]
    reply: list[int]
    """The reply includes its end token. It is empty for the stock refusal."""

    @classmethod
    def encode(
        cls, tokenizer: Tokenizer, action: str, reply: str, ending: Ending, rare: dict[str, int]
    ) -> Self:
        # A refused action's rare words are not added to the episode's.
        if reply == tokenizer.vocabulary.refusal:
            return cls(tokenizer.encode(action, rare.copy())[:MAX_ACTION_TOKENS], [])
        return cls(
            tokenizer.encode(action, rare)[:MAX_ACTION_TOKENS],
            [*tokenizer.encode(reply, rare)[: MAX_REPLY_TOKENS - 1], tokenizer.end_token(ending)],
        )

    @property
    def length(self) -> int:
        """Return the number of tokens that the step adds to the transcript."""
        return len(self.action) + 1 + len(self.reply) if self.reply else 0


class TokenEpisode(NamedTuple):
    opening: list[int]
    steps: list[TokenStep]

    @classmethod
    def encode(cls, tokenizer: Tokenizer, trace: Trace) -> Self:
        rare: dict[str, int] = {}
        opening = tokenizer.encode(opening_of(trace.observation, trace.instruction), rare)
        steps = [
            TokenStep.encode(tokenizer, step.action, step.observation, Ending.of(step), rare)
            for step in trace.steps
        ]
        return cls(opening, steps)

    @property
    def length(self) -> int:
        return len(self.opening) + sum(step.length for step in self.steps)
