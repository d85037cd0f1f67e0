"""Holds the English and the API conventions that guide induction where the logs are silent."""

import keyword
import re
from functools import lru_cache
from typing import Literal

from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.spec.functions import PURE
from maskworld_envs.tools.verbs import VERBS, Effect

Verb = Literal["read", "create", "update", "delete", "act"]

_COARSER: dict[Effect, Verb] = {
    "get": "read",
    "list": "read",
    "switch": "act",
    "create": "create",
    "update": "update",
    "delete": "delete",
}
_VERBS = {word: _COARSER[meaning.effect] for word, meaning in VERBS.items()}
# Either may only set a status. Induction tries the stronger effect, which the logs can refute.
_VERBS |= {"submit": "create", "cancel": "delete"}
_PHRASAL_VERB = re.compile(r"\b(check|log) (in|out)\b")
_ID_WORDS = {"id", "uuid", "key", "number", "code", "sku", "slug", "symbol", "username", "token"}
_FILLERS = {"by", "for", "of", "to", "from", "all", "a", "the", "detail", "info", "information"}
_FILLERS |= {"most", "recent", "latest"}
_QUALIFIER = re.compile(r"_(?:by|in|of|to|from|for)_|By(?=[A-Z])")
_RESERVED = {"args", "it", "item", "index", "x", "y", "z", "before", "calls", "found", "shown"}
_RESERVED |= {"true", "false", "null"}

NEW = "new_"
"""This starts the name of a value that a write stores."""
ERROR_KEYS = ("error", "errors", "exception", "error_message")
MESSAGE_KEYS = ("message", "msg", "detail", "reason")
ACKNOWLEDGEMENT_KEYS = frozenset({*MESSAGE_KEYS, "success", "ok"})
PROSE_FIELDS = frozenset({"body", "text", "message", "content", "comment"})
ENVELOPES = frozenset({"data", "result", "item", "output", "record"})
SIZE_WORDS = frozenset({"limit", "size", "per", "count", "top", "max", "n", "k"})
LOWER_BOUNDS = frozenset({"min", "from", "after", "since", "start"})
UPPER_BOUNDS = frozenset({"max", "to", "before", "until", "end"})
ERROR = re.compile(
    r"\b(\w*error|\w*exception|failed|invalid|unknown|cannot|can't|unable|denied|forbidden|insufficient"
    r"|unauthori[sz]ed|missing|required|must|already|expired|no such|does not|doesn't|is not"
    r"|not (found|provided|valid|allowed|enough|available|supported|exist|specified|given)"
    r"|no [\w ]{1,30} (provided|given|specified))\b",
    re.IGNORECASE,
)
SUCCESS = re.compile(r"\bsuccess(ful(ly)?)?\b", re.IGNORECASE)
NOT_FOUND = re.compile(
    r"not (found|available)|no such|does( not|n't) exist|there is no|unknown", re.IGNORECASE
)
STATED_LIMIT = re.compile(r"\b(?:up to|at most|maximum of|top|first) (\d{1,4})\b", re.I)
NO_RESULTS = re.compile(r"\bno [\w ]{0,30}(found|results?|match\w*)|\bnothing\b", re.IGNORECASE)


@lru_cache(65536)
def stems(text: str) -> tuple[str, ...]:
    return tuple(singular(word) for word in words_of(text))


def verb_of(tool: str, description: str = "") -> Verb | None:
    """Guess what a tool does from its name, or else from the first word of its description."""
    words = _PHRASAL_VERB.sub(r"\1\2", " ".join(words_of(_local_name(tool)))).split()
    words += ["get" if word == "return" else word for word in stems(description)[:1]]
    return next((_VERBS[word] for word in words if word in _VERBS), None)


def noun_of(tool: str) -> str:
    """Return what a tool is about: `shop.get_order_details` and `orders_get` both give `order`."""
    words = words_of(_QUALIFIER.split(_local_name(tool))[0])
    at = next((index for index, word in enumerate(words) if word in _VERBS), -1)
    after, before = words[at + 1 :], words[: max(at, 0)]
    rest = [w for w in map(singular, after) if w not in _FILLERS] or list(map(singular, before))
    return "_".join(rest) or "record"


def verb_in(tool: str) -> str | None:
    return next((word for word in words_of(_local_name(tool)) if word in _VERBS), None)


def past_tense(verb: str) -> str:
    """Return the past tense that the verb has if it is regular."""
    return verb.removesuffix("e") + "ed"


def is_id_name(name: str) -> bool:
    return bool(_ID_WORDS & set(stems(name)[-1:]))


def is_credential(name: str) -> bool:
    return "token" in stems(name) or stems(name) in (("session", "id"), ("api", "key"))


def identifier(text: str, taken: set[str]) -> str:
    """Return a name for expressions that is like `text`, and not yet taken."""
    name = "_".join(words_of(text)) or "value"
    if name[0].isdigit() or keyword.iskeyword(name) or name in _RESERVED or name in PURE:
        name = f"the_{name}"
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _local_name(tool: str) -> str:
    return re.split(r"\.|__|/", tool)[-1]
