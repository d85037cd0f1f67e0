"""Drafts the steps of a tool that lists records: search, filters and pagination."""

import random
from collections.abc import Iterator
from itertools import islice
from typing import Any

from maskworld_envs.tools import naming
from maskworld_envs.tools.expressions.source import argument_source, field_source, is_given
from maskworld_envs.tools.importers.definitions import Definition
from maskworld_envs.tools.importers.entities import DraftedEntity, payload
from maskworld_envs.tools.importers.roles import Role
from maskworld_envs.tools.importers.shapes import list_field, list_schema
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.schemas.normalising import Schema, plain
from maskworld_envs.tools.schemas.validation import Validator

_MAX_FILTERS = 20
_MIN_LARGE_RECORD_VALUES = 30
_MAX_PAGE_VALUES = 500


def draft_listing(entity: DraftedEntity, role: Role) -> tuple[list[dict[str, Any]], Any]:
    """Return the tool's steps and its reply."""
    tool = role.tool
    find: dict[str, Any] = {"find": entity.collection}
    if query := next((name for name in naming.QUERY_ARGUMENTS if name in role.arguments), None):
        find["query"] = argument_source(query)
    if filters := list(islice(_filters(entity, role), _MAX_FILTERS)):
        find["where"] = " and ".join(filters)
    steps = [find | {"as": "found"}, {"page": "found"} | _paging(tool) | {"as": "page"}]
    if not tool.output:
        return steps, "page"
    output, field = plain(tool.output), list_field(tool.output)
    longest = list_schema(output).get("maxItems")
    items = "page.items" if longest is None else f"page.items[:{longest}]"
    if not field:
        return steps, items
    counts = {"total": "total", "total_count": "total", "count": "total", "total_pages": "pages"}
    counts |= {name: name for name in ("page", "pages", "has_more")}
    reply = {
        name: f"page.{part}"
        for name, part in counts.items()
        if name in output["properties"] and _holds_page_part(output["properties"][name], part)
    }
    return steps, reply | {field: items}


def _filters(entity: DraftedEntity, role: Role) -> Iterator[str]:
    """Yield a condition for each argument that has a field's name, and ignore the others."""
    yield from (field_source("it", flag) for flag in role.modifiers if flag in entity.flags())
    paging = (*naming.QUERY_ARGUMENTS, *naming.PAGE_SIZE_ARGUMENTS, "page")
    for name, schema in payload(role).items():
        if name in paging or name not in (*entity.fields, *entity.flags()):
            continue
        given = argument_source(name)
        stored = (
            field_source("it", name)
            if name.isidentifier()
            else f"({name!r} in it and it[{name!r}])"
        )
        if schema.get("type") == "array":
            test = f"any(lower(str(x)) in lower(str({stored})) for x in {given})"
        elif name == entity.title or entity.fields.get(name, {}).get("type") == "array":
            test = f"lower(str({given})) in lower(str({stored}))"
        elif schema.get("type") == "string":
            test = f"lower(str({stored})) == lower({given})"
        else:
            test = f"{stored} == {given}"
        if "all" in schema.get("enum", []):
            test = f"{given} == 'all' or {test}"
        yield f"({test})" if name in role.required else f"(not {is_given(name)} or {test})"


def _paging(tool: Definition) -> dict[str, Any]:
    """Return the `number` and `size` of the `page` step, from the tool's paging arguments."""
    arguments = tool.input["properties"]
    number: int | str = 1
    size: int | str = 1000
    if (page := arguments.get("page")) is not None:
        asked = _whole_number("page", page, 0)
        from_zero = page.get("default", page.get("minimum")) == 0
        number, size = f"max(0, {asked}) + 1" if from_zero else f"max(1, {asked})", 10
    if name := next((name for name in naming.PAGE_SIZE_ARGUMENTS if name in arguments), None):
        size = f"max(1, {_whole_number(name, arguments[name], 10)})"
    if tool.output:  # Each value that a record lacks is invented, which takes time.
        sample = invent(list_schema(tool.output) | {"maxItems": 1}, "", random.Random(0))
        if (values := _count_values(sample)) >= _MIN_LARGE_RECORD_VALUES:
            most = max(1, _MAX_PAGE_VALUES // values)
            size = min(most, size) if isinstance(size, int) else f"min({most}, {size})"
    return {"number": number, "size": size}


def _whole_number(name: str, schema: Schema, fallback: int) -> str:
    """Read an argument as a whole number, though it may be declared as a float or as text."""
    if schema.get("type") == "integer" and isinstance(schema.get("default") or 0, int):
        return f"{argument_source(name)} or {fallback}"
    return f"int(calculate(str({argument_source(name)})) or {fallback})"


def _count_values(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_count_values, value.values() if isinstance(value, dict) else value))
    return 1


def _holds_page_part(schema: Schema, part: str) -> bool:
    """Return whether a reply field's schema allows every value that this part of a page takes."""
    extremes = {"has_more": (False, True), "page": (1, 10**6)}.get(part, (0, 10**6))
    return all(map(Validator(schema).is_valid, extremes))
