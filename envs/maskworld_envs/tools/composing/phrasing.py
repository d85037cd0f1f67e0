"""English templates for requests. Every text value is quoted, so that it can be copied exactly."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.naming import label, singular, words_of
from maskworld_envs.tools.state import as_json

_CONTAINERS = naming.word_set(
    "repo repository project workspace org organization team channel folder board branch list"
)
_PREPOSITIONS = {
    **dict.fromkeys(("sender", "from", "origin"), "from"),
    **dict.fromkeys(("recipient", "to", "destination"), "to"),
    "owner": "owned by",
    "author": "by",
    "assignee": "assigned to",
    "due date": "due",
}
_VERB_PARTICLES = {"reply": "reply to", "comment": "comment on", "subscribe": "subscribe to"}
_FRAMES = ("{}.", "{}.", "Please {}.", "Can you {}?", "Could you {}?", "I need you to {}.")
_FOLLOW_UPS = ("Also, {}.", "Then {}.", "And please {}.", "While you are at it, {}.")


class Phrase(str):
    """Words that stand for a value, such as "the same as that of order 7". They get no quotes."""

    __slots__ = ()


class Fragment(str):
    """A few words of a longer text, by which a person remembers it."""

    __slots__ = ()


def spoken(value: Any) -> str:
    match value:
        case Phrase():
            return value
        case str():
            return f'"{value}"'
        case [_, *_] if not any(isinstance(item, dict | list) for item in value):
            return listed([spoken(item) for item in value])
    return as_json(value)


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def field_label(noun: str, field: str) -> str:
    """An event's `event_name` is its "name"."""
    return label(field).removeprefix(f"{noun} ")


def described(
    noun: str, values: Mapping[str, Any], title: str | None, *, many: bool = False
) -> str:
    """Return a noun phrase with no article, such as `open ticket titled "Wifi" with priority 2`."""
    adjectives, names, relations, attributes = [], [], [], []
    clauses: list[str] = []
    for field, value in values.items():
        name = field_label(noun, field)
        if isinstance(value, Phrase):
            clauses.append(value)
        elif isinstance(value, Fragment):
            subject = "that" if field == title else f"whose {name}"
            clauses.insert(0, f"{subject} mentions {spoken(value)}")
        elif name in naming.STATUS_WORDS and _is_word(value):
            adjectives.append(value)
        elif field == title and name in ("name", "title", "content", "text", "username"):
            verb = {"name": "named ", "title": "titled "}.get(name, "")
            names.append(verb + spoken(value))
        elif name in _PREPOSITIONS:
            relations.append(f"{_PREPOSITIONS[name]} {spoken(value)}")
        elif name in _CONTAINERS:
            relations.insert(0, f"in the {name} {spoken(value)}")
        elif value is True and " " not in name:
            relations.append(f"marked as {name}")
        else:
            attributes.append(_attribute(name, value))
    head = naming.plural(noun) if many else noun
    details = [f"with {listed(attributes)}"] if attributes else []
    return " ".join([*adjectives, head, *names, *relations, *details, *clauses])


def with_article(phrase: str) -> str:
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
    if len(target) > 40 or isinstance(value, Phrase):
        return f"find {target} and {rng.choice(('change', 'set'))} the {name} to {spoken(value)}"
    return f"{rng.choice(('change', 'set'))} the {name} of {target} to {spoken(value)}"


def verb_phrase(tool_words: Sequence[str], noun: str, target: str, role: str) -> str:
    """Make a clause of a tool's name and `target`: `cancel_order` gives "cancel order 7"."""
    verb, *rest = tool_words
    noun_words = words_of(noun)
    others = [word for word in rest if singular(word) not in noun_words]
    verb = _VERB_PARTICLES.get(verb, verb)
    if not others:
        return f"{verb} {target}"
    ends_with_the_noun = singular(rest[-1]) == noun_words[-1]
    if ends_with_the_noun and verb in naming.STATE_VERBS:
        return f"{verb} {target}"
    if verb == "mark":
        return f"mark {target} as {' '.join(word for word in others if word != 'as')}"
    if others[-1] in ("to", "from", "for", "on", "in"):
        return f"{verb} {' '.join(others)} {target}"
    return f"{verb} the {' '.join(others)} {_PREPOSITIONS.get(role, 'for')} {target}"


def in_role(target: str, role: str, preposition: str) -> str:
    """Word a second record's role: `to account 7`, or `with user 3 as the reviewer`."""
    if role in _PREPOSITIONS:
        return f"{_PREPOSITIONS[role]} {target}"
    return f"with {target} as the {role}" if role else f"{preposition} {target}"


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
    return f"{name} {value}" if isinstance(value, int | float) else f"the {name} {spoken(value)}"


def _is_word(value: Any) -> bool:
    """Whether the value can stand unquoted as an adjective."""
    return type(value) is str and value.isalpha() and value.islower()


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
