"""Reads tool definitions: OpenAI tool lists, MCP `tools/list` results, BFCL docs and OpenAPI 3."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from maskworld._files import read_text
from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.documents import Document
from maskworld_envs.tools.schemas import Schema, SchemaError, normalised, resolved

_METHODS = ("get", "post", "put", "patch", "delete")


class Definition(NamedTuple):
    name: str
    description: str
    input: Schema
    output: Schema | None


def read_definitions(path: Path) -> list[Definition]:
    try:
        definitions = definitions_in(_load(path))
    except SchemaError as error:
        raise InvalidRequestError(f"{path}: {error}") from None
    except (AttributeError, TypeError, KeyError) as error:
        raise InvalidRequestError(f"{path}: a tool's definition is malformed ({error!r})") from None
    return definitions


def definitions_in(document: Any) -> list[Definition]:
    by_name: dict[str, Definition] = {}
    for definition in _find(document):
        if by_name.setdefault(definition.name, definition) != definition:
            raise SchemaError(f"two different tools are called `{definition.name}`")
    if not by_name:
        raise SchemaError("it defines no tools")
    return list(by_name.values())


def _load(path: Path) -> Any:
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    # BFCL's files end in .json, but hold one object a line.
    if not all(line.strip().startswith("{") for _, line in lines[:2]) or len(lines) < 2:
        return Document.read(path).data
    rows = []
    for number, line in lines:
        try:
            rows.append(json.loads(line))
        except ValueError as error:
            raise InvalidRequestError(f"{path}, line {number}: not JSON: {error}") from None
    return rows


def _find(node: Any) -> Iterator[Definition]:
    match node:
        case list():
            for item in node:
                yield from _find(item)
        case {"swagger": _}:
            raise SchemaError("this is Swagger 2; convert it to OpenAPI 3 first")
        case {"openapi": _}:
            yield from _operations(node)
        case {"result": inner} | {"tools": inner} | {"functions": inner} | {"function": inner}:
            yield from _find(inner)
        case {"name": str(name)}:
            inputs = _first(node, "parameters", "inputSchema", "input_schema")
            output = _first(node, "outputSchema", "output_schema", "response")
            description = str(node.get("description") or "")
            yield Definition(
                name, description, _arguments(normalised(inputs)), _reply(output, output)
            )
        case _:
            raise SchemaError(
                f"{json.dumps(node)[:60]} is no tool. Give OpenAI tools, an MCP tools/list result, "
                "BFCL function docs or OpenAPI 3"
            )


def _first(node: dict[str, Any], *keys: str) -> Any:
    return next((node[key] for key in keys if node.get(key)), {})


def _arguments(schema: Schema) -> Schema:
    return {"type": "object", "properties": {}} | schema


def _reply(schema: Any, root: Any) -> Schema | None:
    """A schema that says nothing but "an object" counts as none."""
    schema = normalised(schema, root)
    return schema if schema.get("properties") or schema.get("type", "object") != "object" else None


def _operations(api: dict[str, Any]) -> Iterator[Definition]:
    for path, item in (api.get("paths") or {}).items():
        item = resolved(item, api)
        for method in _METHODS:
            if (operation := item.get(method)) is not None:
                name = re.sub(r"\W+", "_", operation.get("operationId") or _name(method, path))
                summary = " ".join(filter(None, map(operation.get, ("summary", "description"))))
                parameters = [*item.get("parameters", []), *operation.get("parameters", [])]
                responses = sorted(operation.get("responses", {}).items())
                good: Any = next(
                    (reply for status, reply in responses if status.startswith("2")), {}
                )
                inputs = _operation_arguments(parameters, operation.get("requestBody", {}), api)
                yield Definition(name.strip("_"), summary, inputs, _reply(_content(good, api), api))


def _name(method: str, path: str) -> str:
    """`GET /pets` is `list_pets`, and `GET /pets/{id}` is `get_pets_by_id`."""
    words = [re.sub(r"\{(.*)\}", r"by_\1", part) for part in path.split("/") if part]
    verbs = {"get": "get" if path.endswith("}") else "list", "post": "create", "delete": "delete"}
    return "_".join(
        [verbs.get(method, "update"), *(w for w in words if not re.fullmatch(r"api|v\d+", w))]
    )


def _content(holder: Any, api: dict[str, Any]) -> Any:
    options = resolved(holder, api).get("content") or {}
    media: Any = next(
        (m for kind, m in options.items() if "json" in kind), next(iter(options.values()), {})
    )
    return media.get("schema", {})


def _operation_arguments(parameters: list[Any], body: Any, api: dict[str, Any]) -> Schema:
    """Parameters, and the body's fields beside them."""
    content = normalised(_content(body, api), api)
    fields = content.get("properties", {"body": content} if content else {})
    properties = {name: schema for name, schema in fields.items() if not schema.get("readOnly")}
    required = [name for name in content.get("required", []) if name in properties]
    for parameter in (resolved(parameter, api) for parameter in parameters):
        described = {"description": parameter["description"]} if "description" in parameter else {}
        properties[parameter["name"]] = normalised(parameter.get("schema", {}), api) | described
        if parameter.get("required") and parameter["name"] not in required:
            required.append(parameter["name"])
    return {"type": "object", "properties": properties, "required": required}
