"""JSON Schemas as tool vendors write them, brought to one plain form."""

from typing import Any

Schema = dict[str, Any]

_TYPE_NAMES = {
    **dict.fromkeys(("dict", "map", "hashmap"), "object"),
    **dict.fromkeys(("list", "tuple", "arraylist"), "array"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("int", "long"), "integer"),
    **dict.fromkeys(("str", "char"), "string"),
    "bool": "boolean",
}
_DEEPEST = 12
_MOST_PARTS = 20_000


class SchemaError(ValueError):
    pass


def object_schema(declared: Schema) -> Schema:
    """A spec's `input` or `output`: a schema, or just its properties.

    In the short form a property may be a type's name, and is required unless it has a `default`.
    """
    if _is_schema(declared):
        return normalised(declared)
    properties = {name: normalised(schema) for name, schema in declared.items()}
    required = [name for name, schema in properties.items() if "default" not in schema]
    return {"type": "object", "properties": properties, "required": required}


def _is_schema(declared: Schema) -> bool:
    """`{type: string, size: integer}` has a property called `type`; `{type: string}` has none."""
    if any(key in declared for key in ("$ref", "anyOf", "oneOf", "allOf")):
        return True
    kind = declared.get("type")
    return isinstance(kind, list) or (
        isinstance(kind, str)
        and (
            _TYPE_NAMES.get(kind, kind) in ("object", "array") or set(declared) <= _SCALAR_KEYWORDS
        )
    )


_SCALAR_KEYWORDS = {
    *("type", "title", "description", "enum", "const", "default", "example", "examples"),
    *("format", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}


def resolved(node: Any, root: Any) -> Any:
    """What `node` refers to within `root`, or `node` itself. Nothing is ever fetched."""
    for _ in range(_DEEPEST):
        if not isinstance(node, dict) or not isinstance(reference := node.get("$ref"), str):
            return node
        if not reference.startswith("#"):
            raise SchemaError(f"`{reference}` is in another file; bundle it into this one")
        target = root
        for step in reference.split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            try:
                target = target[int(step) if isinstance(target, list) else step]
            except (LookupError, TypeError, ValueError):
                raise SchemaError(f"`{reference}` refers to nothing") from None
        siblings = {key: value for key, value in node.items() if key != "$ref"}
        node = target | siblings if isinstance(target, dict) else target
    raise SchemaError(f"`{reference}` refers to itself")


def normalised(schema: Any, root: Any = None) -> Schema:
    """With standard type names, and with references and `allOf` folded in."""
    root = schema if root is None else root
    parts = 0

    def visit(node: Any, trail: tuple[str, ...], depth: int) -> Schema:
        nonlocal parts
        parts += 1
        if isinstance(node, str):
            node = {"type": node}
        reference = node.get("$ref") if isinstance(node, dict) else None
        if (
            not isinstance(node, dict)
            or reference in trail
            or depth > _DEEPEST
            or parts > _MOST_PARTS
        ):
            return {}  # Where a schema contains itself, anything goes.
        trail = (*trail, reference) if reference else trail
        node = {k: v for k, v in resolved(node, root).items() if k not in _DROPPED}

        def child(inner: Any) -> Schema:
            return visit(inner, trail, depth + 1)

        if isinstance(node.get("properties"), dict):
            node["properties"] = {name: child(inner) for name, inner in node["properties"].items()}
        for key in ("items", "additionalProperties", "not"):
            if key in node and not isinstance(node[key], bool):
                node[key] = child(node[key])
        for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            if isinstance(node.get(key), list):
                node[key] = list(map(child, node[key]))
        if "oneOf" in node:  # Folding can make the options overlap.
            node["anyOf"] = node.pop("oneOf")
        for part in node.pop("allOf", []):
            node = _merged(part, node)
        return _with_standard_types(node)

    return visit(schema, (), 0)


_DROPPED = {
    *("$defs", "definitions", "$schema", "$id", "$dynamicRef", "xml", "discriminator"),
    # These can hide references, and only ever narrow what is accepted.
    *("if", "then", "else", "patternProperties", "propertyNames", "contains", "dependentSchemas"),
    *("unevaluatedProperties", "unevaluatedItems"),
}


def _merged(base: Schema, more: Schema) -> Schema:
    merged = base | more
    if "properties" in merged:
        merged["properties"] = base.get("properties", {}) | more.get("properties", {})
        merged["required"] = list(
            dict.fromkeys(base.get("required", []) + more.get("required", []))
        )
    return merged


def _with_standard_types(node: Schema) -> Schema:
    declared = node.pop("type", "object" if "properties" in node else "any")
    names = [str(name).lower() for name in (declared if isinstance(declared, list) else [declared])]
    kinds = [_TYPE_NAMES.get(name, name) for name in names] + ["null"] * bool(
        node.pop("nullable", 0)
    )
    if isinstance(node.get("required"), bool):
        del node["required"]
    for bound in ("minimum", "maximum"):  # OpenAPI 3.0 makes the exclusive bounds flags.
        flag = f"exclusive{bound.title()}"
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    return node if "any" in kinds else {"type": kinds[0] if len(kinds) == 1 else kinds} | node


def plain(schema: Schema) -> Schema:
    """The first option of a union that is not null, with a single type."""
    if options := schema.get("anyOf"):
        chosen = next((option for option in options if option.get("type") != "null"), options[0])
        return plain({key: value for key, value in schema.items() if key != "anyOf"} | chosen)
    if isinstance(kinds := schema.get("type"), list):
        return schema | {"type": next((kind for kind in kinds if kind != "null"), "null")}
    return schema
