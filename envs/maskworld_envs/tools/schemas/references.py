"""Handles `$ref`s to shared definitions. Each is read once, and a long one is never copied out."""

import json
import re
from collections.abc import Callable, Container, Iterable
from typing import Any

from maskworld_envs.tools.schemas.normalising import (
    DEFS,
    Schema,
    merged,
    normalised,
    pointed_at,
    with_children,
    with_required_properties,
    without,
)

_MAX_INLINED_CHARS = 2000
_MAX_UNION_DEPTH = 4


def name_in(schema: Schema) -> str | None:
    """Return the name of the definition that `schema` itself refers to, if any."""
    reference = schema.get("$ref")
    return reference.removeprefix(DEFS) if isinstance(reference, str) else None


def names_within(schema: Schema) -> list[str]:
    """Return the name of each definition that `schema` or a part of it refers to, with repeats."""
    names, pending = [], [schema]
    while pending:
        node = pending.pop()
        with_children(node, pending.append)
        if name := name_in(node):
            names.append(name)
    return names[::-1]


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def folded(schema: Schema, definition: Callable[[str], Schema]) -> Schema:
    """Return the schema with its own `$ref` and `allOf` merged in. Nested references stay."""
    if "$ref" not in schema and "allOf" not in schema:
        return schema
    result: Schema = {}
    pending = [schema]
    seen: set[str] = set()
    while pending:
        part = pending.pop()
        own = without(part, "$ref", "allOf")
        if seen & {name_in(option) for option in own.get("anyOf", [])}:
            del own["anyOf"]  # This is a base type that lists its subtypes, reached from one.
        for field in own.get("properties", {}).keys() & result.get("properties", {}).keys():
            both = {"allOf": [own["properties"][field], result["properties"][field]]}
            result["properties"] = result["properties"] | {field: both}
        result = merged(own, result) if result else own
        pending += part.get("allOf", [])
        if (name := name_in(part)) and name not in seen:
            seen.add(name)
            pending.append(definition(name))
    return result


class References:
    """The definitions that the schemas of one document refer to."""

    def __init__(self, root: Any, repair: Callable[[Schema], Schema] | None = None) -> None:
        self._root, self._repair = root, repair
        self._names: dict[str, str] = {}
        self._targets: dict[str, Any] = {}
        self._definitions: dict[str, Schema] = {}
        self._measures: dict[str, tuple[int, list[str]]] = {}
        self._compacted: dict[str, Schema] = {}

    def name_for(self, reference: str) -> str | None:
        """Return the name under which a reference is kept."""
        if reference not in self._names:
            target = pointed_at(reference, self._root)
            last_step = re.sub(r"[^A-Za-z0-9_.-]+", "_", reference.rpartition("/")[2]).strip("_")
            self._names[reference] = name = unused_name(last_step or "root", self._targets)
            self._targets[name] = target
        return self._names[reference]

    def read(self, schema: Any) -> Schema:
        return normalised(schema, keep=self.name_for, repair=self._repair)

    def definition(self, name: str) -> Schema:
        if name not in self._definitions:
            self._definitions[name] = self.read(self._targets[name])
        return self._definitions[name]

    def folded(self, schema: Schema) -> Schema:
        return folded(schema, self.definition)

    def bundled(self, schema: Schema) -> Schema:
        """Return the schema with every definition that it needs under `$defs`."""
        needed = _closure(schema, self.definition, lambda name: self._measure(name)[1])
        return schema | {"$defs": needed} if needed else schema

    def self_contained(self, schema: Schema) -> Schema:
        """Return the schema with short definitions in place, and the others under `$defs`."""
        if not names_within(schema):
            return schema
        schema = self._inlined(self.folded(schema))
        needed = _closure(schema, self._compact, lambda name: names_within(self._compact(name)))
        return schema | {"$defs": needed} if needed else schema

    def as_arguments(self, schema: Schema) -> Schema:
        """Return an object schema that lists every argument, also those of a union's options."""
        schema = self.folded(schema)
        if not isinstance(schema.get("anyOf"), list):
            return with_required_properties(schema)
        options = [o for o in self.options(schema) if "object" in o.get("type", "object")]
        if not options:
            return schema
        own = schema.get("properties", {})
        variants: dict[str, list[Schema]] = {}
        for option in options:
            for name, inner in option.get("properties", {}).items():
                if name not in own and inner not in variants.setdefault(name, []):
                    variants[name].append(inner)
        properties = own | {name: _any_of(found) for name, found in variants.items()}
        properties |= {n: {} for o in options for n in o.get("required", []) if n not in properties}
        always = [n for n in properties if all(n in o.get("required", []) for o in options)]
        arguments = merged(schema, {"type": "object", "properties": properties, "required": always})
        if any(option.get("additionalProperties") for option in options):
            arguments.setdefault("additionalProperties", True)
        return arguments | {"anyOf": [_admitting(option, own) for option in options]}

    def options(self, union: Schema, depth: int = 0) -> list[Schema]:
        """Return a union's options, with references merged in and nested unions flattened."""
        options = []
        for option in map(self.folded, union["anyOf"]):
            if option.get("anyOf") and depth < _MAX_UNION_DEPTH:
                common = without(option, "anyOf")
                options += [merged(common, inner) for inner in self.options(option, depth + 1)]
            else:
                options.append(option)
        return options

    def _measure(self, name: str) -> tuple[int, list[str]]:
        """Return a definition's length as JSON, and the references in it."""
        if name not in self._measures:
            definition = self.definition(name)
            self._measures[name] = len(json.dumps(definition)), names_within(definition)
        return self._measures[name]

    def _is_short(self, name: str) -> bool:
        """Whether a definition is short with all its references written out.

        No recursive one is.
        """
        total, pending = 0, [name]
        while pending and total <= _MAX_INLINED_CHARS:
            length, names = self._measure(pending.pop())
            total += length
            pending += names
        return total <= _MAX_INLINED_CHARS

    def _compact(self, name: str) -> Schema:
        if name not in self._compacted:
            self._compacted[name] = self._inlined(self.folded({"$ref": DEFS + name}))
        return self._compacted[name]

    def _inlined(self, schema: Schema) -> Schema:
        """Return the schema with its short definitions written in place."""
        bases = [{"$ref": schema.get("$ref")}, *schema.get("allOf", [])]
        long = [name for name in map(name_in, bases) if name and not self._is_short(name)]
        if not long and not any("allOf" in base for base in bases):
            schema = self.folded(schema)
        elif long and "type" in (target := self.definition(long[0])):
            # Some clients follow no references, so they get the type.
            schema = {"type": target["type"]} | schema
        return _without_redundant_options(with_children(schema, self._inlined))


def _closure(
    schema: Schema, definition: Callable[[str], Schema], names_in: Callable[[str], Iterable[str]]
) -> dict[str, Schema]:
    """Return the definitions that `schema` needs, directly or through other definitions."""
    needed, pending = {}, names_within(schema)
    for name in pending:  # Breadth-first: the list grows meanwhile.
        if name not in needed:
            needed[name] = definition(name)
            pending.extend(names_in(name))
    return needed


def _any_of(variants: list[Schema]) -> Schema:
    """Join the schemas that several options give one argument. Their defaults are dropped."""
    variants = [without(variant, "default") for variant in variants]
    if len(variants) == 1:
        return variants[0]
    kinds = [variant.get("type") for variant in variants]
    is_uniform = kinds[0] and all(kind == kinds[0] for kind in kinds)
    return {"type": kinds[0], "anyOf": variants} if is_uniform else {"anyOf": variants}


def _admitting(option: Schema, names: Iterable[str]) -> Schema:
    """Make an option that forbids other properties accept the `names` declared beside the union."""
    if option.get("additionalProperties") is not False:
        return option
    return option | {"properties": {name: {} for name in names} | option.get("properties", {})}


def _without_redundant_options(schema: Schema) -> Schema:
    """Drop a union of constants if an `enum` beside it already lists the allowed values."""
    options = schema.get("anyOf")
    if "enum" in schema and options and all("const" in option for option in options):
        return without(schema, "anyOf")
    return schema
