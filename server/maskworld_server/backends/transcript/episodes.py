"""Tokenizes logged episodes."""

from typing import NamedTuple, Self

from maskworld_envs.learned.transcript.tokenizer import OBJECTION, Ending, Tokenizer
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.transcript.features import (
    MAX_ACTION_TOKENS,
    MAX_REPLY_TOKENS,
    Transcript,
)


class TokenStep(NamedTuple):
    action: list[int]
    reply: list[int]
    """The reply includes its end token. It is empty if the action was refused."""
    objection: tuple[int, ...] = ()
    """This is a refusal in other words than the stock one, from `OBJECTION` to its end token."""

    @classmethod
    def encode(
        cls, tokenizer: Tokenizer, action: str, reply: str, ending: Ending, rare: dict[str, int]
    ) -> Self:
        if is_refused := not ending.valid or tokenizer.refuses(action, reply):
            # A refused step's rare words are not added to the episode's.
            rare, ending = rare.copy(), ending._replace(valid=False)
        tokens = tokenizer.encode(action, rare)[:MAX_ACTION_TOKENS]
        if reply == tokenizer.vocabulary.refusal:
            return cls(tokens, [])
        text = [*tokenizer.encode(reply, rare)[: MAX_REPLY_TOKENS - 2], tokenizer.end_token(ending)]
        return cls(tokens, [], (OBJECTION, *text)) if is_refused else cls(tokens, text)

    @property
    def length(self) -> int:
        """Return the number of tokens that the step adds to the transcript."""
        return len(self.action) + 1 + len(self.reply) if self.reply else 0


class TokenEpisode(NamedTuple):
    opening: list[int]
    steps: list[TokenStep]
    forgotten: tuple[TokenStep, ...] = ()
    """These accepted steps came before `steps`, and have left the window."""
    is_selected: bool = False
    """Whether the episode was chosen for its outcome, so that its first sights are not typical."""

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
        """Return the number of tokens in the episode's training row, without near misses."""
        refused = sum(len(s.action) + 1 + len(s.objection) for s in self.steps if not s.reply)
        return len(self.opening) + sum(step.length for step in self.steps) + refused

    def window(self, first: int, end: int | None = None) -> "TokenEpisode":
        forgotten = tuple(step for step in self.steps[:first] if step.reply)
        return self._replace(steps=self.steps[first:end], forgotten=forgotten)

    def begin(self, tokenizer: Tokenizer) -> Transcript:
        """Return the transcript as it is before the first of `steps`."""
        transcript = Transcript(tokenizer, self.opening)
        for step in self.forgotten:
            transcript.post(step.action, step.reply)
        return transcript
