"""Seeded values that read like what people put into an app: titles, notes, dates and labels.

Drafted specs fill their records with these. Any other field falls back to `invention.invent`.
"""

import random
from typing import Any

from maskworld_envs.tools.naming import singular, word_set, words_of
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.schemas.normalising import OMITTED, Schema, plain
from maskworld_envs.tools.schemas.validation import Validator


def _words(text: str) -> list[str]:
    return sorted(word_set(text))


_ACTIONS = _words("Review Update Draft Check Prepare Send Finish Plan Share Fix Print Simplify")
_QUALIFIERS = _words(
    "annual weekly spring autumn office travel launch training support sales design hiring billing "
    "security partner holiday marketing research onboarding website"
)
_TOPICS = _words(
    "budget report schedule checklist survey contract roadmap newsletter handbook proposal agenda "
    "forecast guide poster inventory summary"
)
_SENTENCES = (
    "{person} needs the {topic} first",
    "Ask {person} about the {topic}",
    "Waiting for the {topic} from {person}",
    "{person} has the latest {topic}",
    "Discuss the {topic} with {person}",
    "See the {topic} for details",
)
_LABELS = _words("urgent featured seasonal new popular internal premium local classic trial")
_DAYS = _words("Monday Tuesday Wednesday Thursday Friday Saturday Sunday")
_MONTHS = _words("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec")
_PEOPLE = word_set(
    "user customer contact member person employee author client patient student guest owner "
    "collaborator lead candidate passenger"
)
_ANIMALS = word_set("pet animal dog cat horse")
_CHORES = word_set("task todo issue ticket reminder card request bug story")
_SLUGS = word_set("repo repository branch channel slug ref base head bucket namespace workspace")
_ACCOUNTS = word_set("assignee reviewer login org organization")
_SHORT_LABELS = word_set("tag label category type kind group")
_PROSE = word_set("description body text content comment note message reason detail purpose topic")
_CONSTRAINTS = {"enum", "const", "pattern", OMITTED}


def realistic(schema: Schema, noun: str, field: str, rng: random.Random) -> Any:
    """Return a value that fits `schema`, for the `field` of a record that is a `noun`."""
    value = _draw(plain(schema), noun, field, rng)
    return value if Validator(schema).is_valid(value) else invent(schema, field, rng)


def _draw(schema: Schema, noun: str, field: str, rng: random.Random) -> Any:
    kind = schema.get("type", "string")
    if schema.keys() & _CONSTRAINTS or (kind == "string" and "format" in schema):
        return invent(schema, field, rng)
    if kind == "array" and isinstance(items := schema.get("items", {}), dict):
        return [_draw(plain(items), noun, singular(field), rng)]
    if kind == "object" and schema.get("properties"):
        parts = {name: plain(part) for name, part in schema["properties"].items()}
        return {n: _draw(part, field, n, rng) for n, part in parts.items() if OMITTED not in part}
    if kind == "string":
        return _text(noun, field, rng) or invent(schema, field, rng)
    if kind in ("integer", "number") and {"status", "state"} & set(words_of(field)):
        return rng.randint(1, 3)
    if kind == "number" and not {"price", "amount", "cost", "total"} & set(words_of(field)):
        return invent(schema | {"type": "integer"}, field, rng)
    return invent(schema, field, rng)


def _text(noun: str, field: str, rng: random.Random) -> str | None:
    """Return a text that suits the field's name, or None if the name suggests nothing."""
    words = [singular(word) for word in words_of(field)] or [""]
    nouns = [singular(word) for word in words_of(noun)] or [""]
    head, owner = words[-1], (words[-2] if len(words) > 1 else nouns[-1])
    topic = f"{rng.choice(_QUALIFIERS)} {rng.choice(_TOPICS)}"
    is_formal_time = head == "date" or head.endswith("time")
    if words[0] in ("due", "deadline") and not is_formal_time:
        date = f"{rng.choice(_MONTHS)} {rng.randint(1, 28)}"
        return rng.choice(("tomorrow", f"next {rng.choice(_DAYS)}", date, date))
    if head in ("name", "title", "subject", "summary") or (head == "content" and owner in _CHORES):
        return _name(owner, topic, rng)
    if head in _PROSE:
        person = invent({}, "first_name", rng)
        return rng.choice(_SENTENCES).format(person=person, topic=topic)
    if head in _SLUGS:
        return topic.replace(" ", "-")
    if head in _SHORT_LABELS:
        return rng.choice(_LABELS)
    if head in _ACCOUNTS:
        return str(invent({}, "username", rng))
    if head in ("recipient", "to", "cc", "attendee"):
        return str(invent({}, "email", rng))
    if head in ("path", "filename"):
        return f"{topic.replace(' ', '-')}.md"
    if head in ("start", "end"):
        return str(invent({}, "time", rng))
    return None


def _name(owner: str, topic: str, rng: random.Random) -> str | None:
    """Return a name or title for a thing of the kind `owner`, or None to leave it to `invent`."""
    if owner in ("first", "last", "full", "file", "company", "city") or owner in _PEOPLE:
        return None  # `invent` knows these.
    if owner in _ANIMALS:
        return str(invent({}, "first_name", rng))
    if owner in _CHORES:
        return f"{rng.choice(_ACTIONS)} the {topic}"
    if owner in _SHORT_LABELS:
        return rng.choice(_LABELS)
    return topic.replace(" ", "-") if owner in _SLUGS else topic.capitalize()
