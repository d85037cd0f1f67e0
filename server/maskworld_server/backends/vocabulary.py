"""Tokenises text for small models, as whole phrases, slots for names, and bytes for the rest.

A subword tokenizer would have the model spell out `butterknife 12`, which a model this small gets
wrong on names that it never met. Here each distinct name in a request takes the next free slot, and
the slot turns back into the name on the way out.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from maskworld_envs import Context, Name, Text

MASK, END, PAD, REPLY, NEWLINE = range(5)
FIRST_SLOT = 5
SLOTS = 96
FIRST_BYTE = FIRST_SLOT + SLOTS
FIRST_PHRASE = FIRST_BYTE + 256

_LINES_PER_OCCURRENCE = 8000  # A phrase or word gets a token if it occurs at least this often.
_WORD = re.compile(r"\w+|\W")


class Vocabulary:
    def __init__(self, phrases: Sequence[str]) -> None:
        self.phrases = list(phrases)
        self.ids = {phrase: FIRST_PHRASE + index for index, phrase in enumerate(phrases)}

    def __len__(self) -> int:
        return FIRST_PHRASE + len(self.phrases)

    @classmethod
    def learn(cls, contexts: Iterable[Context], replies: Iterable[Text]) -> "Vocabulary":
        """Collect every phrase of the replies, and the common phrases and words of the contexts."""
        said = {part for reply in replies for part in reply if not isinstance(part, Name)}
        lines = [line for context in contexts for line in _lines(context)]
        read = Counter(part for line in lines for part in line if not isinstance(part, Name))
        often = max(2, len(lines) // _LINES_PER_OCCURRENCE)
        words = Counter(w for part, n in read.items() if n < often for w in _WORD.findall(part) * n)
        common = {part for part, count in (read + words).items() if count >= often}
        return cls(sorted((said | common) - {""}))


class Codebook:
    """Encodes and decodes one request, and remembers which name took which slot."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.slots: dict[str, int] = {}

    def prompt(self, context: Context) -> tuple[list[int], list[int]]:
        """Return the tokens and their positions. A reply's positions restart at the last record.

        That puts each item of a list at a fixed distance from its copy, however long the list is.
        """
        tokens: list[int] = []
        for line in _lines(context):
            last_record = len(tokens)
            tokens += self.encode(line)
            tokens.append(NEWLINE)
        tokens[-1] = REPLY
        return tokens, [*range(len(tokens) - 1), last_record]

    def encode(self, text: Iterable[str], *, new_slots: bool = True) -> list[int]:
        """Encode text. Without `new_slots`, names that the prompt lacks are spelt in bytes."""
        ids, tokens = self.vocabulary.ids, []
        for part in text:
            if isinstance(part, Name):
                tokens += self._literal(part, new_slots)
            elif part in ids:
                tokens.append(ids[part])
            else:
                for word in _WORD.findall(part):
                    tokens += [ids[word]] if word in ids else self._literal(word, new_slots)
        return tokens

    def decode(self, tokens: Iterable[int]) -> str:
        names, phrases = list(self.slots), self.vocabulary.phrases
        raw = bytearray()
        for token in tokens:
            if token >= FIRST_PHRASE:
                raw += phrases[token - FIRST_PHRASE].encode()
            elif token >= FIRST_BYTE:
                raw.append(token - FIRST_BYTE)
            elif token >= FIRST_SLOT:
                slot = token - FIRST_SLOT
                raw += (names[slot] if slot < len(names) else "\ufffd").encode(errors="replace")
        return raw.decode(errors="replace")

    def _literal(self, text: str, new_slots: bool) -> list[int]:
        if text not in self.slots and new_slots and len(self.slots) < SLOTS:
            self.slots[text] = FIRST_SLOT + len(self.slots)
        if text in self.slots:
            return [self.slots[text]]
        return [FIRST_BYTE + byte for byte in text.encode(errors="replace")]


def _lines(context: Context) -> list[Text]:
    steering = []
    if context.style != "canonical":
        steering.append(f"style: {context.style}")
    if context.noisy:
        steering.append("add a detail")
    if context.fault is not None:
        steering.append(f"fault: {context.fault}")
    return [(*steering, *context.action), *context.state]
