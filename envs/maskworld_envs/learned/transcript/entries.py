"""Reads text as entries: names and their amounts, each with the role that it has in its step.

In the step "take 3 wood from the barn", the entries are 3 wood in the role `take: take #`, and the
barn in the role `take: take from the`. A role has the action's verb, `:` for the action or `>` for
its reply, the last fixed words of the sentence, and `#` if an amount is stated. If the sentence has
no fixed words yet, the role has those of the sentence before, and `^`. An amount that
an action only implies has `*` after the verb, and then the role in which it was stated.
"""

import copy
import functools
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from maskworld_envs.learned.transcript.tokenizer import FIRST_END, Name, Tokenizer
from maskworld_envs.learned.transcript.words import WORD

ROLE_WORDS = 3
PRICE = "$"
"""This marks the role of an amount that was stated of an action's subject, as a price is."""
_SENTENCE_END = re.compile(r"\n|[.!?](?:\s|$)")


class Entry(NamedTuple):
    role: str
    name: Name
    amount: int = 1

    @property
    def is_counted(self) -> bool:
        return self.role.endswith("#")


class _Phrase(NamedTuple):
    ends_sentence: bool
    words: tuple[str, ...]
    """These are its words after the last end of a sentence."""
    heading: tuple[str, ...]
    """These are its last words before that end."""
    is_bare: bool
    """Whether it has no punctuation, and so can link an amount to a name, as "sacks of" does."""


class _Lexicon(NamedTuple):
    phrases: list[_Phrase]
    stems: dict[int, int]


@functools.lru_cache(16)
def _lexicon(tokenizer: Tokenizer) -> _Lexicon:
    phrases = []
    for text in tokenizer.texts[: tokenizer.first_amount]:
        *earlier, last = _SENTENCE_END.split(text)
        is_bare = text.replace(" ", "").isalnum()
        heading = next(filter(None, map(WORD.findall, reversed(earlier))), [])
        phrases.append(_Phrase(bool(earlier), tuple(WORD.findall(last)), tuple(heading), is_bare))
    ids = {name: n for n, name in enumerate(tokenizer.vocabulary.names, tokenizer.first_name)}
    stems = {ids[form]: ids[stem] for form, stem in tokenizer.vocabulary.stems.items()}
    return _Lexicon(phrases, stems)


class EntryReader:
    """This reads one action, reply or opening, token by token.

    An amount belongs to the name after it, or else to the latest name, which is the `subject`.
    """

    def __init__(self, tokenizer: Tokenizer, prefix: str, subject: Name = ()) -> None:
        self._tokenizer, self._prefix, self.subject = tokenizer, prefix, subject
        self._phrases, self._stems = _lexicon(tokenizer)
        self.name: Name = ()
        """This is as much of the current name as has been read."""
        self.sentence = 0
        self.heading = self._role = prefix
        """The heading is the role of the sentence's first entry."""
        self._words: tuple[str, ...] = ()
        self._amount: int | None = None
        self._starts_sentence = self._has_no_entry = True
        self._follows_name = False

    @property
    def pending(self) -> Entry | None:
        """Return the entry that would be complete if the text ended here."""
        if self._amount is not None:
            return Entry(f"{self._role} #", self.name or self.subject, self._amount)
        return Entry(self._role, self.name) if self.name else None

    def feed(self, token: int) -> Entry | None:
        """Read a token, and return the entry that it completes, if any."""
        if token >= self._tokenizer.first_name:
            self.name += (self._stems.get(token, token),)
            return None
        is_amount = token >= self._tokenizer.first_amount
        awaits_name = self._amount is not None and not self.name and not self._follows_name
        if awaits_name and not is_amount and self._phrases[token].is_bare:
            return None
        is_label = self._has_no_entry and self._amount is None and bool(self.name)
        if entry := self.pending:
            self._follows_name = self._amount is None
            self.subject, self.name, self._amount, self._has_no_entry = entry.name, (), None, False
        if is_amount:
            self._amount = token - self._tokenizer.first_amount
        elif is_label and self._tokenizer.texts[token].strip() == ":":
            # In "barn: wood, stone", the barn must not have the role of what it holds.
            self._read_phrase(_Phrase(False, (":",), (), False))
        else:
            self._read_phrase(self._phrases[token])
        return entry

    def _read_phrase(self, phrase: _Phrase) -> None:
        if phrase.ends_sentence:
            self.sentence += 1
            # The lines of a list keep the words of its heading.
            self._starts_sentence, self._words = True, phrase.heading or self._words
            self._role = " ".join((self._prefix, *self._words[-ROLE_WORDS:], "^"))
            if phrase.heading:
                self.heading = self._role
        if phrase.ends_sentence or sum(map(len, phrase.words)) > 1:  # But not at "wood x3".
            self._follows_name = False
        if not phrase.words:
            return
        if self._starts_sentence:
            self._words, self._starts_sentence, self._has_no_entry = (), False, True
        earlier = (word for word in self._words if word not in phrase.words)
        self._words = (*earlier, *phrase.words)
        self._role = " ".join((self._prefix, *self._words[-ROLE_WORDS:]))
        if self._has_no_entry:
            self.heading = self._role


def read_sentences(reader: EntryReader, tokens: Sequence[int]) -> list[list[Entry]]:
    """Return the entries of each sentence that has any."""
    sentences: dict[int, list[Entry]] = {}
    for token in (*tokens, FIRST_END):
        sentence = reader.sentence
        if entry := reader.feed(token):
            sentences.setdefault(sentence, []).append(entry)
    return list(sentences.values())


def read_entries(reader: EntryReader, tokens: Sequence[int]) -> list[Entry]:
    return list(filter(None, map(reader.feed, (*tokens, FIRST_END))))


class Posting(NamedTuple):
    """A posting is what an action would write to the registers, if it were accepted."""

    verb: str
    stated: list[Entry]
    derived: list[Entry]
    """These are what the action implies without saying so, such as the price of what it buys."""

    @property
    def entries(self) -> list[Entry]:
        return self.stated + self.derived

    @property
    def subject(self) -> Entry:
        """Return the action's first entry, with the first amount that is stated for its name."""
        first = self.stated[0] if self.stated else Entry("", ())
        return next((e for e in self.stated if e.name == first.name and e.is_counted), first)

    @property
    def key(self) -> str:
        """Return the action's key in `Vocabulary.implied`."""
        return " ".join((self.verb, *map(str, self.subject.name)))

    @staticmethod
    def derived_role(verb: str, source: str) -> str:
        return f"{verb}* {source}"


class Journal:
    """A journal reads an episode's steps as entries, and remembers what was said of each name."""

    def __init__(self, tokenizer: Tokenizer, opening: Sequence[int]) -> None:
        self._tokenizer = tokenizer
        self.opening = read_sentences(EntryReader(tokenizer, ">"), opening)
        self.lines: dict[Name, list[list[Entry]]] = {}
        """The opening's sentences with several entries are keyed by their first name."""
        self.roles: dict[Name, dict[str, int]] = {}
        """Each name has the roles in which it has occurred, with its latest amount in each."""
        for sentence in self.opening:
            self._note(sentence)
            if len(sentence) > 1:
                self.lines.setdefault(sentence[0].name, []).append(sentence)
        for sentence in self.opening:
            if len(sentence) == 1:
                self.record(sentence)

    def copy(self) -> Self:
        other = copy.copy(self)
        other.roles = self.roles.copy()
        return other

    def record(self, entries: Sequence[Entry]) -> None:
        """Note an accepted step. It recalls the opening's lines about its names, as a visit would.

        So of a thing's prices in several towns, the one that counts is that of the latest town.
        """
        for name in dict.fromkeys(entry.name for entry in entries):
            for line in self.lines.get(name, ()):
                self._note(line)
        self._note(entries)

    def _note(self, entries: Sequence[Entry]) -> None:
        for role, name, amount in entries:
            self.roles[name] = self.roles.get(name, {}) | {role: amount}

    def posting(self, action: Sequence[int]) -> Posting:
        """Read an action. Amounts that were stated of its subject are multiplied by its own."""
        tokenizer = self._tokenizer
        has_verb = bool(action) and action[0] < tokenizer.first_amount
        verb = tokenizer.texts[action[0]].partition(" ")[0] if has_verb else ""
        posting = Posting(verb, read_entries(EntryReader(tokenizer, f"{verb}:"), action), [])
        _, subject, times = posting.subject
        known = list(tokenizer.vocabulary.implied.get(posting.key, ()))
        for role, amount in self.roles.get(subject, {}).items() if subject else ():
            if role.endswith("#") and ">" in role and not role.startswith(f"{verb}>"):
                known.append((f"{PRICE}{role}", subject, amount))
        if len({entry.name for entry in posting.stated}) == 1 and subject in self.lines:
            known += (e for e in self.lines[subject][0] if e.is_counted and e.name != subject)
        for role, name, amount in known:
            posting.derived.append(Entry(Posting.derived_role(verb, role), name, amount * times))
        return posting

    def reply_reader(self, posting: Posting) -> EntryReader:
        return EntryReader(self._tokenizer, f"{posting.verb}>", posting.subject.name)

    def lists(self, posting: Posting, reply: Sequence[int]) -> dict[str, list[Name]]:
        """Return the different names under each heading of a reply, in order."""
        reader, found = self.reply_reader(posting), dict[str, dict[Name, None]]()
        for token in reply:
            heading = reader.heading
            if (entry := reader.feed(token)) and entry.name:
                found.setdefault(heading, {})[entry.name] = None
        return {heading: list(names) for heading, names in found.items()}
