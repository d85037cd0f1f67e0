"""Moves the tools' `$defs` into the spec's `schemas`, so that each is written once."""

from itertools import count

from maskworld_envs.tools.schemas.normalising import Schema, is_schema, with_children, without
from maskworld_envs.tools.schemas.references import name_in
from maskworld_envs.tools.schemas.unfolding import SHARED


class SharedSchemas:
    def __init__(self) -> None:
        self.by_name: dict[str, Schema] = {}
        self._originals: dict[str, Schema] = {}

    def hoist(self, schema: Schema) -> Schema:
        """Move the schema's `$defs` into `by_name`, and return it with redirected `$ref`s."""
        definitions = schema.get("$defs", {})
        suffix = self._suffix_for(definitions)

        def redirected(node: Schema) -> Schema:
            name = name_in(node)
            reference = {"$ref": SHARED + name + suffix} if name else {}
            return with_children(node, redirected) | reference

        for name, definition in definitions.items():
            if name + suffix not in self.by_name:
                self._originals[name + suffix] = definition
                self.by_name[name + suffix] = redirected(definition)
        schema = redirected(without(schema, "$defs"))
        # `allOf` stops a spec from reading the schema's keywords as the names of properties.
        return schema if is_schema(schema) else {"allOf": [schema]}

    def _suffix_for(self, definitions: dict[str, Schema]) -> str:
        """Return a suffix that keeps these definitions apart from others of the same names."""
        suffixes = (f"_{number}" if number > 1 else "" for number in count(1))
        return next(
            suffix
            for suffix in suffixes
            if all(self._originals.get(n + suffix, d) == d for n, d in definitions.items())
        )
