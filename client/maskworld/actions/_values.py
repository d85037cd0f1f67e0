"""Decodes arguments, and infers the types of those that a call format gives as bare text."""

import json
from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

MAX_MAGNITUDE = 1e100
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}
_JSON_TYPES: dict[type, set[str]] = {
    str: {"string"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    list: {"array"},
    dict: {"object"},
    type(None): {"null"},
}


def _finite(number: str) -> float:
    if not abs(value := float(number)) < MAX_MAGNITUDE:
        raise ValueError(f"{number[:20]} is not a usable number")
    return value


DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def typed_arguments(texts: dict[str, str], schema: Schema) -> dict[str, Any]:
    """Parse each value as JSON where possible, unless the tool's schema asks for a string."""
    declared: dict[str, set[str]] = {}
    for branch in _branches(schema, schema):
        fields = branch.get("properties")
        if not isinstance(fields, dict):
            continue
        for name, field in fields.items():
            if name in texts:
                declared.setdefault(name, set()).update(_types(field, schema))
    return {name: _typed(text, declared.get(name, set())) for name, text in texts.items()}


def _typed(text: str, types: set[str]) -> Any:
    word = text.strip().lower()  # Chat templates print Python's `True` and `None`.
    try:
        value = _CONSTANTS[word] if word in _CONSTANTS else DECODER.decode(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, str) or ("string" in types and not types & _JSON_TYPES[type(value)]):
        return text
    return value


def _types(field: Any, root: Schema) -> Iterator[str]:
    """Yield the names of the JSON types that a field's schema allows."""
    for branch in _branches(field, root):
        yield from map(str, _listed(branch.get("type")))
        allowed = [branch["const"]] if "const" in branch else _listed(branch.get("enum"))
        for value in allowed:
            yield from _JSON_TYPES.get(type(value), ())


def _branches(schema: Any, root: Schema) -> Iterator[Schema]:
    """Yield the schema, and all that it refers to or combines."""
    pending, seen = [schema], set[int]()
    while pending:
        if isinstance(node := pending.pop(), dict) and id(node) not in seen:
            seen.add(id(node))
            yield node
            for keyword in ("anyOf", "oneOf", "allOf"):
                pending += _listed(node.get(keyword))
            if isinstance(reference := node.get("$ref"), str):
                pending.append(_resolve_reference(reference, root))


def _listed(value: Any) -> list[Any]:
    """Make a list of a keyword's value, which in a log's unvalidated schema may be anything."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _resolve_reference(reference: str, root: Schema) -> Any:
    node: Any = root
    for key in reference.split("/")[1:]:
        node = node.get(key.replace("~1", "/").replace("~0", "~")) if type(node) is dict else None
    return node
