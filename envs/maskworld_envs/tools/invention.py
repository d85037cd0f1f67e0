"""Seeded values for fields that the state is silent on, chosen by what the field's name means."""

import datetime
import math
import random
import re
import uuid
from collections.abc import Callable
from functools import cache
from typing import Any

from faker import Faker
from rstr.xeger import Xeger

from maskworld_envs.tools.schemas import Schema, plain

_FIRST_DAY = datetime.datetime(2024, 1, 1)  # Faker's own dates depend on today's.


def words_of(name: str) -> list[str]:
    """`pedalPosition`, `pedal_position` and `pedal-position` all give the same two words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def singular(noun: str) -> str:
    if noun.endswith("ies"):
        return noun[:-3] + "y"
    if noun.endswith(("sses", "xes", "ches", "shes", "uses")):
        return noun[:-2]
    return noun if noun.endswith(("ss", "us", "is")) else noun.removesuffix("s") or noun


def invent(schema: Schema, meaning: str, rng: random.Random) -> Any:
    """A value that fits `schema`, for a field called `meaning`."""
    schema = plain(schema)
    if "const" in schema:
        return schema["const"]
    if schema.get("enum"):
        return rng.choice(schema["enum"])
    words = [singular(word) for word in reversed(words_of(meaning))]  # The last word says most.
    match schema.get("type", "number" if _NUMBERS.keys() & words[:1] else "string"):
        case "object":
            return {k: invent(inner, k, rng) for k, inner in schema.get("properties", {}).items()}
        case "array":
            return _array(schema, meaning, rng)
        case "boolean":
            return not {"error", "failed", "failure"} & set(words) and (
                bool(_GOOD_NEWS & set(words)) or rng.random() < 0.5
            )
        case "integer" | "number":
            return _number(schema, words, rng)
        case "null":
            return None
    return _string(schema, words, rng)


_GOOD_NEWS = {
    "success",
    "successful",
    "ok",
    "status",
    "authenticated",
    "deleted",
    "created",
    "updated",
}


def _array(schema: Schema, meaning: str, rng: random.Random) -> list[Any]:
    if "prefixItems" in schema:
        return [invent(inner, meaning, rng) for inner in schema["prefixItems"]]
    count = min(max(rng.randint(1, 3), schema.get("minItems", 0)), schema.get("maxItems", 100))
    items: list[Any] = []
    for _ in range(10 * count):
        item = invent(schema.get("items") or {}, meaning, rng)
        if len(items) < count and not (schema.get("uniqueItems") and item in items):
            items.append(item)
    return items


_NUMBERS: dict[str, tuple[float, float]] = {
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
    step = schema.get("multipleOf") or (1 if schema.get("type") == "integer" else 0.01)
    least = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf) + step)
    most = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf) - step)
    low, high = next((_NUMBERS[word] for word in words if word in _NUMBERS), (1, 100))
    if max(low, least) > min(high, most):  # The usual range lies outside the allowed one.
        low, high = (least, least + 100 * step) if least > high else (most - 100 * step, most)
    first, last = math.ceil(max(low, least) / step), math.floor(min(high, most) / step)
    value: int | float = round(rng.randint(first, max(first, last)) * step, 6)
    return value


def _moment(rng: random.Random) -> datetime.datetime:
    return _FIRST_DAY + datetime.timedelta(minutes=rng.randrange(2 * 365 * 24 * 60))


def _hex(digits: int) -> Callable[[Faker], str]:
    return lambda fake: fake.hexify("^" * digits)


_STRINGS: dict[str, Callable[[Faker], str]] = {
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
    **dict.fromkeys(("date", "day"), lambda fake: _moment(fake.random).date().isoformat()),
    **dict.fromkeys(("at", "time", "timestamp"), lambda f: f"{_moment(f.random).isoformat()}Z"),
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


class _SteadyRandom(random.Random):
    """For `[^x]`, rstr chooses from a set, whose order differs from process to process."""

    def choice(self, seq: Any) -> Any:
        if all(isinstance(option, str) for option in seq):
            seq = sorted(option for option in seq if option.isalnum()) or sorted(seq)
        return super().choice(seq)


@cache
def _faker() -> Faker:
    return Faker("en_US", use_weighting=False)


def _string(schema: Schema, words: list[str], rng: random.Random) -> str:
    shortest, longest = schema.get("minLength", 0), schema.get("maxLength", 10_000)
    if "pattern" in schema:
        writer = Xeger(_SteadyRandom(rng.random()))
        tries = (str(writer.xeger(schema["pattern"])) for _ in range(50))
        return next((text for text in tries if shortest <= len(text) <= longest), "")
    # `name` says least: a `file_name` is a file's.
    hints = [*reversed(words_of(schema.get("format", ""))), *sorted(words, key="name".__eq__)]
    fake = _faker()
    fake.seed_instance(rng.getrandbits(64))
    write = next((_STRINGS[hint] for hint in hints if hint in _STRINGS), lambda fake: fake.word())
    return write(fake)[:longest].ljust(shortest, "x")
