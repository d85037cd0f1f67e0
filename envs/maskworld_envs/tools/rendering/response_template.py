"""Response templates: a reply's JSON, with blanks for the text that a model writes."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from maskworld_envs.core.text import Hole, HoleKind, Name, Text
from maskworld_envs.tools.expressions.metering import MeteredRandom
from maskworld_envs.tools.naming import last_word, words_of
from maskworld_envs.tools.runtime.interpreter import Event, Interpreter
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.schemas.normalising import OMITTED, Schema, plain
from maskworld_envs.tools.schemas.validation import Validator, option_for
from maskworld_envs.tools.state import CHARACTERS_PER_UNIT, Record, as_json

SAMPLES = "x-samples"
"""In an output schema, this keyword lists values to draw from in place of invented ones."""
MESSAGE_SIZE = 3
_MESSAGE_FIELDS = {"message", "msg"}
_SECRET_WORDS = {"id", "ids", "uuid", "token", "key", "secret"}
_MAX_SPLIT_ENTRIES = 20
_MISSING_FIELD_COST = 100


@dataclass(frozen=True)
class Message:
    """A string that the model words. It reports `event`, or is an irrelevant notice without one."""

    event: Event | None
    wording: Text


@dataclass(frozen=True)
class Invented:
    """A value that a large model makes up. The state then remembers it under the key `memory`."""

    schema: Schema
    memory: str
    fallback: Any


Blank = Message | Invented


@dataclass(frozen=True)
class TemplateBuilder:
    """Fits a tool's `reply` value to its output schema."""

    interpreter: Interpreter
    arguments: dict[str, Any]
    invents: bool
    message: Message
    in_list: bool = False
    """Whether this builds a list's items. The call decides their number, so each is charged."""

    def build(self, given: Any, schema: Schema, call_key: str, meaning: str) -> Any:
        """Return `given` with exactly the fields that `schema` declares.

        A missing field is the record's key, a same-named argument, the message, or invented. An
        invented value is remembered under its record if it has one, and else under `call_key`.
        """
        schema = option_for(given, schema)
        if given is None and "properties" not in schema:
            return self._invented(schema, call_key, meaning)
        template = self._complete({} if given is None else given, schema, call_key, top=True)
        # The message goes last, so that its length shifts no other field.
        if isinstance(template, dict):
            return dict(sorted(template.items(), key=lambda entry: isinstance(entry[1], Message)))
        return template

    def _complete(self, given: Any, schema: Schema, memory: str, *, top: bool = False) -> Any:
        schema = option_for(given, schema)
        self.interpreter.budget.spend(6 + len(memory) / 256)
        if isinstance(given, list) and isinstance(inner := schema.get("items"), dict):
            each = self if self.in_list else replace(self, in_list=True)
            return [each._complete(item, inner, f"{memory}/{n}") for n, item in enumerate(given)]
        if not isinstance(given, dict) or not schema.get("properties"):
            return given
        if isinstance(given, Record):
            memory = f"{given.collection}/{given.key}"
        return {
            name: self._complete(given[name], inner, f"{memory}/{name}")
            if name in given and not self._clashes(given, name, inner)
            else self._missing(given, name, plain(inner), f"{memory}/{name}", top)
            for name, inner in schema["properties"].items()
            if name in given or OMITTED not in inner or name in schema.get("required", ())
        }

    def _clashes(self, given: Any, name: str, schema: Schema) -> bool:
        """Whether a lenient collection's record holds a value that does not fit this reply's field.

        A drafted collection stores what one tool was sent, which another may declare differently.
        """
        if not isinstance(given, Record):
            return False
        collection = self.interpreter.spec.collections[given.collection]
        is_lenient = collection.open or collection.lenient
        return is_lenient and not Validator(schema).is_valid(given[name])

    def _missing(self, given: Any, name: str, schema: Schema, memory: str, top: bool) -> Any:
        """Return what stands for a declared field that `given` lacks."""
        self.interpreter.budget.spend(_MISSING_FIELD_COST)
        candidates = [self.arguments[name]] if top and name in self.arguments else []
        if isinstance(given, Record) and self._names_the_key(given, name):
            candidates = [given[self.interpreter.spec.collections[given.collection].key], given.key]
        elif isinstance(given, Record) and self.interpreter.effect is None:
            candidates = []  # A read must not make a record echo whatever it was asked with.
        for candidate in candidates:
            if Validator(schema).is_valid(candidate):
                return candidate
        if top and name.lower() in _MESSAGE_FIELDS and _is_free_text(schema):
            return self.message
        return self._invented(schema, memory, name)

    def _names_the_key(self, record: Record, field: str) -> bool:
        """Whether the field is `id`, or the record's noun and `id`, as in `song_id`."""
        noun = self.interpreter.noun(record.collection).split()
        return words_of(field) in (["id"], [*noun, "id"])

    def _invented(self, schema: Schema, memory: str, meaning: str) -> Any:
        """Return the remembered value, or else a large model's blank or a seeded value."""
        state = self.interpreter.state
        if schema.get("properties"):
            return self._complete({}, schema, memory)
        memory += f":{schema.get('type')}"  # Two tools may give one field different types.
        if memory in state.invented and Validator(schema).is_valid(state.invented[memory]):
            return state.invented[memory]
        self.interpreter.has_invented = True
        seed = f"{state.seed}/{memory}"
        rng = MeteredRandom(seed, self.interpreter.budget) if self.in_list else random.Random(seed)
        value = rng.choice(schema[SAMPLES]) if schema.get(SAMPLES) else invent(schema, meaning, rng)
        self.interpreter.budget.spend(len(memory) / CHARACTERS_PER_UNIT)
        if self.invents and _may_a_model_invent(schema, meaning):
            return Invented(schema, memory, value)
        return value


def _may_a_model_invent(schema: Schema, field: str) -> bool:
    """Whether the field is a free text, number or boolean. Ids and secrets come from the seed."""
    is_scalar = _is_free_text(schema) or schema.get("type") in ("integer", "number", "boolean")
    return is_scalar and last_word(field) not in _SECRET_WORDS


def _is_free_text(schema: Schema) -> bool:
    limits = {"enum", "const", "pattern", "format", "minLength", "maxLength"}
    return schema.get("type") == "string" and not limits & set(schema)


def blanks(template: Any, reply: Any) -> Iterator[tuple[Blank, Any]]:
    """Yield each blank with what `reply` has in its place.

    Raises if the rest of `reply` differs.
    """
    if isinstance(template, Blank):
        yield template, reply
    elif isinstance(template, dict) and isinstance(reply, dict) and set(template) == set(reply):
        for key, inner in template.items():
            yield from blanks(inner, reply[key])
    elif isinstance(template, list) and isinstance(reply, list) and len(template) == len(reply):
        for inner, item in zip(template, reply, strict=True):
            yield from blanks(inner, item)
    elif template != reply or isinstance(template, bool) != isinstance(reply, bool):
        raise ValueError(f"{as_json(reply)[:80]} is not what the state holds")


def filled(template: Any) -> Any:
    """Return the reply with each blank filled as the rules would fill it."""
    match template:
        case Message():
            return json.loads(f'"{"".join(template.wording)}"')
        case Invented():
            return template.fallback
        case dict():
            return {key: filled(inner) for key, inner in template.items()}
        case list():
            return list(map(filled, template))
    return template


def in_string(text: str) -> Name:
    """Escape text to stand inside a JSON string."""
    return Name(as_json(text)[1:-1])


def hole_for(blank: Blank) -> tuple[Hole, Text]:
    """Return a blank's hole in the canvas, and what the rules would write in it."""
    if isinstance(blank, Message):
        return Hole("string", MESSAGE_SIZE if blank.event else 1), blank.wording
    kind: HoleKind = blank.schema["type"]
    text = in_string(blank.fallback) if kind == "string" else Name(as_json(blank.fallback))
    return Hole(kind, 1), (text,)


def json_pieces(template: Any, *, top: bool = True) -> Iterator[str | Blank]:
    """Yield the reply's JSON text in pieces, split at its blanks.

    Each top-level value, and each entry of a list there, is one `Name`, which a small model copies
    as one token.
    """
    if isinstance(template, Blank):
        is_string = isinstance(template, Message) or template.schema["type"] == "string"
        yield from ('"', template, '"') if is_string else (template,)
    elif isinstance(template, dict) and _is_split(template, top):
        for index, (key, inner) in enumerate(template.items()):
            yield from (", " if index else "{", Name(f"{as_json(key)}: "))
            yield from json_pieces(inner, top=top and isinstance(inner, list))
        yield "}"
    elif isinstance(template, list) and _is_split(template, top):
        for index, inner in enumerate(template):
            yield ", " if index else "["
            yield from json_pieces(inner, top=False)
        yield "]"
    else:
        yield Name(as_json(template))


def _is_split(entries: dict[str, Any] | list[Any], top: bool) -> bool:
    """Whether a container is printed entry by entry, and not as one piece."""
    return (top and 0 < len(entries) <= _MAX_SPLIT_ENTRIES) or _has_blank(entries)


def _has_blank(template: Any) -> bool:
    if isinstance(template, dict | list):
        return any(map(_has_blank, template.values() if isinstance(template, dict) else template))
    return isinstance(template, Blank)
