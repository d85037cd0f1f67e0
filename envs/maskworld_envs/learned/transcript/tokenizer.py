"""The tokenizer of a transcript model. A token is one word of a name, or a whole fixed phrase.

A word outside the vocabulary gets an id for its episode alone, so the model can copy it.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import BaseModel, ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text, replacing
from maskworld.wire import explain
from maskworld_envs.learned.transcript import words
from maskworld_envs.traces.trace import Transition

START, REPLY, NEW_WORD, REFUSED, FIRST_END = range(5)
"""`REPLY` follows an action. A reply is `REFUSED` alone, or text and then one of the end tokens."""

VOCABULARY_FILE = "vocabulary.json"
MAX_KINDS = 16
SLOT = -1
OTHER_KIND = MAX_KINDS

Name = tuple[int, ...]
Template = tuple[int, ...]
"""A template is an action's tokens with `SLOT` in place of each name, as in "open SLOT"."""


class Ending(NamedTuple):
    """An ending is the validity, reward and done flag that a reply's end token stands for."""

    valid: bool = True
    reward: float = 0.0
    done: bool = False

    @classmethod
    def of(cls, step: Transition) -> Self:
        return cls(step.valid is not False, step.reward, step.done)

    @property
    def is_win(self) -> bool:
        return self.done and self.reward > 0


class Vocabulary(BaseModel):
    """A vocabulary holds everything that is learned from the logs by counting."""

    refusal: str | None
    """The stock refusal is the fixed reply to any invalid action, if the logs have one."""
    endings: list[Ending]
    phrases: list[str]
    names: list[str]
    kinds: list[Template] = []
    """These are the commonest templates of accepted actions. An action's kind is an index here."""
    revealing: list[tuple[int, bool]] = []
    """Replies to these actions often show a new name, which makes such a step a "first sight".

    Each pair is a kind, and whether the episode is taking that exact action for the first time.
    """
    repeats_names: bool = True
    """Whether replies often mention a name twice, not counting the action's arguments."""
    longest_replies: dict[int, int] = {}
    """This maps each kind to the number of tokens in its longest logged reply."""
    spare_words: dict[str, list[str]] = {}
    """`NEW_WORD` is written as one of these rare logged words, keyed by the piece before them."""


class Tokenizer:
    """Token ids run through the markers, the endings, the phrases and then the name words."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.first_text = FIRST_END + len(vocabulary.endings)
        self.first_name = self.first_text + len(vocabulary.phrases)
        self.texts = [""] * self.first_text + vocabulary.phrases + vocabulary.names
        self.size = len(self.texts)
        self.kinds = {template: kind for kind, template in enumerate(vocabulary.kinds)}
        self._ids = {
            tuple(words.split(text)): token for token, text in enumerate(self.texts) if text
        }
        self._prefixes = {key[:end] for key in self._ids for end in range(1, len(key) + 1)}
        self._segment = functools.lru_cache(1 << 14)(self._longest_matches)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls(Vocabulary.model_validate_json(read_text(path)))
        except ValidationError as error:
            raise InvalidRequestError(f"{path}: {explain(error)}") from None

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.vocabulary.model_dump_json() + "\n")

    def encode(self, text: str, rare: dict[str, int]) -> list[int]:
        """Tokenize by longest match. Unknown words get their ids from `rare`, which is updated."""
        return [
            rare.setdefault(token, self.size + len(rare)) if isinstance(token, str) else token
            for token in self._segment(text)
        ]

    def pieces(self, tokens: Iterable[int], rare: dict[str, int]) -> list[str]:
        texts = [*self.texts, *rare] if rare else self.texts
        return [texts[token] for token in tokens]

    def decode(self, tokens: Iterable[int], rare: dict[str, int]) -> str:
        return words.join(filter(None, self.pieces(tokens, rare)))

    def end_token(self, ending: Ending) -> int:
        """Return the ending's token, or the nearest one if the ending is too rare to have one."""

        def distance(other: Ending) -> tuple[bool, bool, float]:
            gap = abs(other.reward - ending.reward)
            return other.done != ending.done, other.valid != ending.valid, gap

        endings = self.vocabulary.endings
        return FIRST_END + endings.index(min(endings, key=distance))

    def parse(self, tokens: Sequence[int]) -> tuple[Template, tuple[Name, ...]]:
        """Split tokens into a template and its names. A name is a run of name words."""
        template: list[int] = []
        names: list[Name] = []
        for is_name, run in itertools.groupby(tokens, self.first_name.__le__):
            if is_name:
                template.append(SLOT)
                names.append(tuple(run))
            else:
                template += run
        return tuple(template), tuple(names)

    def kind_of(self, action: Sequence[int]) -> int:
        return self.kinds.get(self.parse(action)[0], OTHER_KIND)

    def _longest_matches(self, text: str) -> list[int | str]:
        pieces, start = tuple(words.split(text)), 0
        tokens: list[int | str] = []
        while start < len(pieces):
            token: int | str = pieces[start]
            stop = end = start + 1
            while end <= len(pieces) and pieces[start:end] in self._prefixes:
                if pieces[start:end] in self._ids:
                    token, stop = self._ids[pieces[start:end]], end
                end += 1
            tokens.append(token)
            start = stop
        return tokens


def fill_template(template: Template, names: Iterable[Sequence[int]]) -> list[int]:
    remaining = iter(names)
    return [token for part in template for token in (next(remaining) if part == SLOT else [part])]
