"""The tokenizer of a transcript model. A token is a word of a name, an amount or a fixed phrase.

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
from maskworld_envs.learned.transcript.places import Places
from maskworld_envs.learned.transcript.preferences import Preferences
from maskworld_envs.learned.transcript.refusals import Refusals, wording_of
from maskworld_envs.learned.transcript.registers import Register
from maskworld_envs.learned.transcript.spelling import Spelling
from maskworld_envs.traces.trace import Transition

START, REPLY, NEW_WORD, REFUSED, FIRST_END = range(5)
"""`REPLY` follows an action. A reply is text and an end token, or `REFUSED`: the stock refusal."""
OBJECTION = START
"""A refusal in other words starts with this token, which is otherwise used only in the opening."""

VOCABULARY_FILE = "vocabulary.json"
MAX_KINDS = 16
SLOT = -1
OTHER_KIND = MAX_KINDS

Name = tuple[int, ...]
Template = tuple[int, ...]
"""A template is an action's tokens with `SLOT` in place of each name, as in "open SLOT".

Every amount in it is 0.
"""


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
    refusals: Refusals = Refusals()
    endings: list[Ending]
    phrases: list[str]
    amounts: int = 0
    """The numbers below this have tokens. It is 0 if the logs show no quantities."""
    names: list[str]
    numbered: list[str] = []
    """A number after one of these words is part of the name, as in "mug 1", and is no amount."""
    stems: dict[str, str] = {}
    """This maps the other forms of a name word, such as its plural, to the word."""
    spelling: Spelling = Spelling()
    kinds: list[Template] = []
    """These are the commonest templates of accepted actions. An action's kind is an index here."""
    preferences: Preferences = Preferences()
    places: Places | None = None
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
    roles: list[str] = []
    """The network is told in which of these roles an action's names have occurred."""
    implied: dict[str, list[tuple[str, Name, int]]] = {}
    """This maps a verb and a name to the entries that they always bring, such as a fixed price."""
    registers: list[Register] = []

    @property
    def can_refuse(self) -> bool:
        return self.refusal is not None or not all(ending.valid for ending in self.endings)


class Tokenizer:
    """Token ids run through the markers, the endings, the phrases, the amounts and the names."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.first_text = FIRST_END + len(vocabulary.endings)
        self.first_amount = self.first_text + len(vocabulary.phrases)
        self.first_name = self.first_amount + vocabulary.amounts
        amounts = [str(amount) for amount in range(vocabulary.amounts)]
        self.texts = [""] * self.first_text + vocabulary.phrases + amounts + vocabulary.names
        self.size = len(self.texts)
        self.kinds = {template: kind for kind, template in enumerate(vocabulary.kinds)}
        self.fixed_words = set(words.WORD.findall(" ".join(vocabulary.phrases)))
        self._pieces = [tuple(words.split(text)) for text in self.texts]
        self._amounts = {text: token for token, text in enumerate(amounts, self.first_amount)}
        self._ids = {
            pieces: token
            for token, pieces in enumerate(self._pieces)
            if pieces and not self.is_amount(token)
        }
        self._prefixes = {key[:end] for key in self._ids for end in range(1, len(key) + 1)}
        self._segment = functools.lru_cache(1 << 14)(self._longest_matches)

    def __reduce__(self) -> tuple[type[Self], tuple[Vocabulary]]:
        """Let a tokenizer be sent to a process that prepares batches. Its cache cannot be."""
        return type(self), (self.vocabulary,)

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

    def spell(self, tokens: Iterable[int], rare: dict[str, int]) -> list[str]:
        """Return each token's text, with any space before it. A masked token, below 0, is "░"."""
        known = [*self._pieces, *zip(rare)] if rare else self._pieces
        groups = [known[token] if token >= 0 else ("░",) for token in tokens]
        spelled = self.vocabulary.spelling.spell(itertools.chain.from_iterable(groups))
        return ["".join(itertools.islice(spelled, len(group))) for group in groups]

    def decode(self, tokens: Iterable[int], rare: dict[str, int]) -> str:
        return "".join(self.spell(tokens, rare))

    def refuses(self, action: str, reply: str) -> bool:
        """Return whether the reply is worded as the logs' refusals are."""
        refusals = self.vocabulary.refusals
        if reply == self.vocabulary.refusal:
            return True
        return bool(refusals.wordings) and wording_of(action, reply, self.fixed_words) in refusals

    def is_amount(self, token: int) -> bool:
        return self.first_amount <= token < self.first_name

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
                template += (min(token, self.first_amount) for token in run)
        return tuple(template), tuple(names)

    def kind_of(self, action: Sequence[int]) -> int:
        return self.kinds.get(self.parse(action)[0], OTHER_KIND)

    def fill(
        self, template: Template, names: Iterable[Sequence[int]], amounts_of: Sequence[int]
    ) -> list[int]:
        """Invert `parse`, with the amounts among the tokens `amounts_of`, or else with 1."""
        remaining, amounts = iter(names), filter(self.is_amount, amounts_of)
        tokens: list[int] = []
        for part in template:
            if part == SLOT:
                tokens += next(remaining)
            else:
                tokens.append(next(amounts, part + 1) if self.is_amount(part) else part)
        return tokens

    def _longest_matches(self, text: str) -> list[int | str]:
        pieces, start = tuple(self.vocabulary.spelling.split(text)), 0
        tokens: list[int | str] = []
        while start < len(pieces):
            token: int | str = pieces[start]
            stop = end = start + 1
            while end <= len(pieces) and pieces[start:end] in self._prefixes:
                if pieces[start:end] in self._ids:
                    token, stop = self._ids[pieces[start:end]], end
                end += 1
            if pieces[start] in self._amounts and not (start and self._numbers(pieces[start - 1])):
                token = self._amounts[pieces[start]]
            tokens.append(token)
            start = stop
        return tokens

    def _numbers(self, piece: str) -> bool:
        """Return whether a number after this piece is part of a name."""
        numbered = self.vocabulary.numbered
        is_rare_word = words.is_word(piece) and (piece,) not in self._ids
        return piece in numbered or (is_rare_word and bool(numbered))
