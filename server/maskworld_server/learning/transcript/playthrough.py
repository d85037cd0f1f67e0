"""Builds an episode's `History` from its text, without computing the network's features."""

from maskworld_envs.learned.transcript.history import OPENING, Action, History
from maskworld_envs.learned.transcript.tokenizer import Name, Tokenizer


class Playthrough:
    def __init__(self, tokenizer: Tokenizer, opening: str) -> None:
        self.tokenizer, self.history = tokenizer, History()
        self.rare: dict[str, int] = {}
        self.add(OPENING, opening)

    def parse(self, action: str) -> Action:
        return Action.parse(self.tokenizer, self.tokenizer.encode(action, self.rare))

    def names_in(self, text: str) -> tuple[Name, ...]:
        return self.tokenizer.parse(self.tokenizer.encode(text, self.rare))[1]

    def add(self, action: Action, reply: str) -> None:
        names = (*action.arguments, *self.names_in(reply))
        self.history.add(action, [(name, 0) for name in names], 0)
