"""Decides which words may stand around an answer's value, as "It is" does in "It is 5".

This is an allowlist, since no list could hold every way to deny or to hedge. A word may frame the
value if it is a linking word, or if the question has it. Any other word makes the answer wrong.
"""

from functools import lru_cache
from itertools import pairwise

import regex

from maskworld_envs.tools.answers.tokens import Tokens, tokens_of
from maskworld_envs.tools.naming import singular


def _words(*texts: str) -> frozenset[str]:
    return frozenset(tokens_of(" ".join(texts)))


_VERBS = _words(
    ": s is are was were be been has have had comes equals found called named titled",
    "sent spent paid received got cost costs",
    "ist sind war hat haben gibt beträgt lautet est sont son es hay tiene está è sono ha é são há",
    "tem zijn jest это هو هي 是为有在 は 은",
)
_PREPOSITIONS = _words("the in on at to for from by with am um im à au en le la el в")
_LINKING_WORDS = _VERBS | _PREPOSITIONS
_LINKING_WORDS |= _words(
    "it its that this there they he she you your their his her we i my a an of as answer final",
    "result total altogether exactly currently now number value amount count",
    "das der die sie er antwort insgesamt c ce il elle y les l réponse los las respuesta ci",
    "risposta resposta het antwoord odpowiedź ответ всего الجواب 答案共总这它 答え 정답",
)
POLITE_ENDINGS = tuple(map(tokens_of, ("です", "입니다", "है")))
"""Languages that put the verb last say "it is" after the value."""

_QUALIFIERS = _words(
    "no not t never none neither nor cannot without except excluding but other than instead unless",
    "wrong incorrect false or either maybe perhaps possibly probably might could may if whether",
    "roughly approximately nearly almost plus times half twice double dozen hundred thousand",
    "million billion k m",
    "nicht kein keine keinen nie ohne außer oder vielleicht etwa mehr weniger über unter vor nach",
    "ne n pas non jamais sans sauf ou environ moins avant après ni nunca sin o más menos não sem",
    "mais né senza più meno niet geen inte ikke ei nem nu lub değil yok veya tidak bukan không",
    "не нет ни без кроме или около более менее больше меньше δεν όχι لا ليس ليست غير أو לא नहीं या",
    "不没沒非无無未否别或约約多少万萬千百亿億负負前后後 안않없못아또만천백억",
)
"""These deny, hedge or rescale a value, so they may not frame it even if the question has them."""
_BOUNDS = _words(
    "about around least most more less fewer over under above below before after since until",
    "between up",
)
"""These may only repeat a phrase of the question: "most played" is no hedge, but "at most" is."""
_INFLECTION = regex.compile(r"(?<=...)(?:ed|ing|e)$")
_MAX_LEAD_IN = 40
_WHOLE_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\d]+|[\p{Han}\p{Hangul}]")


class Frame:
    """The words that may stand around the answer to one question."""

    def __init__(self, question: str) -> None:
        tokens = tokens_of(question)
        self._words = {_stem(token) for token in tokens if _WHOLE_WORD.fullmatch(token)}
        self._pairs: set[Tokens] = set(pairwise(tokens))

    def allows(self, tokens: Tokens, at: int) -> bool:
        """Return whether the token at this place may be part of the frame."""
        token = tokens[at]
        if token in _LINKING_WORDS or self.is_label(tokens, at):
            return True
        if token in _BOUNDS:
            phrase = tokens[at : at + 2]
            return phrase in self._pairs and phrase[1].isalpha() and phrase[1] not in _LINKING_WORDS
        return token not in _QUALIFIERS and _stem(token) in self._words

    def is_label(self, tokens: Tokens, at: int) -> bool:
        """Return whether this number only names a thing as the question does: "ticket 5"."""
        if not at or not tokens[at].isdigit():
            return False
        word = tokens[at - 1]
        return word.isalpha() and word not in _LINKING_WORDS and (word, tokens[at]) in self._pairs

    def endings(self, tokens: Tokens) -> list[Tokens]:
        """Return the tokens, and what is left of them after each lead-in such as "The room is"."""
        found = [tokens]
        for at, token in enumerate(tokens[:_MAX_LEAD_IN]):
            if not self.allows(tokens, at):
                break
            lead_in = set(tokens[: at + 1])
            # A lead-in without a verb could be a first guess, as in "A B".
            is_a_clause = token in _LINKING_WORDS and not lead_in.isdisjoint(_VERBS)
            if is_a_clause or lead_in <= _PREPOSITIONS:
                found.append(tokens[at + 1 :])
        return found


def _stem(word: str) -> str:
    return _INFLECTION.sub("", singular(word))


@lru_cache(maxsize=64)
def frame_of(question: str) -> Frame:
    return Frame(question)
