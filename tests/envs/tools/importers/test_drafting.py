import json
import random

import jsonschema
import pytest
import yaml

import retail
from maskworld.errors import InvalidRequestError
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.checking import play_through, task_sources
from maskworld_envs.tools.importers.definitions import definitions_in, read_definitions
from maskworld_envs.tools.importers.drafting import draft_spec
from maskworld_envs.tools.importers.yaml_output import as_yaml
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.spec.lint import lint
from maskworld_envs.tools.spec.models import Spec
from support import EXAMPLES, call, play, without_records

HELPDESK = json.loads((EXAMPLES / "helpdesk_tools.json").read_text())


def content(schema):
    return {"content": {"application/json": {"schema": schema}}}


PET = {"$ref": "#/components/schemas/Pet"}
PET_ID = {"name": "petId", "in": "path", "required": True, "schema": {"type": "string"}}
PETSTORE = {
    "openapi": "3.0.3",
    "paths": {
        "/v1/pets": {
            "get": {
                "parameters": [{"name": "limit", "in": "query", "schema": {"type": "integer"}}],
                "responses": {200: content({"type": "array", "items": PET})},
            },
            "post": {"requestBody": content(PET), "responses": {201: content(PET)}},
        },
        "/v1/pets/{petId}": {
            "parameters": [PET_ID],
            "get": {"operationId": "showPetById", "responses": {200: content(PET)}},
            "patch": {"requestBody": content(PET), "responses": {204: {}}},
        },
    },
    "components": {
        "schemas": {
            "Named": {"properties": {"name": {"type": "string"}}, "required": ["name"]},
            "Pet": {
                "allOf": [{"$ref": "#/components/schemas/Named"}],
                "properties": {
                    "id": {"type": "string", "readOnly": True},
                    "age": {
                        "type": "integer",
                        "nullable": True,
                        "minimum": 0,
                        "exclusiveMinimum": True,
                    },
                    "mother": PET,
                },
            },
        }
    },
}


def drafted(definitions):
    spec = Spec.model_validate(draft_spec("draft", definitions))
    assert lint(spec) == []
    return ToolWorld(spec)


def replies(world, actions):
    turns = play(world, without_records(world), actions)
    return [json.loads(turn.rules_text) for turn in turns]


def test_from_a_tool_list_to_a_checked_world(tmp_path, command):
    spec = tmp_path / "helpdesk.yaml"
    init = ("world", "init", EXAMPLES / "helpdesk_tools.json", "--name", "helpdesk", "--out", spec)
    assert command(*init).returncode == 0
    assert "is sound" in command("world", "check", spec, "--seeds", 2).stdout
    assert "--force" in command(*init).stderr


def test_a_draft_is_stateful():
    _, _, found, _, gone, listed = replies(
        drafted(definitions_in(HELPDESK)),
        [
            call("create_ticket", title="Printer", priority=2),
            call("create_ticket", title="Wifi", priority=2),
            call("get_ticket", ticket_id=1),
            call("delete_ticket", ticket_id=1),
            call("get_ticket", ticket_id=1),
            call("list_tickets", priority=2),
        ],
    )
    assert found == {"id": 1, "title": "Printer", "priority": 2}
    assert gone["error"]["code"] == "not_found"
    assert [ticket["title"] for ticket in listed["items"]] == ["Wifi"]


def test_the_formats_agree(tmp_path):
    functions = [tool["function"] for tool in HELPDESK]
    mcp = [
        {"name": f["name"], "description": f["description"], "inputSchema": f["parameters"]}
        for f in functions
    ]
    files = {
        "mcp.json": json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": mcp}}, indent=2),
        "bfcl.json": "\r\n\r\n".join(
            json.dumps(f).replace('"object"', '"dict"') for f in functions
        ),
        "tools.yaml": yaml.safe_dump({"tools": HELPDESK}),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8-sig")
        assert read_definitions(tmp_path / name) == definitions_in(HELPDESK)


def test_openapi_becomes_a_world_that_remembers(tmp_path):
    (api := tmp_path / "api.yaml").write_text(yaml.safe_dump(PETSTORE))
    (spec := tmp_path / "spec.yaml").write_text(as_yaml(draft_spec("pets", read_definitions(api))))
    made, _, shown, stranger, listed = replies(
        ToolWorld.load(spec),
        [
            call("create_pets", name="Rex"),
            call("update_pets_by_petId", petId="pet_1", name="Max"),
            call("showPetById", petId="pet_1"),
            call("showPetById", petId="unheard-of"),
            call("list_pets"),
        ],
    )
    assert (made["id"], made["name"]) == ("pet_1", "Rex")
    assert shown == made | {"name": "Max"}
    assert (listed, stranger["error"]["code"]) == ([shown], "not_found")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "no tools"),
        ('{"a": 1}', "is no tool"),
        ('{"swagger": "2.0"}', "no tools"),
        ("[{", r"^\S+:1:3: "),
        (
            '{"swagger": "2.0", "paths": {"/a": {"get": {"parameters": [{}]}}}}',
            "list_a: .* no name",
        ),
    ],
)
def test_other_files_are_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "tools.json").write_text(text)
    with pytest.raises(InvalidRequestError, match=cause):
        read_definitions(path)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": r"^ORD-[^a-z]\d{4}$"},
        {"type": "string", "minLength": 40, "maxLength": 41},
        {"type": "integer", "minimum": 10**6, "multipleOf": 7},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "number", "maximum": -5},
        {"type": "array", "items": {"enum": [1, 2, 3]}, "minItems": 3, "uniqueItems": True},
        {
            "anyOf": [
                {"type": "null"},
                {"type": "object", "properties": {"at": {"type": ["string", "null"]}}},
            ]
        },
    ],
)
def test_invented_values_fit_their_schema(schema):
    for seed in range(30):
        jsonschema.validate(invent(schema, "price", random.Random(seed)), schema)


def test_every_bfcl_tool_set_loads_and_accepts_its_recorded_calls(data):
    worlds, starts = {}, {}
    for line in (data / "bfcl.jsonl").read_text().splitlines():
        episode = json.loads(line)
        names = tuple(tool["name"] for tool in episode["tools"])
        if names not in worlds:
            world = worlds[names] = drafted(definitions_in(episode))
            starts[names] = world.start(world.generate(0))
        actions = [json.dumps(step["call"]) for step in episode["steps"]]
        turns = play(worlds[names], starts[names], actions)
        assert [t.reason for t in turns if t.reason and not t.reason.startswith("not_found")] == []
    for world in worlds.values():
        assert list(play_through(world, task_sources(world)[0], 1)) == []


def test_the_retail_spec_reproduces_what_its_records_allow(data):
    tally = retail.replay(data / "taubench_retail.jsonl")
    assert (tally["same"], tally["differs"]) == (500, 0)
