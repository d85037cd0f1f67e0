"""Holds what English and common API conventions say about the names of tools and fields."""

import functools
import re
from collections.abc import Iterable

_IRREGULAR_PLURALS = {
    "aliases": "alias",
    "analyses": "analysis",
    "children": "child",
    "indices": "index",
    "people": "person",
    "quizzes": "quiz",
    "shelves": "shelf",
    **{word: word for word in ("alias", "canvas", "news", "series", "species")},
}
_ENDS_IN_E = re.compile(
    r"(?:movie|cookie|calorie|selfie|zombie|smoothie|cache|niche|[ao]use|\b(?:tie|pie|use))s\Z"
)
"""This matches the plurals that the rules for `-ies` and `-es` would cut too short."""


def words_of(name: str) -> list[str]:
    """Split a name into words. `pedalPosition`, `pedal_position` and `pedal-position` agree."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


@functools.lru_cache(1024)
def singular(noun: str) -> str:
    if noun in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[noun]
    if _ENDS_IN_E.search(noun):
        return noun[:-1]
    if noun.endswith("ies"):
        return noun[:-3] + "y"
    if noun.endswith(("sses", "xes", "ches", "shes", "uses")):
        return noun[:-2]
    return noun if noun.endswith(("ss", "us", "is")) else noun.removesuffix("s") or noun


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


CREATE_VERBS = word_set(
    "create add new post place insert register send book schedule write save make"
)
GET_VERBS = word_set("get read show fetch retrieve view describe info lookup")
LIST_VERBS = word_set("list search find query browse")
UPDATE_VERBS = word_set("update edit modify amend set patch rename change put move upsert")
DELETE_VERBS = word_set("delete remove destroy erase")
STATE_VERBS: dict[str, tuple[str, bool]] = {
    **{
        verb: (verb.removesuffix("e") + "ed", True)
        for verb in sorted(
            word_set(
                "accept approve archive block close complete confirm decline dismiss enable follow "
                "like lock merge mute pause publish refund reject resolve revoke subscribe suspend "
                "trash verify"
            )
        )
    },
    "activate": ("active", True),
    "ban": ("banned", True),
    "cancel": ("cancelled", True),
    "deactivate": ("active", False),
    "disable": ("enabled", False),
    "flag": ("flagged", True),
    "pin": ("pinned", True),
    "reopen": ("closed", False),
    "resume": ("paused", False),
    "star": ("starred", True),
    "submit": ("submitted", True),
    "verify": ("verified", True),
}
"""This maps each verb that switches a record's state to the flag that it sets, and its value."""
STATE_VERBS |= {f"un{verb}": (flag, False) for verb, (flag, on) in STATE_VERBS.items() if on}
VERBS = CREATE_VERBS | GET_VERBS | LIST_VERBS | UPDATE_VERBS | DELETE_VERBS | set(STATE_VERBS)

QUERY_ARGUMENTS = ("query", "q", "search", "keyword", "keywords", "search_term", "searchTerm")
PAGE_SIZE_ARGUMENTS = (
    *("page_size", "per_page", "pageSize", "perPage", "limit", "max_results", "maxResults"),
)
ID_WORDS = word_set("id ids uuid guid sid gid key sha ts number")
STATUS_WORDS = word_set("status state")
_SECRET_WORDS = word_set("password token secret apikey authorization credential credentials")
_TITLE_WORDS = ("title", "name", "subject", "summary", "username", "filename", "content", "text")
_ACRONYMS = {"id": "ID", "ids": "IDs", "url": "URL", "urls": "URLs"}
_QUOTED = re.compile(r"""(?<!\w)["'`]([^"'`,]{1,40})["'`]""")
_TYPE_SUFFIXES = word_set("string str")


def last_word(name: str) -> str:
    return (words_of(name) or [""])[-1]


def label(name: str) -> str:
    """Return a field's name as people say it: `photoUrls` is "photo URLs"."""
    words = words_of(name) if name.isascii() else name.split("_")
    if len(words) > 1 and words[-1] in _TYPE_SUFFIXES:
        words = ["due", "date"] if words[0] == "due" else words[:-1]
    return " ".join(_ACRONYMS.get(word, word) for word in dict.fromkeys(words)) or name


def plural(noun: str) -> str:
    if noun in ("news", "series", "species"):
        return noun
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return f"{noun[:-1]}ies"
    return noun + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def is_id(name: str) -> bool:
    return last_word(name) in ID_WORDS and words_of(name)[0] != "phone"


def is_secret(name: str) -> bool:
    words = words_of(name)
    return words[-2:] == ["api", "key"] or bool(_SECRET_WORDS.intersection(words))


def options_in(text: str) -> list[str]:
    """Return the values that a text lists, either in quotes or after a colon or "one of"."""
    if quoted := _QUOTED.findall(text):
        return list(dict.fromkeys(quoted))
    _, *tails = re.split(r": |\bone of ", text)
    return re.split(r",? or |, ", tails[-1].strip(" .")) if tails else []


def title_field(noun: str, fields: Iterable[str]) -> str | None:
    """Return the field by which people know a record, such as `title` or `event_name`."""
    by_words = {tuple(words_of(field)): field for field in fields}
    for word in _TITLE_WORDS:
        for words in ((word,), (last_word(noun), word)):
            if words in by_words:
                return by_words[words]
    return None
