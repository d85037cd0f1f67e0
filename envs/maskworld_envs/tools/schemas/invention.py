"""Seeded fake values that fit a JSON Schema. A field's name selects the kind of value."""

import datetime
import itertools
import math
import random
import uuid
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from faker import Faker

from maskworld_envs.tools.naming import singular, words_of
from maskworld_envs.tools.schemas.normalising import (
    MAX_INVENTED,
    OMITTED,
    Schema,
    options_of,
    plain,
    with_required_properties,
)
from maskworld_envs.tools.schemas.patterns import samples
from maskworld_envs.tools.schemas.validation import Validator

_FIRST_DAY = datetime.datetime(2024, 1, 1)  # Faker's own dates depend on today's.
_MAX_DRAWS = 20


def invent(schema: Schema, meaning: str, rng: random.Random) -> Any:
    """Return a value that fits `schema`, and suits a field called `meaning`."""
    schema = plain(schema)
    value = _draw(schema, meaning, rng)
    if schema.keys() & {"enum", "not", "multipleOf"}:  # A draw can miss these.
        validator = Validator(schema)
        for _ in range(_MAX_DRAWS):
            if validator.is_valid(value):
                break
            value = _draw(schema, meaning, rng)
    return value


def invent_arguments(schema: Schema, rng: random.Random) -> dict[str, Any]:
    """Return values for a tool's required arguments.

    Of a union, take the option with the fewest.
    """
    option = min(options_of(schema), key=lambda option: len(option.get("required", [])))
    properties = schema.get("properties", {}) | option.get("properties", {})
    names = dict.fromkeys(option.get("required", []))
    for name in properties:
        if len(names) < option.get("minProperties", 0):
            names[name] = None
    return {name: invent(properties.get(name, {}), name, rng) for name in names}


def _draw(schema: Schema, meaning: str, rng: random.Random) -> Any:
    if OMITTED in schema:
        return {}
    if "const" in schema:
        return schema["const"]
    if schema.get("enum"):
        return rng.choice(schema["enum"])
    words = [singular(word) for word in reversed(words_of(meaning))]  # The last word says most.
    match schema.get("type", "number" if _NUMBER_RANGES.keys() & words[:1] else "string"):
        case "object":
            return _object(schema, meaning, rng)
        case "array":
            return _array(schema, meaning, rng)
        case "boolean":
            if _FAILURE_FLAGS.intersection(words):
                return False
            return bool(_SUCCESS_FLAGS.intersection(words)) or rng.random() < 0.5
        case "integer" | "number":
            return _number(schema, words, rng)
        case "null":
            return None
    return _string(schema, words, rng)


_FAILURE_FLAGS = {"error", "failed", "failure"}
_SUCCESS_FLAGS = {
    "success",
    "successful",
    "ok",
    "status",
    "authenticated",
    "deleted",
    "created",
    "updated",
}


def _object(schema: Schema, meaning: str, rng: random.Random) -> dict[str, Any]:
    properties = with_required_properties(schema).get("properties", {})
    required, others = schema.get("required", []), schema.get("additionalProperties")
    optional = [
        name for name in properties if name not in required and OMITTED not in properties[name]
    ]
    room = max(0, schema.get("maxProperties", len(properties)) - len(required))
    wanted = {*required, *optional[:room]}
    fields = {
        name: invent(inner, name, rng) for name, inner in properties.items() if name in wanted
    }
    for number in range(len(fields), schema.get("minProperties", 0)):
        fields[f"key_{number + 1}"] = invent(
            others if isinstance(others, dict) else {}, meaning, rng
        )
    return fields


def _array(schema: Schema, meaning: str, rng: random.Random) -> list[Any]:
    if "prefixItems" in schema:
        return [invent(inner, meaning, rng) for inner in schema["prefixItems"]]
    inner, min_items = schema.get("items", True), schema.get("minItems", 0)
    is_cut_off = isinstance(inner, dict) and OMITTED in inner
    if inner is False or (is_cut_off and not min_items):
        return []
    count = min(
        max(rng.randint(1, schema.get(MAX_INVENTED, 3)), min_items), schema.get("maxItems", 10_000)
    )
    items: list[Any] = []
    for _ in range(10 * count):
        if len(items) == count:
            break
        item = invent({} if inner is True else inner, meaning, rng)
        if not (schema.get("uniqueItems") and item in items):
            items.append(item)
    return items


_NUMBER_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("price", "cost", "amount", "fee", "total", "limit", "value"), (5, 500)),
    **dict.fromkeys(("balance", "budget", "distance", "mileage", "volume"), (100, 5000)),
    **dict.fromkeys(("count", "quantity", "number", "size", "duration"), (1, 20)),
    **dict.fromkeys(("rating", "priority", "star", "level"), (1, 5)),
    **dict.fromkeys(("percent", "percentage", "humidity", "speed", "score"), (0, 100)),
    **dict.fromkeys(("latitude", "lat"), (-90, 90)),
    **dict.fromkeys(("longitude", "lon", "lng"), (-180, 180)),
    **dict.fromkeys(("temperature", "temp"), (-5, 35)),
    "age": (18, 80),
    "id": (1000, 99_999),
    "page": (1, 1),
    "year": (1990, 2025),
}


def _number(schema: Schema, words: list[str], rng: random.Random) -> int | float:
    """Draw a number from the usual range of the field's name, within the schema's bounds."""
    step = schema.get("multipleOf") or (1 if schema.get("type") == "integer" else 0.01)
    minimum = max(
        schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf) + step
    )
    maximum = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf) - step)
    low, high = next((_NUMBER_RANGES[word] for word in words if word in _NUMBER_RANGES), (1, 100))
    if max(low, minimum) > min(high, maximum):  # The usual range lies outside the allowed one.
        low, high = (
            (minimum, minimum + 100 * step) if minimum > high else (maximum - 100 * step, maximum)
        )
    first, last = math.ceil(max(low, minimum) / step), math.floor(min(high, maximum) / step)
    value: int | float = round(rng.randint(first, max(first, last)) * step, 6)
    floor = max(schema.get(key, -math.inf) for key in ("minimum", "exclusiveMinimum"))
    ceiling = min(schema.get(key, math.inf) for key in ("maximum", "exclusiveMaximum"))
    # The bounds are less than one step apart.
    if first > last and step < 1 and math.isfinite(ceiling - floor):
        value = (floor + ceiling) / 2
    return value


def _random_datetime(rng: random.Random) -> datetime.datetime:
    return _FIRST_DAY + datetime.timedelta(minutes=rng.randrange(2 * 365 * 24 * 60))


def _hex(digits: int) -> Callable[[Faker], str]:
    return lambda fake: fake.hexify("^" * digits)


_STRING_PROVIDERS: dict[str, Callable[[Faker], str]] = {
    **dict.fromkeys(("token", "key", "secret", "hash"), _hex(24)),
    **dict.fromkeys(("url", "uri", "link", "website"), lambda f: f"https://example.com/{f.slug()}"),
    **dict.fromkeys(("zip", "zipcode", "postcode"), lambda fake: fake.zipcode()),
    **dict.fromkeys(("city", "location", "destination", "origin"), lambda fake: fake.city()),
    **dict.fromkeys(("username", "user", "owner", "sender", "receiver"), lambda f: f.user_name()),
    **dict.fromkeys(("author", "customer", "person", "contact"), lambda fake: fake.name()),
    **dict.fromkeys(("title", "subject", "product"), lambda fake: fake.catch_phrase()),
    **dict.fromkeys(
        ("description", "content", "text", "body", "comment", "note", "summary", "message"),
        lambda fake: f"{fake.bs().capitalize()}.",
    ),
    **dict.fromkeys(("date", "day"), lambda fake: _random_datetime(fake.random).date().isoformat()),
    **dict.fromkeys(
        ("at", "time", "timestamp"), lambda f: f"{_random_datetime(f.random).isoformat()}Z"
    ),
    **dict.fromkeys(("file", "filename"), lambda fake: fake.file_name()),
    **dict.fromkeys(("symbol", "code", "airport"), lambda fake: fake.lexify("???").upper()),
    "address": lambda fake: fake.street_address(),
    "color": lambda fake: fake.safe_color_name(),
    "company": lambda fake: fake.company(),
    "country": lambda fake: fake.country(),
    "currency": lambda fake: fake.currency_code(),
    "email": lambda fake: fake.safe_email(),
    "first": lambda fake: fake.first_name(),
    "id": _hex(12),
    "ipv": lambda fake: f"192.0.2.{fake.random.randrange(256)}",
    "last": lambda fake: fake.last_name(),
    "password": lambda fake: fake.password(special_chars=False),
    "path": lambda fake: fake.file_path(),
    "phone": lambda fake: fake.numerify("+1-2##-555-01##"),
    "status": lambda fake: fake.random.choice(("active", "pending", "completed")),
    "uuid": lambda fake: str(uuid.UUID(int=fake.random.getrandbits(128), version=4)),
    "name": lambda fake: fake.name(),
}


@cache
def _faker() -> Faker:
    return Faker("en_US", use_weighting=False)


def _pattern_candidates(schema: Schema, rng: random.Random) -> Iterator[str]:
    """Yield texts that may match the schema's `pattern`: generated ones, then its own examples."""
    yield from samples(schema["pattern"], schema.get("minLength", 0), random.Random(rng.random()))
    examples = itertools.chain(schema.get("examples", []), map(schema.get, ("example", "default")))
    yield from (example for example in examples if isinstance(example, str))


def _string(schema: Schema, words: list[str], rng: random.Random) -> str:
    shortest, longest = schema.get("minLength", 0), schema.get("maxLength", 10_000)
    if "pattern" in schema:
        validator = Validator(schema)
        candidates = _pattern_candidates(schema, random.Random(rng.random()))
        return next((text for text in candidates if validator.is_valid(text)), "")
    # `name` is tried last, so that `file_name` gives a file's name and not a person's.
    hints = [*reversed(words_of(schema.get("format", ""))), *sorted(words, key="name".__eq__)]
    fake = _faker()
    fake.seed_instance(rng.getrandbits(64))
    write = next(
        (_STRING_PROVIDERS[hint] for hint in hints if hint in _STRING_PROVIDERS),
        lambda fake: fake.word(),
    )
    return write(fake)[:longest].ljust(shortest, "x")
