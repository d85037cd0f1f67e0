"""Repairs the ways in which published schemas depart from JSON Schema 2020-12."""

import re
from collections.abc import Callable
from typing import Any

from maskworld_envs.tools.schemas.normalising import TYPE_NAMES, Schema, without
from maskworld_envs.tools.schemas.patterns import PatternError, compiled
from maskworld_envs.tools.schemas.validation import Validator

Warn = Callable[[str], None]

_TYPES = {"object", "array", "string", "integer", "number", "boolean", "null", "any"}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_LISTS = ("enum", "anyOf", "oneOf", "allOf", "prefixItems", "examples")


def without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    """Drop null values, with which Arrow and Parquet pad a row to the keys of all the others."""
    return {key: value for key, value in mapping.items() if value is not None}


def repaired(schema: Schema, warn: Warn) -> Schema:
    """Repair the keywords of one schema. The caller repairs the schemas nested in it."""
    node = {
        key: value
        for key, value in schema.items()
        if (value is not None or key == "default")
        and (key not in _LISTS or (isinstance(value, list) and value))
    }
    # Beside other keywords, a null `const` is only padding.
    means_null = schema.get("const", "") is None and not schema.keys() & {"type", "$ref", *_LISTS}
    if means_null:
        node["const"] = None
    if node.pop("x-nullable", False):
        node["nullable"] = True
    if node.get("patternProperties"):  # That keyword is dropped, so its names must be let in.
        node["additionalProperties"] = True
    _properties(node)
    _tuples(node)
    _numbers(node, warn)
    _type(node, warn)
    _pattern(node, warn)
    _enum(node)
    return node


def _properties(node: Schema) -> None:
    if isinstance(node.get("required"), str):
        node["required"] = [node["required"]]
    if not isinstance(node.get("required", []), list):
        del node["required"]
    if node.get("properties") == []:  # This is how PHP writes an empty mapping.
        node["properties"] = {}
    required = node.get("required", [])
    if "properties" in node:
        node["properties"] = without_nulls(node["properties"])
        required = required + [  # Draft 3 marks the property itself.
            name
            for name, inner in node["properties"].items()
            if isinstance(inner, dict) and inner.get("required") is True
        ]
    if required:
        node["required"] = list(dict.fromkeys(map(str, required)))


def _tuples(node: Schema) -> None:
    """Rewrite an `items` that is a list, which drafts before 2020-12 allowed."""
    if not isinstance(node.get("items"), list):
        return
    items = node.pop("items")
    # Converters to Swagger 2, which has no unions, write them like this.
    if items and "type" not in node:
        node["anyOf"] = [*items, {"type": "array"}]
    elif items:
        node["prefixItems"] = items


def _numbers(node: Schema, warn: Warn) -> None:
    """Read bounds as numbers: Protobuf writes large ones as text, and data frames as floats."""
    for key in (key for key in (*_COUNTS, *_BOUNDS) if key in node):
        value = node[key]
        if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value):
            value = float(value) if "." in value else int(value)
        if _is_malformed_bound(key, value):
            warn(f"`{key}` cannot be {node.pop(key)!r}, so it is left out")
        else:
            node[key] = int(value) if key in _COUNTS else value


def _is_malformed_bound(keyword: str, value: Any) -> bool:
    if not isinstance(value, int | float):
        return True
    return value <= 0 if keyword == "multipleOf" else keyword in _COUNTS and value < 0


def _type(node: Schema, warn: Warn) -> None:
    if "type" not in node:
        return
    kinds = []
    for written in node["type"] if isinstance(node["type"], list) else [node["type"]]:
        # Take the first word, as of `List[str]` or `str, optional`. YAML reads `null` as None.
        word = re.split(r"[\[<, ]", "null" if written is None else str(written).lower())[0]
        kind = "string" if word == "file" else TYPE_NAMES.get(word, word)
        if kind not in _TYPES:
            warn(f"the type {written!r} is unknown, so any value is accepted")
        kinds.append(kind if kind in _TYPES else "any")
    if node.get("nullable") and ("null" in kinds or "any" in kinds):
        del node["nullable"]
    node["type"] = list(dict.fromkeys(kinds)) or "any"


def _pattern(node: Schema, warn: Warn) -> None:
    if "pattern" not in node:
        return
    pattern = str(node["pattern"])
    if literal := re.fullmatch(r"/(\^.*|.*\$)/([gimsu]*)", pattern):  # JavaScript's /…/ form.
        flags = re.sub("[gu]", "", literal[2])
        pattern = f"(?{flags}:{literal[1]})" if flags else literal[1]
    try:
        compiled(pattern)
        node["pattern"] = pattern
    except PatternError as error:
        warn(f"{error}; the pattern is left out")
        del node["pattern"]


def _enum(node: Schema) -> None:
    """Mend an `enum` whose values all contradict the `type` beside it."""
    kinds = node.get("type", ["any"])
    if "enum" not in node or "any" in kinds:
        return
    if not any(map(Validator({"type": kinds}).is_valid, node["enum"])):
        if "array" in kinds:  # The `enum` is meant for the items.
            node["items"] = without(node.get("items", {}), "enum") | {"enum": node.pop("enum")}
        else:
            del node["type"]
