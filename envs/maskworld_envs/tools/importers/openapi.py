"""Turns the operations of OpenAPI 3 and Swagger 2 documents into tools."""

import re
from collections.abc import Iterator
from typing import Any

from maskworld_envs.tools.schemas.dialects import Warn, without_nulls
from maskworld_envs.tools.schemas.normalising import Schema, SchemaError, resolved, without
from maskworld_envs.tools.schemas.references import References, unused_name

_METHODS = ("get", "post", "put", "patch", "delete")
_LOCATIONS = ("path", "query", "formData", "body", "header", "cookie")
"""Where two arguments have one name, the earlier location keeps it."""
_NOT_SCHEMA = ("name", "in", "required", "collectionFormat", "allowEmptyValue", "style", "explode")


def operations(
    api: dict[str, Any], references: References, warn: Warn
) -> Iterator[tuple[str, str, Schema, Schema]]:
    """Yield each operation's name, description, input schema and output schema."""
    names: set[str] = set()
    for path, written in (api.get("paths") or {}).items():
        if path.startswith("x-"):
            continue
        item = without_nulls(resolved(written or {}, api))
        for method in (method for method in _METHODS if method in item):
            operation = without_nulls(item[method])
            wanted = _identifier(operation.get("operationId", "")) or _default_name(method, path)
            names.add(name := unused_name(wanted, names))
            if name != wanted:
                warn(f"the name {wanted!r} is taken, so {method.upper()} {path!r} is {name!r}")
            summary = " ".join(filter(None, map(operation.get, ("summary", "description"))))
            parameters = [*item.get("parameters", []), *operation.get("parameters", [])]
            try:
                found = _arguments(parameters, operation.get("requestBody", {}), api, references)
                reply = references.read(_schema(_success_response(operation, api)))
            except SchemaError as error:
                raise SchemaError(f"{name}: {error}") from None
            yield name, summary, _merge_arguments(name, found, warn), reply


def _identifier(text: Any) -> str:
    return re.sub(r"\W+", "_", str(text)).strip("_")


def _default_name(method: str, path: str) -> str:
    """Name an operation: `GET /pets` is `list_pets`, and `GET /pets/{id}` is `get_pets_by_id`."""
    words = [re.sub(r"\{(.*)\}", r"by_\1", part) for part in path.split("/") if part]
    verbs = {"get": "get" if path.endswith("}") else "list", "post": "create", "delete": "delete"}
    kept = (word for word in words if not re.fullmatch(r"api|v\d+", word))
    return _identifier("_".join([verbs.get(method, "update"), *kept]))


def _success_response(operation: dict[str, Any], api: dict[str, Any]) -> Any:
    responses = {str(status): reply for status, reply in operation.get("responses", {}).items()}
    good = (responses[status] for status in sorted(responses) if status.startswith("2"))
    return resolved(next(good, None) or {}, api)


def _schema(holder: dict[str, Any]) -> Any:
    """Return a parameter's, body's or response's schema, which a media type may wrap."""
    options = holder.get("content") or {}
    media = next(
        (m for kind, m in options.items() if "json" in kind), next(iter(options.values()), holder)
    )
    return (media or {}).get("schema") or {}


_Arguments = dict[tuple[str, str], tuple[Schema, bool]]
"""This maps an argument's location and name to its schema and whether it is required."""


def _arguments(
    parameters: list[Any], body: Any, api: dict[str, Any], references: References
) -> _Arguments:
    found: _Arguments = {}
    for parameter in (resolved(parameter, api) for parameter in parameters):
        location = parameter.get("in", "query")
        if location == "body":
            body = parameter
            continue
        if parameter.get("name") in (None, ""):
            raise SchemaError("a parameter has no name")
        is_swagger = "schema" not in parameter and "content" not in parameter
        schema = references.read(
            without(parameter, *_NOT_SCHEMA) if is_swagger else _schema(parameter)
        )
        if parameter.get("description"):
            schema |= {"description": str(parameter["description"])}
        is_required = location == "path" or bool(parameter.get("required"))
        found[location, str(parameter["name"])] = schema, is_required
    return _body_fields(resolved(body, api), references) | found


def _body_fields(body: dict[str, Any], references: References) -> _Arguments:
    """Make an argument of each field of an object body, or the one argument `body` of any other."""
    if not (schema := references.read(_schema(body))):
        return {}
    if "properties" not in references.folded(schema):
        return {("body", "body"): (schema, bool(body.get("required")))}
    fields = references.as_arguments(schema)
    return {
        ("body", name): (inner, name in fields.get("required", []))
        for name, inner in fields["properties"].items()
        if not references.folded(inner).get("readOnly")
    }


def _merge_arguments(tool: str, found: _Arguments, warn: Warn) -> Schema:
    """Join the arguments of all locations in one schema. A clashing name gets a prefix."""

    def rank(location: str) -> int:
        return _LOCATIONS.index(location) if location in _LOCATIONS else len(_LOCATIONS)

    owners: dict[str, str] = {}
    for location, name in sorted(found, key=lambda key: rank(key[0])):
        owners.setdefault(name, location)
    properties: dict[str, Schema] = {}
    required = []
    for (location, name), (schema, is_required) in found.items():
        argument = name
        if owners[name] != location:
            argument = unused_name(f"{location}_{name}", {*owners, *properties})
            warn(
                f"{tool}: the {owners[name]} has {name!r} too, so the {location}'s is {argument!r}"
            )
        properties[argument] = schema
        if is_required:
            required.append(argument)
    return {"type": "object", "properties": properties, "required": required}
