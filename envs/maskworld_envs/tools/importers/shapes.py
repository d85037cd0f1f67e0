"""Finds where a tool's output schema has room for a record, or for a list of records."""

from maskworld_envs.tools.schemas.normalising import Schema, plain


def holds_record(schema: Schema) -> bool:
    """Return whether any record fits `schema` once its fields are trimmed and completed."""
    schema = plain(schema)
    limits = {"required", "minProperties", "maxProperties", "enum", "const"} & schema.keys()
    is_open = not limits and schema.get("additionalProperties", True) in (True, {})
    return schema.get("type", "object") == "object" and bool(schema.get("properties") or is_open)


def list_field(output: Schema) -> str | None:
    """Return the field that holds the records, `""` if the reply is itself the list, or None."""
    output = plain(output)
    fields = {"": output} | {name: plain(s) for name, s in output.get("properties", {}).items()}
    return next((name for name, schema in fields.items() if _holds_records(schema)), None)


def _holds_records(schema: Schema) -> bool:
    items = schema.get("items", True)
    if schema.get("type") != "array" or schema.get("minItems") or "prefixItems" in schema:
        return False  # A collection can be empty.
    return items if isinstance(items, bool) else holds_record(items)


def list_schema(output: Schema) -> Schema:
    field = list_field(output)
    return plain(plain(output)["properties"][field] if field else output)


def record_wrapper(output: Schema, noun: str) -> str | None:
    """Return the reply's field that holds the record, as in `{"ok": true, "user": {...}}`."""
    properties = plain(output).get("properties", {})
    for name in (noun, "data"):
        inner = plain(properties.get(name, {}))
        if inner.get("type") == "object" and holds_record(inner):
            return name
    return None


def record_schema(output: Schema, noun: str) -> dict[str, Schema]:
    """Return the fields that a reply shows of one record, or of each record in its list."""
    record = plain(output)
    if wrapper := record_wrapper(output, noun):
        record = plain(record["properties"][wrapper])
    elif list_field(output) is not None and "id" not in record.get("properties", {}):
        items = list_schema(output).get("items")
        record = plain(items) if isinstance(items, dict) else {}
    return dict(record.get("properties", {}))
