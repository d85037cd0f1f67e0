"""Words requests in English. A text value is quoted, so that it can be copied exactly."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.composing.actions import Action, is_about
from maskworld_envs.tools.naming import label, words_of
from maskworld_envs.tools.state import as_json

_CONTAINERS = naming.word_set(
    "repo repository project workspace org organization team channel folder board branch list "
    "group server guild room calendar database conversation thread"
)
_PREPOSITIONS = {
    **dict.fromkeys(("sender", "from", "origin"), "from"),
    **dict.fromkeys(("recipient", "receiver", "to", "destination"), "to"),
    **dict.fromkeys(("start", "start time"), "starting at"),
    **dict.fromkeys(("end", "end time"), "ending at"),
    **dict.fromkeys(("date", "day"), "dated"),
    "owner": "owned by",
    "author": "by",
    "assignee": "assigned to",
    "assignees": "assigned to",
    "due date": "due",
}
_MESSAGES = naming.word_set("message comment reply tweet post note announcement")
_PEOPLE = naming.word_set("user customer member contact employee client patient student account")
_UNCOUNTABLE = naming.word_set("money cash mail feedback data information stock")
_RANKS = naming.word_set("priority level line number status version page step")
"""A number in such a field is a rank, as in "priority 2", and no amount."""
_QUOTED = re.compile(r'"[^"]*"')
_MAX_CLAUSE_CHARS = 220
_MAX_INLINE_CHARS = 40
_MAX_PLACES = 2
_VERB_PARTICLES = {"reply": "reply to", "comment": "comment on", "subscribe": "subscribe to"}
_FRAMES = ("{}.", "{}.", "Please {}.", "Can you {}?", "Could you {}?", "I need you to {}.")
_FOLLOW_UPS = ("Also, {}.", "Then {}.", "And please {}.", "While you are at it, {}.")


class Phrase(str):
    """A phrase stands for a value, as "the same date as order 7" does. It gets no quotes."""

    __slots__ = ()


class Link(Phrase):
    """A link ties a record to another, as "in channel 3" does."""

    __slots__ = ()


class Fragment(str):
    """A fragment is a few words of a longer text, by which a person remembers it."""

    __slots__ = ()


def spoken(value: Any) -> str:
    match value:
        case Phrase():
            return value
        case str():
            return value if re.fullmatch(r"[1-9][0-9]{0,8}", value) else f'"{value}"'
        case [_, *_] if not any(isinstance(item, dict | list) for item in value):
            return listed([spoken(item) for item in value])
    return as_json(value)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def field_label(noun: str, field: str) -> str:
    """Return a field's name in a sentence about its record. An event's `event_name` is "name"."""
    parent, _, leaf = field.rpartition(".")
    if parent and set(words_of(parent)) <= set(words_of(leaf)):
        field = leaf
    elif naming.singular(parent) != parent:  # As in `prices.economy`.
        field = f"{leaf}_{naming.singular(parent)}"
    return label(field).removeprefix(f"{noun} ").removeprefix("is ")


def described(
    noun: str, values: Mapping[str, Any], title: str | None, *, many: bool = False
) -> str:
    """Return a noun phrase with no article, such as `open ticket titled "Wifi" with priority 2`."""
    adjectives, names, attributes = [], [], []
    relations: list[str] = []
    clauses: list[str] = []
    for field, value in values.items():
        name = field_label(noun, field)
        if isinstance(value, Link):
            relations.append(value)
        elif isinstance(value, Phrase):
            clauses.append(value)
        elif isinstance(value, Fragment):
            subject = "that" if field == title else f"whose {name}"
            clauses.insert(0, f"{subject} mentions {spoken(value)}")
        elif name in naming.STATUS_WORDS and _is_word(value):
            adjectives.append(value)
        elif _is_wording(noun, name):
            clauses.insert(0, f"saying {spoken(value)}")
        elif field == title and name in ("name", "title", "content", "text", "username"):
            verb = {"name": "named ", "title": "titled "}.get(name, "")
            names.append(verb + spoken(value))
        elif name == noun:
            names.append(f"named {spoken(value)}")
        elif name.startswith("from "):
            relations.append(f"from the {name.removeprefix('from ')} {spoken(value)}")
        elif name in _PREPOSITIONS:
            relations.append(f"{_PREPOSITIONS[name]} {spoken(value)}")
        elif name in _CONTAINERS:
            relations.insert(0, f"in the {name} {spoken(value)}")
        elif isinstance(value, bool) and " " not in name:
            adjectives.append(name if value else f"non-{name}")
        else:
            attributes.append(_attribute(name, value))
    head = naming.plural(noun) if many else noun
    details = [f"with {listed(attributes)}"] if attributes else []
    return " ".join([*adjectives, head, *names, *relations, *details, *clauses])


def with_article(phrase: str) -> str:
    if phrase.partition(" ")[0] in _UNCOUNTABLE:
        return phrase
    takes_an = phrase[0] in "aeiou" and not phrase.startswith(("us", "uni"))
    return f"an {phrase}" if takes_an else f"a {phrase}"


def update(
    noun: str, target: str, changes: Mapping[str, Any], title: str | None, rng: random.Random
) -> str:
    """Return a clause that asks for the changes to `target`, such as `mark order 7 as paid`."""
    if len(changes) > 1:
        parts = [f"the {field_label(noun, f)} to {spoken(v)}" for f, v in changes.items()]
        return f"update {target}: set {listed(parts)}"
    [(field, value)] = changes.items()
    name = field_label(noun, field)
    if field == title and name in ("name", "title") and not isinstance(value, Phrase):
        return f"rename {target} to {spoken(value)}"
    if name in naming.STATUS_WORDS and _is_word(value):
        return f"mark {target} as {value}"
    if isinstance(value, bool) and " " not in name:
        return f"mark {target} as {name}" if value else f"mark {target} as not {name}"
    if isinstance(value, bool):
        return f"turn {'on' if value else 'off'} {name} for {target}"
    if isinstance(value, Phrase):
        return f"give {target} {value}"
    verb, its = rng.choice(("change", "set")), "their" if target.startswith("all ") else "its"
    if len(target) > _MAX_INLINE_CHARS:
        return f"find {target} and {verb} {its} {name} to {spoken(value)}"
    return f"{verb} the {name} of {target} to {spoken(value)}"


def verb_phrase(action: Action, noun: str, target: str, role: str) -> str:
    """Make a clause of a tool's action on `target`: `cancel_order` gives "cancel order 7"."""
    verb, thing = _VERB_PARTICLES.get(action.verb, action.verb), action.thing
    others = " ".join(word for word in thing.split() if naming.singular(word) not in words_of(noun))
    ending = f" {action.preposition} {action.place}" if action.place else ""
    if verb == "mark":
        return f"mark {target} as {action.place or others}"
    if not others or is_about(thing, noun):
        return f"{verb} {target}{ending}"
    if is_about(action.place, noun):
        return f"{verb} {with_article(thing)} {action.preposition} {target}"
    preposition = _PREPOSITIONS.get(role, "from" if verb in naming.DELETE_VERBS else "for")
    return f"{verb} the {others} {preposition} {target}"


def in_role(target: str, role: str, preposition: str) -> str:
    """Word a second record's role: `to account 7`, or `with user 3 as the reviewer`."""
    if role in _PREPOSITIONS:
        return f"{_PREPOSITIONS[role]} {target}"
    return f"with {target} as the {role}" if role else f"{preposition} {target}"


def preposition_for(verb: str, noun: str, parent_noun: str) -> str:
    """Return the word that joins a new record to its parent, as in "a message in channel 3"."""
    if verb in ("add", "send"):
        return "to"
    if naming.last_word(parent_noun) in _CONTAINERS:
        return "in"
    return "on" if naming.last_word(noun) in _MESSAGES else "for"


def inside(parent_noun: str, parent: str) -> Phrase:
    """Return the words that place a record under its parent: `in channel 3`, or `of user 7`."""
    return Phrase(f"{'of' if naming.last_word(parent_noun) in _PEOPLE else 'in'} {parent}")


def is_memorable(noun: str, field: str) -> bool:
    """Return whether people recall this field if not the title: the text, who, or when."""
    name = field_label(noun, field)
    return name in _PREPOSITIONS or name in ("description", "body", "summary", "text", "email")


def is_readable(clause: str) -> bool:
    """Return whether the clause is short, says nothing twice, and nests few places."""
    quoted = _QUOTED.findall(clause)
    places = _QUOTED.sub("", clause).split().count("in")
    is_short = len(clause) <= _MAX_CLAUSE_CHARS and places <= _MAX_PLACES
    return is_short and len(set(quoted)) == len(quoted)


def using(values: Mapping[str, Any]) -> str:
    """Return ", using …" for the arguments that the request's main clause has no place for."""
    parts = [_attribute(label(name), value) for name, value in values.items()]
    return f", using {listed(parts)}" if parts else ""


def credentials(realm: str, values: Mapping[str, Any]) -> str:
    owner = f"my {realm}" if realm else "my"
    facts = [f"{owner} {label(name)} is {spoken(value)}" for name, value in values.items()]
    return _capitalised(f"{listed(facts)}.")


def instruction(requests: Sequence[str], rng: random.Random) -> str:
    frames = [rng.choice(_FRAMES), *rng.sample(_FOLLOW_UPS, len(requests) - 1)]
    return " ".join(_capitalised(f.format(r)) for f, r in zip(frames, requests, strict=True))


def question(name: str, target: str, rng: random.Random) -> str:
    frames = ("What is the {} of {}?", "Look up the {} of {}.", "Can you tell me the {} of {}?")
    return f"{rng.choice(frames).format(name, target)} Reply with just the {name}."


def count_question(group: str, rng: random.Random) -> str:
    frames = ("How many {} are there?", "Count the {}.", "Can you tell me the number of {}?")
    return f"{rng.choice(frames).format(group)} Reply with just the number."


def _attribute(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return f"{name} turned {'on' if value else 'off'}"
    if isinstance(value, list) and len(value) == 1:
        name = name.removesuffix("s")
    if spoken(value).startswith(('"', "[", "{")):
        return f"the {name} {spoken(value)}"
    if naming.last_word(name) in _RANKS or naming.is_id(name):
        return f"{name} {spoken(value)}"
    is_plural = naming.singular(name) != name
    return f"{spoken(value)} {name}" if is_plural else f"{with_article(name)} of {spoken(value)}"


def _is_wording(noun: str, name: str) -> bool:
    """Return whether the field holds what a message says."""
    return naming.last_word(noun) in _MESSAGES and name in (
        "body",
        "content",
        "text",
        "message",
        noun,
    )


def _is_word(value: Any) -> bool:
    """Return whether the value can stand unquoted as an adjective."""
    return type(value) is str and value.isalpha() and value.islower()


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
