"""Normalises JSON Schemas: standard type names, with `$ref` and `allOf` merged in."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]

DEFS = "#/$defs/"
"""Every reference that normalising keeps starts with this."""
OMITTED = "x-maskworld-omitted"
"""This marks a part that was not expanded.

Any value fits it, and none is invented unless required.
"""
MAX_INVENTED = "x-maskworld-brief"
"""On a list, this keyword gives the most items that are invented for it."""

TYPE_NAMES = {
    **dict.fromkeys(("dict", "map", "hashmap"), "object"),
    **dict.fromkeys(("list", "tuple", "arraylist"), "array"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("int", "long"), "integer"),
    **dict.fromkeys(("str", "char"), "string"),
    "bool": "boolean",
}
_MAX_DEPTH = 12
_MAX_PARTS = 20_000


class SchemaError(ValueError):
    pass


def object_schema(declared: Schema, keep: Callable[[str], str | None] | None = None) -> Schema:
    """Normalise a tool's `input` or `output`, which is a schema or just its properties.

    In the short form a property may be a type's name, and is required unless it has a `default`.
    """
    if is_schema(declared):
        return normalised(declared, keep=keep)
    properties = {name: normalised(schema, keep=keep) for name, schema in declared.items()}
    required = [name for name, schema in properties.items() if "default" not in schema]
    return {"type": "object", "properties": properties, "required": required}


def is_schema(declared: Schema) -> bool:
    """Whether the mapping is a whole schema, and not just its properties.

    `{type: string}` is a schema, but `{type: string, size: integer}` has a property called `type`.
    """
    if any(key in declared for key in ("$ref", "anyOf", "oneOf", "allOf")):
        return True
    kind = declared.get("type")
    if not isinstance(kind, str):
        return isinstance(kind, list)
    is_container = TYPE_NAMES.get(kind, kind) in ("object", "array")
    return is_container or set(declared) <= _SCALAR_KEYWORDS


_SCALAR_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "default", "example", "examples"),
    *("format", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}


def pointed_at(reference: str, root: Any) -> Any:
    """Return the part of `root` that a JSON Pointer names. Nothing is ever fetched."""
    if not reference.startswith("#"):
        raise SchemaError(f"`{reference}` is in another file; bundle it into this one")
    target = root
    for written in reference.split("/")[1:]:
        step = written.replace("~1", "/").replace("~0", "~")
        try:
            if isinstance(target, list):
                target = target[int(step)]
            else:
                target = target[step if step in target else unquote(step)]
        except (LookupError, TypeError, ValueError):
            raise SchemaError(f"`{reference}` refers to nothing") from None
    return target


def resolved(node: Any, root: Any) -> Any:
    """Return what `node` refers to within `root`, or `node` itself if it is no reference."""
    for _ in range(_MAX_DEPTH):
        if not isinstance(node, dict) or not isinstance(reference := node.get("$ref"), str):
            return node
        target = pointed_at(reference, root)
        node = target | without(node, "$ref") if isinstance(target, dict) else target
    raise SchemaError(f"`{reference}` refers to itself")


def normalised(
    schema: Any,
    root: Any = None,
    *,
    keep: Callable[[str], str | None] | None = None,
    repair: Callable[[Schema], Schema] | None = None,
) -> Schema:
    """Return the schema with standard type names, and with references and `allOf` merged in.

    A reference stays, as `#/$defs/NAME`, if `keep` gives it a name. `repair` is applied to each
    part first.
    """
    root = schema if root is None else root
    parts = 0

    def visit(node: Any, trail: tuple[str, ...], depth: int) -> Schema:
        nonlocal parts
        parts += 1
        if isinstance(node, str):
            node = {"type": node}
        if not isinstance(node, dict) or depth > _MAX_DEPTH or parts > _MAX_PARTS:
            return {}
        node = repair(node) if repair else node
        reference = node.get("$ref")
        if keep and isinstance(reference, str) and (name := keep(reference)):
            node = node | {"$ref": DEFS + name}
        elif reference in trail:
            return {}  # Where a schema contains itself, anything goes.
        elif isinstance(reference, str):
            trail, node = (*trail, reference), resolved(node, root)
            if not isinstance(node, dict):
                return {}
        node = with_children(without(node, *_DROPPED), lambda inner: visit(inner, trail, depth + 1))
        if isinstance(node.get("required"), bool):
            del node["required"]
        if "oneOf" in node:  # Folding can make the options overlap.
            node["anyOf"] = node.pop("oneOf")
        for part in node.pop("allOf", []):
            if "$ref" in part or "allOf" in part:
                node["allOf"] = [*node.get("allOf", []), part]
            else:
                node = merged(part, node)
        if ("$ref" in node or "allOf" in node) and node.pop("nullable", False):
            return {"anyOf": [_with_standard_types(node), {"type": "null"}]}
        return _with_standard_types(node)

    return visit(schema, (), 0)


_DROPPED = (
    *("$defs", "definitions", "$schema", "$id", "$dynamicRef", "xml", "discriminator"),
    # These can hide references, and only ever narrow what is accepted.
    *("if", "then", "else", "patternProperties", "propertyNames", "contains", "dependentSchemas"),
    *("unevaluatedProperties", "unevaluatedItems", "additionalItems", "dependencies"),
    "contentSchema",
)


def without(schema: Schema, *keys: str) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}


def with_children(schema: Schema, change: Callable[[Any], Any]) -> Schema:
    """Return a copy with `change` applied to each schema directly inside."""
    node = dict(schema)
    if isinstance(node.get("properties"), dict):
        node["properties"] = {name: change(inner) for name, inner in node["properties"].items()}
    for key in ("items", "additionalProperties", "not"):
        if key in node and not isinstance(node[key], bool):
            node[key] = change(node[key])
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        if isinstance(node.get(key), list):
            node[key] = list(map(change, node[key]))
    return node


def merged(base: Schema, more: Schema) -> Schema:
    """Merge two schemas. The result has the properties of both, and elsewhere `more` wins."""
    both = base | more
    if "properties" in both:
        both["properties"] = base.get("properties", {}) | more.get("properties", {})
    if "properties" in both or "required" in both:
        both["required"] = list(dict.fromkeys(base.get("required", []) + more.get("required", [])))
    return both


def _with_standard_types(node: Schema) -> Schema:
    declared = node.pop("type", "object" if "properties" in node else "any")
    names = [str(name).lower() for name in (declared if isinstance(declared, list) else [declared])]
    kinds = [TYPE_NAMES.get(name, name) for name in names]
    if node.pop("nullable", False):
        kinds.append("null")
    for bound in ("minimum", "maximum"):  # OpenAPI 3.0 makes the exclusive bounds flags.
        flag = f"exclusive{bound.title()}"
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    return node if "any" in kinds else {"type": kinds[0] if len(kinds) == 1 else kinds} | node


def options_of(schema: Schema) -> Iterator[Schema]:
    """Yield each option of a union, nested ones too, merged with the keywords beside the union."""
    if not schema.get("anyOf"):
        yield schema
        return
    common = without(schema, "anyOf")
    for option in schema["anyOf"]:
        if "const" in option and option["const"] not in common.get("enum", [option["const"]]):
            continue
        both = common | option
        if "required" in common and "required" in option:
            both["required"] = list(dict.fromkeys(common["required"] + option["required"]))
        if "properties" in common and "properties" in option:
            shared = common["properties"]
            both["properties"] = {
                name: without(shared.get(name, {}), "anyOf") | inner
                for name, inner in option["properties"].items()
            }
            for name in both.get("required", []):
                both["properties"].setdefault(name, shared.get(name, {}))
        yield from options_of(both)


def plain(schema: Schema) -> Schema:
    """Simplify a schema to one type that is not null, taking the first such option of a union."""
    if schema.get("anyOf"):
        schema = min(
            options_of(schema),
            key=lambda option: (OMITTED in option, option.get("type") == "null"),
            default=without(schema, "anyOf"),
        )
    if isinstance(kinds := schema.get("type"), list):
        schema = schema | {"type": next((kind for kind in kinds if kind != "null"), "null")}
    return with_required_properties(schema) if schema.get("properties") else schema


def with_required_properties(schema: Schema) -> Schema:
    """Add to `properties` the names that only `required` has."""
    properties, others = schema.get("properties", {}), schema.get("additionalProperties")
    if not (missing := [name for name in schema.get("required", []) if name not in properties]):
        return schema
    added = dict.fromkeys(missing, others if isinstance(others, dict) else {})
    return schema | {"properties": properties | added}
