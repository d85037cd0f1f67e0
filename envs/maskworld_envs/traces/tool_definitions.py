"""Reads the tool definitions in a log, with the parser of `maskworld world init`."""

import functools
import json
from typing import Any

from maskworld_envs.tools.importers.definitions import definitions_in
from maskworld_envs.tools.schemas.normalising import SchemaError
from maskworld_envs.traces.rows import LogError

MAX_CACHED_TOOL_LISTS = 64


def openai_tools(definitions: Any) -> list[dict[str, Any]]:
    """Convert to OpenAI's function format. A declared reply schema goes under `response`."""
    return list(_convert(json.dumps(definitions))) if definitions else []


def listed_tools(value: Any) -> list[dict[str, Any]]:
    """Convert a value that may or may not define tools. Names alone are no definitions."""
    try:
        tools = openai_tools(value)
    except LogError:
        return []
    functions = (tool["function"] for tool in tools)
    is_defined = any(f["description"] or f["parameters"].get("properties") for f in functions)
    return tools if is_defined else []


@functools.lru_cache(MAX_CACHED_TOOL_LISTS)  # A log repeats the same few lists in every row.
def _convert(definitions: str) -> list[dict[str, Any]]:
    try:
        parsed = definitions_in(json.loads(definitions))
    except SchemaError as error:
        raise LogError(f"its tools are malformed: {error}") from None
    tools = []
    for name, description, parameters, response in parsed:
        function = {"name": name, "description": description, "parameters": parameters}
        if response:
            function["response"] = response
        tools.append({"type": "function", "function": function})
    return tools
