"""Tells what a message asks, and what it is about. These rules choose the user's next words.

No reward reads them. Question marks count in any script, and the keywords are English.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence

from maskworld_envs.tools.naming import singular, word_set

MAX_CHARS = 4000
"""A longer message is searched for a question only in this many of its last characters."""

_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n+")  # noqa: RUF001
_QUESTION_MARK = re.compile("[?？؟¿՞፧⁇⁈⁉\N{GREEK QUESTION MARK}]")  # noqa: RUF001
_REQUEST = re.compile(
    r"\b(?:reply|say|type|answer) (?:with )?\W?yes\b|\bto (?:confirm|proceed)\b"
    r"|\b(?:please|kindly) (?:\w+ ){0,2}?(?:provide|confirm|specify|share|tell|give|send|choose"
    r"|select|verify|clarify|reply|let me know)|\bi(?:'ll| will| would)? (?:\w+ )?need (?:your|you"
    r"|the|to know|a|some)\b|\blet me know (?:if you(?:'d| would| wish| want)|wh|how|your|the)",
    re.I,
)
_COURTESY = re.compile(
    r"anything (?:else|more)|(?:further|other|more|additional|any) (?:assistance|questions?|help)"
    r"|feel free|else (?:can|may) i",
    re.I,
)
_CONFIRMATION = re.compile(
    r"\b(?:confirm|proceed|go ahead|shall i|should i|would you like|do you want|are you sure"
    r"|(?:reply|say|type|answer) (?:with )?\W?yes|is (?:that|this) (?:ok|okay|correct|right))\b",
    re.I,
)
_ACKNOWLEDGEMENT = re.compile(
    r"\W*(?:yes|yeah|yep|sure|ok|okay|alright|great|perfect|thanks?|no|that's|that is|please go"
    r"|please proceed|go ahead|i understand|i appreciate|i confirm|sounds)\b",
    re.I,
)
_WISH = re.compile(
    r"\?|\b(?:also|but|instead|however|though|actually|i(?:'d| would) (?:like|prefer|rather)"
    r"|i (?:\w+ )?(?:want|need) (?:to|a|an|the|my))\b",
    re.I,
)
_FAREWELL = re.compile(
    r"\b(?:welcome|goodbye|bye|take care|safe \w+|have an? \w+ (?:day|trip|evening))\b", re.I
)
_IDENTIFIER = re.compile(r"[\w#][\w@.#-]*\w")
_STOP_WORDS = word_set(
    "a an and any are as at be but by can could do for from have help i if in is it know let like "
    "ll me my need of on or please provide so that the thank this to what will with would you "
    "your"
)


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text.strip()) if sentence]


def question_in(message: str) -> str:
    """Return the message from its first question or request on, or "" if it asks for nothing.

    A courtesy such as "Is there anything else?" is no question.
    """
    parts = [part for part in sentences(_plain(message[-MAX_CHARS:])) if not _is_courtesy(part)]
    for index, part in enumerate(parts):
        if has_question_mark(part) or _REQUEST.search(part):
            return " ".join(parts[index:])
    return ""


def has_question_mark(text: str) -> bool:
    return bool(_QUESTION_MARK.search(text))


def asks_to_confirm(question: str) -> bool:
    return bool(_CONFIRMATION.search(question))


def is_acknowledgement(turn: str) -> bool:
    """Return whether a user's turn only agrees or thanks, and brings up nothing new."""
    turn = _plain(turn)
    return bool(_ACKNOWLEDGEMENT.match(turn)) and not _WISH.search(turn)


def is_farewell(message: str) -> bool:
    return bool(_FAREWELL.search(message[-MAX_CHARS:]))


def identifiers_in(text: str) -> list[str]:
    """Return the ids, codes and email addresses, which a paraphrase must keep letter for letter."""
    found = _IDENTIFIER.findall(text)
    return list(dict.fromkeys(word for word in found if _is_identifier(word)))


def similarities(query: str, documents: Sequence[str]) -> list[float]:
    """Return the TF-IDF cosine similarity of `query` to each document, counting a term once."""
    wanted, bags = _terms(query), list(map(_terms, documents))
    frequency = Counter(term for bag in bags for term in bag)

    def weight(terms: set[str]) -> float:
        idfs = (1 + math.log((1 + len(bags)) / (1 + frequency[term])) for term in terms)
        return math.fsum(idf**2 for idf in idfs)  # `fsum` does not depend on the set's order.

    return [weight(wanted & bag) / (math.sqrt(weight(wanted) * weight(bag)) or 1) for bag in bags]


def _is_courtesy(sentence: str) -> bool:
    """Return whether it only offers more help, unlike "Shall I do it, or is there more?"."""
    first_choice = sentence.rpartition(" or ")[0]
    return bool(_COURTESY.search(sentence)) and not asks_to_confirm(first_choice)


def _terms(text: str) -> set[str]:
    """Return the stems of the text's words. A stem is the first six letters of the singular."""
    words = re.findall(r"[^\W_]+", text.casefold())
    return {singular(word)[:6] for word in words if word not in _STOP_WORDS}


def _plain(text: str) -> str:
    return text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _is_identifier(word: str) -> bool:
    if re.fullmatch(r"\d+(?:st|nd|rd|th|[ap]m)", word, re.I):
        return False
    is_code = word.isupper() and word.isalpha() and len(word) >= 5
    is_numbered = len(word) >= 4 and any(map(str.isdigit, word))
    return "@" in word or is_code or is_numbered
