"""Every provider's way of listing tools gives the same definitions."""

import json
import re
from pathlib import Path

import pytest

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.importers.definitions import definitions_in, read_definitions

SCHEMA = {"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]}
NAMED = {"name": "stock", "description": "Looks it up."}
TOOL = NAMED | {"parameters": SCHEMA}
BEDROCK = {"toolSpec": NAMED | {"inputSchema": {"json": SCHEMA}}}


@pytest.mark.parametrize(
    "document",
    [
        [BEDROCK, {"cachePoint": {"type": "default"}}],
        {"toolConfig": {"tools": [BEDROCK], "toolChoice": {"auto": {}}}},
        [{"functionDeclarations": [TOOL]}, {"googleSearch": {}}],
        [
            {
                "function_declarations": [
                    NAMED | {"parameters": None, "parameters_json_schema": SCHEMA}
                ]
            }
        ],
        [{"type": "web_search"}, TOOL | {"type": "function"}],
        [NAMED | {"args_schema": json.dumps(SCHEMA)}],
        {"stock": {"description": "Looks it up.", "inputSchema": {"jsonSchema": SCHEMA}}},
    ],
)
def test_wrappers_make_no_difference(document):
    assert definitions_in(document) == definitions_in([TOOL])


def test_the_schemas_of_googles_sdk_keep_their_keywords():
    warnings = []
    stock, other = read_definitions(
        Path(__file__).parent / "tool_lists/gemini-sdk.json", warnings.append
    )
    arguments = stock.input["properties"]
    assert arguments["sku"] == {"type": "string", "maxLength": 4}
    assert arguments["tags"] == {"type": "array", "items": {"type": "string"}, "minItems": 1}
    assert arguments["n"] == {"anyOf": [{"type": "integer"}, {"type": "string"}]}
    assert (arguments["max_length"], stock.input["$defs"]) == (
        {"$ref": "#/$defs/L"},
        {"L": {"type": "integer"}},
    )
    assert (list(other.input["properties"]), list(other.output["properties"])) == (["q"], ["r"])
    assert ["google_search" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"name": "a"},\n]', "JSON allows no comma after the last item"),
        ('{"name": "a", }', "JSON allows no comma after the last item"),
        ('[\n// Ours\n{"name": "a"}]', "line 2 is not JSON: JSON allows no comments"),
        ("[{'name': 'a'}]", "straight double quotes"),
        ('[{"name": “a”}]', "straight double quotes"),
        ('[{"name": "a", "strict": True}]', "in lower case"),
        ('[{"name": "a"} {"name": "b"}]', "Expecting ',' delimiter"),
        (
            '[{"name": "a", "parameters": {"properties": 3}}]',
            "a: a keyword is missing, or has the wrong type",
        ),
        ('[{"name": "a", "parameters": ["b"]}]', 'a: its parameters, ["b"], are no JSON Schema'),
        ("[]", "it defines no tools"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    (path := tmp_path / "tools.json").write_text(text, "utf-8")
    with pytest.raises(InvalidRequestError, match=re.escape(cause)):
        read_definitions(path)
