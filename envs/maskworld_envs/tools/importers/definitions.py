"""Reads tool definitions: the tool lists of model APIs and of MCP, OpenAPI 3 and Swagger 2."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from maskworld.errors import InvalidRequestError
from maskworld.files import read_json_values
from maskworld_envs.core.documents import Document
from maskworld_envs.tools.importers.openapi import operations
from maskworld_envs.tools.schemas.dialects import Warn, repaired, without_nulls
from maskworld_envs.tools.schemas.normalising import Schema, SchemaError
from maskworld_envs.tools.schemas.references import References

_ResolveRefs = Callable[[References, Schema], Schema]

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_WRAPPERS = (
    *("result", "tools", "functions", "function", "custom"),  # MCP and OpenAI
    *("toolConfig", "toolSpec"),  # Bedrock
    *("functionDeclarations", "function_declarations"),  # Gemini
)
_INPUT_KEY = re.compile(r"(param|input|arg).*schema|parameters|params|schema", re.IGNORECASE)
_OUTPUT_KEY = re.compile(r"(output|response|return).*schema|response", re.IGNORECASE)
_GEMINI_KEYWORDS = {"ref": "$ref", "defs": "$defs", "type_": "type", "format_": "format"}


class Definition(NamedTuple):
    """This defines a tool. Whatever its schemas refer to is under their own `$defs`."""

    name: str
    description: str
    input: Schema
    output: Schema | None


def read_definitions(path: Path, warn: Warn = lambda _: None) -> list[Definition]:
    """Read a file's tools, and keep every `$ref`. `warn` is told what is renamed or left out."""
    document = _load(path)
    try:
        definitions = _deduplicated(_find(document, References.bundled, warn))
    except SchemaError as error:
        raise InvalidRequestError(f"{path}: {error}") from None
    if not definitions:
        raise InvalidRequestError(f"{path}: it defines no tools")
    return definitions


def definitions_in(document: Any) -> list[Definition]:
    """Read the tools in parsed JSON, and inline every `$ref` unless it is long or recursive."""
    return _deduplicated(_find(document, References.self_contained, lambda _: None))


def _deduplicated(definitions: Iterator[Definition]) -> list[Definition]:
    by_name: dict[str, Definition] = {}
    for definition in definitions:
        if by_name.setdefault(definition.name, definition) != definition:
            raise SchemaError(f"two different tools are called `{definition.name}`")
    return list(by_name.values())


def _load(path: Path) -> Any:
    if path.suffix.lower() in _JSON_SUFFIXES:  # BFCL's .json files hold one tool on each line.
        return [value for _, value in read_json_values(path)]
    document = Document.read(path)
    document.warn()
    return document.data


def _find(value: Any, resolve_refs: _ResolveRefs, warn: Warn) -> Iterator[Definition]:
    """Yield the tools in a value, however the provider wraps them."""
    match node := _decoded(value):
        case None:
            pass
        case list():
            for item in node:
                yield from _find(item, resolve_refs, warn)
        case {"openapi": _} | {"swagger": _}:
            with _errors_about("the API's description"):
                references = References(node, partial(repaired, warn=warn))
                for name, description, inputs, output in operations(node, references, warn):
                    reply = _output_schema(output, references, resolve_refs)
                    yield Definition(name, description, resolve_refs(references, inputs), reply)
        case dict() if wrapper := next((key for key in _WRAPPERS if key in node), None):
            yield from _find(node[wrapper], resolve_refs, warn)
        case {"name": str(name)}:
            with _errors_about(name):
                yield _function(node, resolve_refs, lambda message: warn(f"{name}: {message}"))
        case dict() if node and all(map(_has_input_schema, node.values())):  # Keyed by name.
            yield from _find([{"name": name} | node[name] for name in node], resolve_refs, warn)
        case dict() if _is_built_in_tool(node):
            warn(f"{json.dumps(node)[:60]} has no name or schema, so it is left out")
        case _:
            raise SchemaError(
                f"{json.dumps(node)[:60]} is no tool. Give a model API's list of tools, an MCP "
                "tools/list result, BFCL function docs, OpenAPI 3 or Swagger 2"
            )


def _decoded(value: Any) -> Any:
    """Undo what tables do: they keep nested values as JSON text, and pad objects with nulls."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    return without_nulls(value) if isinstance(value, dict) else value


@contextlib.contextmanager
def _errors_about(subject: str) -> Iterator[None]:
    """Say where a schema is at fault. A keyword may hold any JSON, so any operation can fail."""
    try:
        yield
    except SchemaError as error:
        raise SchemaError(f"{subject}: {error}") from None
    except (AttributeError, TypeError, LookupError, ValueError):
        raise SchemaError(f"{subject}: a keyword is missing, or has the wrong type") from None


def _has_input_schema(node: Any) -> bool:
    return isinstance(node, dict) and any(map(_INPUT_KEY.fullmatch, map(str, node)))


def _is_built_in_tool(node: dict[str, Any]) -> bool:
    """Recognise a provider's built-in tool: `{"type": "web_search"}` or `{"googleSearch": {}}`."""
    if "type" in node:
        return node["type"] not in ("function", "object")
    return len(node) == 1 and isinstance(next(iter(node.values())), dict)


def _function(node: dict[str, Any], resolve_refs: _ResolveRefs, warn: Warn) -> Definition:
    inputs, output = _schema(node, _INPUT_KEY), _schema(node, _OUTPUT_KEY)
    if not isinstance(inputs, dict):
        raise SchemaError(f"its parameters, {json.dumps(inputs)[:40]}, are no JSON Schema")
    repair = partial(repaired, warn=warn)
    in_input, in_output = References(inputs, repair), References(output, repair)
    arguments = {"type": "object", "properties": {}} | in_input.folded(in_input.read(inputs))
    if "object" in arguments["type"]:  # Arguments are never null.
        arguments["type"] = "object"
    return Definition(
        node["name"],
        str(node.get("description") or ""),
        resolve_refs(in_input, arguments),
        _output_schema(in_output.read(output), in_output, resolve_refs),
    )


def _schema(tool: dict[str, Any], key_pattern: re.Pattern[str]) -> Any:
    """Return the JSON Schema that a tool has under a key of this pattern, or an empty one."""
    found = (value for key, value in tool.items() if value and key_pattern.fullmatch(str(key)))
    match schema := _decoded(next(found, {})):
        case {"json": inner} | {"jsonSchema": inner} if "type" not in schema:  # Bedrock, Vercel
            return _decoded(inner)
        case {"type": "OBJECT"} | {"type_": "OBJECT"}:
            return _from_gemini(schema)
    return schema


def _from_gemini(schema: Any) -> Any:
    """Respell the keywords of a `Schema` from Google's SDKs, such as `any_of` and `ref`."""
    if isinstance(schema, list):
        return [_from_gemini(option) for option in schema]
    if not isinstance(schema, dict):
        return schema
    respelled = {}
    for written, value in without_nulls(schema).items():
        match keyword := _GEMINI_KEYWORDS.get(written) or to_camel(written):
            case "properties" | "$defs":
                value = {name: _from_gemini(inner) for name, inner in value.items()}
            case "items" | "anyOf" | "additionalProperties":
                value = _from_gemini(value)
            case "$ref":
                value = value.replace("#/defs/", "#/$defs/")
        respelled[keyword] = value
    return respelled


def _output_schema(
    schema: Schema, references: References, resolve_refs: _ResolveRefs
) -> Schema | None:
    """Return the output schema, or None if it says no more than "an object"."""
    top = references.folded(schema)
    if top.get("properties") or top.get("anyOf") or top.get("type", "object") != "object":
        return resolve_refs(references, schema)
    return None
