"""Expands the `$ref`s in a spec's schemas.

The policy gets self-contained schemas. Values are generated from trees of bounded size, which have
no references.
"""

from maskworld_envs.tools.schemas.normalising import (
    MAX_INVENTED,
    OMITTED,
    Schema,
    object_schema,
    with_children,
    without,
)
from maskworld_envs.tools.schemas.references import References, folded, name_in, names_within

SHARED = "#/schemas/"
_MAX_OPTIONAL_DEPTH = 2
_MAX_DEPTH = 10
_MAX_OPTIONAL_PARTS = 300
_MAX_PARTS = 3000
_MAX_ITEMS = 3


class SpecSchemas(References):
    """Reads a spec's schemas.

    It keeps references to `schemas`, and merges in those within a tool.
    """

    def __init__(self, shared: dict[str, Schema]) -> None:
        super().__init__({"schemas": shared})
        self._has_shared = bool(shared)

    def name_for(self, reference: str) -> str | None:
        is_shared = self._has_shared and reference.startswith(SHARED)
        return super().name_for(reference) if is_shared else None

    def declared(self, declared: Schema) -> Schema:
        """Return a tool's `input` or `output`, normalised, with its shared references kept."""
        return object_schema(declared, self.name_for)

    def parameters(self, declared: Schema) -> Schema:
        """Return a tool's `input` as the policy sees it, and as calls are validated."""
        return {"properties": {}} | self.self_contained(self.as_arguments(self.declared(declared)))

    def tree(self, parameters: Schema) -> Schema:
        """Expand a self-contained schema into a tree, cut off where it would grow too large."""
        return self._unfolded(parameters, ("",))

    def reply_tree(self, declared: Schema) -> Schema:
        """Expand a tool's `output` into a tree.

        Depth is counted from a record, so it has the same fields as the whole reply and in a list.
        """
        schema = self.declared(declared)
        is_record = "$ref" in schema or "allOf" in schema
        return self._unfolded(self.self_contained(schema), ("",) if is_record else ())

    def _unfolded(self, schema: Schema, trail: tuple[str, ...]) -> Schema:
        unfolder = _Unfolder(schema.get("$defs", {}))
        return unfolder.children(without(schema, "$defs"), trail, in_list=False)


class _Unfolder:
    """Expands references depth-first, and follows required ones further than optional ones.

    `trail` names the references that were followed to reach the current part.
    """

    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions, self._parts = definitions, 0

    def _visit(self, schema: Schema, trail: tuple[str, ...], in_list: bool) -> Schema:
        self._parts += 1
        if "$ref" in schema or "allOf" in schema:
            bases = [schema, *schema.get("allOf", [])]
            names = [name for name in map(name_in, bases) if name]
            is_cycle = any(trail.count(name) > 1 for name in names)
            if is_cycle or len(trail) > _MAX_DEPTH or self._parts > _MAX_PARTS:
                return {OMITTED: True}
            schema = folded(schema, self._definitions.__getitem__)
            trail = (*trail, names[0] if names else "")
        node = self.children(schema, trail, in_list)
        return {OMITTED: True} if _needs_omitted_part(node) else node

    def children(self, schema: Schema, trail: tuple[str, ...], in_list: bool) -> Schema:
        def visit(inner: Schema) -> Schema:
            return self._visit(inner, trail, in_list or "items" in schema)

        def if_room(inner: Schema) -> Schema:
            is_full = len(trail) >= _MAX_OPTIONAL_DEPTH or self._parts > _MAX_OPTIONAL_PARTS
            return {OMITTED: True} if is_full and names_within(inner) else visit(inner)

        node = with_children(without(schema, "properties", "anyOf", "not"), visit)
        if "not" in schema and not names_within(schema["not"]):
            node["not"] = schema["not"]
        if "properties" in schema:
            required = schema.get("required", [])
            node["properties"] = {
                name: visit(inner) if name in required else if_room(inner)
                for name, inner in schema["properties"].items()
            }
        if "anyOf" in schema:
            node["anyOf"], has_value = [], False
            for option in schema["anyOf"]:  # One option is enough to invent a value.
                unfolded = if_room(option) if has_value else visit(option)
                has_value |= OMITTED not in unfolded and unfolded.get("type") != "null"
                node["anyOf"].append(unfolded)
        if "array" in node.get("type", ""):
            node[MAX_INVENTED] = 1 if in_list else _MAX_ITEMS
        return node


def _needs_omitted_part(node: Schema) -> bool:
    """Whether no valid value can be built without a part that was cut off."""
    properties, items = node.get("properties", {}), node.get("items")
    lacks_a_field = any(OMITTED in properties.get(name, {}) for name in node.get("required", []))
    lacks_items = node.get("minItems") and isinstance(items, dict) and OMITTED in items
    lacks_options = node.get("anyOf") and all(OMITTED in option for option in node["anyOf"])
    return bool(lacks_a_field or lacks_items or lacks_options)
