"""Tool lists as published: each must give a draft that is sound and accepts right calls."""

import json
import random
import re
from pathlib import Path

import jsonschema
import pytest

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.checking import play_through, task_sources
from maskworld_envs.tools.importers.definitions import definitions_in, read_definitions
from maskworld_envs.tools.importers.drafting import draft_spec
from maskworld_envs.tools.importers.yaml_output import as_yaml
from maskworld_envs.tools.schemas.invention import invent_arguments
from support import call, play, without_records

LISTS = Path(__file__).parent / "tool_lists"
TEXT, INTEGER = {"type": "string"}, {"type": "integer"}


class Draft:
    """What `world init` writes, read back and played as `world check` plays it."""

    def __init__(self, source, folder):
        if not isinstance(source, Path):
            (folder / "tools.json").write_text(json.dumps(source))
            source = folder / "tools.json"
        self.warnings = []
        self.text = as_yaml(draft_spec("draft", read_definitions(source, self.warnings.append)))
        (folder / "draft.yaml").write_text(self.text, "utf-8")
        self.world = world = ToolWorld.load(folder / "draft.yaml")
        assert list(play_through(world, task_sources(world)[0], 1)) == []
        self.start = world.start(world.generate(0))
        shown = [tool["function"] for tool in world.hints(self.start, opening=True)["tools"]]
        self.parameters = {tool["name"]: tool["parameters"] for tool in shown}

    def accepts(self, tool, /, **arguments):
        """Whether the call is well formed. It may still name a record that does not exist."""
        [turn] = play(self.world, self.start, [call(tool, **arguments)])
        return turn.reason is None or turn.reason.startswith(("not_found", "duplicate"))

    def replies(self, *actions):
        turns = play(self.world, without_records(self.world), actions)
        return [json.loads(turn.rules_text) for turn in turns]


@pytest.fixture
def draft(tmp_path):
    return lambda source: Draft(source, tmp_path)


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def tool(name, schema, output=None):
    return {"name": name, "inputSchema": schema, "outputSchema": output}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def content(schema):
    return {"content": {"application/json": {"schema": schema}}}


def operation(name, body=None, reply=None, parameters=()):
    return {
        "operationId": name,
        "parameters": list(parameters),
        "requestBody": body and content(body),
        "responses": {"200": reply and content(reply)},
    }


def api(*operations, **schemas):
    paths = {f"/{number}": {"post": found} for number, found in enumerate(operations)}
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}


def parameter(name, location, schema=TEXT):
    return {"name": name, "in": location, "required": True, "schema": schema}


def assert_self_contained(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    for reference in re.findall(r'"\$ref": "(.*?)"', json.dumps(schema)):
        assert reference.removeprefix("#/$defs/") in schema["$defs"]


@pytest.mark.parametrize(
    ("name", "tool", "right", "wrong"),
    [
        ("arrow-null-tools", "weigh_sack", {"sack": "flour"}, {"sack": "flour", "door": "back"}),
        ("number-page-size", "list_lanterns", {"limit": 2.5}, {"limit": "many"}),
        ("path-body-collision", "rename_shelf", {"name": "a", "body_name": "b"}, {"name": "a"}),
        ("root-union-input", "steer_lamp", {"mode": "dim", "level": 4}, {"mode": "dim"}),
        ("swagger-2", "fly_kite", {"colour": "red"}, {"colour": 1}),
        ("unicode-pattern", "name_boat", {"title": "Étoile du Nord"}, {"title": "étoile"}),
        ("ref-expansion", "get_farm", {"id": 1}, {}),
    ],
)
def test_a_draft_accepts_right_calls_only(draft, name, tool, right, wrong):
    drafted = draft(LISTS / f"{name}.json")
    assert (drafted.accepts(tool, **right), drafted.accepts(tool, **wrong)) == (True, False)
    assert len(drafted.text) < 10_000


@pytest.mark.parametrize(
    "name",
    ["discord.json", "github-mcp.json", "petstore.yaml", "slack.json", "todoist-mcp-server.json"],
)
def test_a_published_api_gives_a_sound_draft_of_about_its_own_size(draft, data, name):
    drafted = draft(data / "apis" / name)
    assert len(drafted.text) < 1.5 * (data / "apis" / name).stat().st_size + 1000
    assert_self_contained(max(drafted.parameters.values(), key=lambda schema: len(str(schema))))
    rng = random.Random(0)
    for tool, signature in drafted.world.signatures.items():
        assert drafted.accepts(tool, **invent_arguments(signature.input, rng)), tool


def test_init_prints_its_warnings(tmp_path, command):
    source = LISTS / "path-body-collision.json"
    result = command("world", "init", source, "--name", "shelves", "--out", tmp_path / "out.yaml")
    assert "warning: rename_shelf: the path has 'name' too" in result.stderr


def test_null_padding_at_every_level(draft):
    keywords = "type enum items properties required anyOf $ref const pattern minimum description"
    padding = dict.fromkeys(keywords.split())
    tags = padding | {"type": "array", "items": padding | TEXT | {"minLength": 2.0}}
    schema = padding | {"type": "object", "properties": {"tags": tags, "other": None}}
    functions = [{"name": "tag", "parameters": schema}, {"name": "ping", "parameters": padding}]
    drafted = draft([function | {"function": None, "response": None} for function in functions])
    expected = {"tags": {"type": "array", "items": TEXT | {"minLength": 2}}}
    assert drafted.parameters["tag"]["properties"] == expected
    assert drafted.accepts("ping")


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
@pytest.mark.parametrize("typed", [{}, {"type": "object"}])
def test_a_union_of_closed_references_beside_common_arguments(draft, keyword, typed):
    closed = {"additionalProperties": False}
    definitions = {
        "Dim": record("mode", "level", mode={"const": "dim"}, level=INTEGER) | closed,
        "Off": record("mode", mode={"const": "off"}, delay=INTEGER | {"default": 3}) | closed,
    }
    options = [{"$ref": f"#/$defs/{name}"} for name in definitions]
    schema = {"properties": {"lamp": TEXT}, keyword: options, "$defs": definitions} | typed
    drafted = draft([tool("steer", schema)])
    assert list(drafted.parameters["steer"]["properties"]) == ["lamp", "mode", "level", "delay"]
    assert drafted.accepts("steer", lamp="a", mode="dim", level=1)
    assert drafted.accepts("steer", mode="off")
    assert not drafted.accepts("steer", mode="off", level=1)


def test_a_union_of_required_lists_or_without_any_common_argument(draft):
    either = record(a=TEXT, b=TEXT) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    apart = {"anyOf": [record("a", a=TEXT), record("b", b=INTEGER), {"type": "null"}]}
    drafted = draft([tool("either", either), tool("apart", apart)])
    assert list(drafted.world.spec.tasks) == ["use_either", "use_apart"]
    assert drafted.accepts("either", b="x") and not drafted.accepts("either")
    assert drafted.accepts("apart", b=1) and not drafted.accepts("apart")


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"type": "List[str]"}, ["a"], "a"),
        ({"type": "str, optional"}, "a", 1),
        ({"type": "string", "enum": [1, 2]}, 1, 3),
        ({"type": "array", "enum": ["a", "b"]}, ["a"], ["c"]),
        ({"type": "array", "items": [TEXT, INTEGER]}, ["a", 1], [1, "a"]),
        ({"type": "integer", "maximum": "9", "enum": []}, 9, 10),
        ({"type": "number", "multipleOf": 0.01}, 19.99, 19.999),
        ({"type": "string", "pattern": "/^[a-c]+$/i"}, "AbC", "d"),
        ({"patternProperties": {"^x": {}}, "additionalProperties": False} | record(), {"x": 1}, 1),
        (record(a=TEXT | {"required": True}), {"a": "x"}, {}),
    ],
)
def test_dialects(draft, schema, right, wrong):
    drafted = draft([tool("use", record("value", value=schema), record(value=schema))])
    assert drafted.accepts("use", value=right) and not drafted.accepts("use", value=wrong)


def test_what_cannot_be_read_is_left_out_with_a_warning(draft):
    broken = TEXT | {"pattern": "(a", "maxLength": "long"}
    drafted = draft([tool("use", record("a", a={"type": "Date"}, b=broken))])
    assert drafted.accepts("use", a=1, b="b")
    for culprit, warning in zip(("'Date'", "'long'", "'(a'"), drafted.warnings, strict=True):
        assert culprit in warning


def test_names_and_values_stay_text(draft):
    texts = ["09", "1e3", "0o7", "12:30", "no", "null", "2024-01-01", "1_000", "~", "tRuE"]
    properties = {"type": {"enum": texts}, "$ref": TEXT, "properties": TEXT, "09": TEXT}
    scalar = {"type": "string", "contentEncoding": "base64"}
    drafted = draft([tool("{odd} name", record("type") | {"properties": properties}, scalar)])
    assert drafted.parameters["{odd} name"]["properties"] == properties
    assert isinstance(drafted.replies(call("{odd} name", type="09"))[0], str)


def test_colliding_operations_and_arguments_stay_apart(draft):
    places = [parameter("id", place) for place in ("header", "query", "path")]
    document = api(operation("a.b", record(id=TEXT), None, places), operation("a-b"))
    document["paths"]["/0"]["parameters"] = [parameter("id", "path", INTEGER)]  # Overridden.
    document["paths"]["/pets"] = {"put": {}, "patch": {}}
    drafted = draft(document)
    assert list(drafted.parameters) == ["a_b", "a_b_2", "update_pets", "update_pets_2"]
    assert drafted.accepts("a_b", id="1", query_id="2", header_id="3", body_id="4")
    assert len(drafted.warnings) == 5


def test_two_tools_may_mean_different_things_by_one_definition(draft):
    def taking(name, leaf):
        definitions = {"Box": record("leaf", leaf={"$ref": "#/$defs/Leaf"}), "Leaf": leaf}
        return tool(name, record("box", box={"$ref": "#/$defs/Box"}) | {"$defs": definitions})

    drafted = draft([taking("a", TEXT), taking("b", INTEGER), taking("c", TEXT)])
    assert list(drafted.world.spec.schemas) == ["Box", "Leaf", "Box_2", "Leaf_2"]
    assert [drafted.accepts(name, box={"leaf": 1}) for name in "abc"] == [False, True, False]


def test_swagger_bodies_forms_and_replies(draft):
    kite = {"$ref": "#/definitions/Kite"}
    found = {"200": {"$ref": "#/responses/Found"}}
    body = {"name": "kite", "in": "body", "schema": kite}
    form = [
        {"name": "photo", "in": "formData", "type": "file", "required": True},
        {"name": "tags", "in": "query", "type": "array", "items": TEXT, "collectionFormat": "csv"},
    ]
    drafted = draft(
        {
            "swagger": "2.0",
            "paths": {
                "/kites": {"post": {"parameters": [body], "responses": found}},
                "/kites/{id}": {
                    "parameters": [{"$ref": "#/parameters/Id"}],
                    "get": {"responses": found},
                    "put": {"operationId": "upload", "parameters": form},
                },
            },
            "parameters": {"Id": {"name": "id", "in": "path", "type": "integer"}},
            "responses": {"Found": {"schema": kite}},
            "definitions": {"Kite": record(id=INTEGER, colour=TEXT | {"x-nullable": True})},
        }
    )
    replies = drafted.replies(call("create_kites", colour="red"), call("get_kites_by_id", id=1))
    assert replies == [{"id": 1, "colour": "red"}] * 2
    assert drafted.accepts("upload", id=1, photo="bytes", tags=["a"])
    assert not drafted.accepts("upload", id=1)


@pytest.mark.parametrize(
    ("schema", "first", "size"),
    [
        ({"type": "number"}, 1.0, 2.5),
        (TEXT, "1", "2"),
        (INTEGER | {"minimum": 0}, 0, 2),
        (INTEGER | {"default": "2"}, 1, None),
    ],
)
def test_pages_of_any_type(draft, schema, first, size):
    paged = record(page=schema, perPage=schema)
    listed = record(items={"type": "array", "items": record(id=INTEGER)}, total=TEXT)
    drafted = draft([tool("create_kite", record()), tool("list_kites", paged, listed)])
    listing = call("list_kites", page=first, perPage=size)
    *_, page = drafted.replies(*[call("create_kite")] * 3, listing)
    assert page["items"] == [{"id": 1}, {"id": 2}]


def test_a_page_holds_fewer_records_if_they_are_large(draft):
    large = record(**{f"field_{number}": INTEGER for number in range(250)})
    listed = record(items={"type": "array", "items": large}, has_more={"type": "boolean"})
    drafted = draft([tool("create_kite", record()), tool("list_kites", record(), listed)])
    *_, page = drafted.replies(*[call("create_kite")] * 3, call("list_kites"))
    assert (len(page["items"]), page["has_more"]) == (2, True)


@pytest.mark.parametrize("pattern", ["^[0-9]+$", "^K[A-Z0-9]{8,}$"])
def test_a_new_key_fits_its_pattern_and_no_update_changes_it(draft, pattern):
    changes = record("kite_id", kite_id=TEXT | {"pattern": pattern}, id=TEXT, colour=TEXT)
    drafted = draft([tool("create_kite", record(size=INTEGER)), tool("update_kite", changes)])
    [made] = drafted.replies(call("create_kite", size=3))
    update = call("update_kite", kite_id=made["id"], id="other", colour="red")
    assert drafted.replies(call("create_kite", size=3), update)[1] == made | {"colour": "red"}


def test_a_recursive_union_is_checked_to_its_leaves_and_stored_whole(draft):
    terms = {"type": "array", "items": ref("Term"), "minItems": 1}
    branches = [record("op", "terms", terms=terms, op={"const": op}) for op in "abcdef"]
    holder = record("term", term=ref("Term"))
    key = [parameter("id", "path", INTEGER)]
    drafted = draft(
        api(
            operation("create_rule", holder, holder),
            operation("get_rule", None, holder, key),
            Term={"oneOf": [*branches, record("leaf", leaf=INTEGER)]},
        )
    )

    def nested(leaf):
        term = {"leaf": leaf}
        for _ in range(12):  # Without memoisation, 6**12 validations.
            term = {"op": "f", "terms": [term]}
        return term

    assert_self_contained(drafted.parameters["create_rule"])
    assert not drafted.accepts("create_rule", term=nested("one"))
    replies = drafted.replies(call("create_rule", term=nested(1)), call("get_rule", id=1))
    assert replies == [{"term": nested(1)}] * 2


def test_a_base_that_lists_its_subtypes(draft):
    pet = record("kind", kind=TEXT) | {"oneOf": [ref("Cat"), ref("Dog")]}
    cat = {"allOf": [ref("Pet"), record("lives", lives=INTEGER)]}
    dog = {"allOf": [ref("Pet"), record("breed", breed=TEXT)]}
    drafted = draft(api(operation("adopt", ref("Pet"), ref("Cat")), Pet=pet, Cat=cat, Dog=dog))
    [reply] = drafted.replies(call("adopt", kind="dog", breed="pug"))
    assert set(reply) == {"kind", "lives"}


@pytest.mark.parametrize(
    ("reference", "cause"),
    [("other.json#/Pet", "another file"), ("#/components/schemas/Lost", "refers to nothing")],
)
def test_a_reference_that_leads_nowhere_is_named(draft, reference, cause):
    with pytest.raises(InvalidRequestError, match=f"{re.escape(reference)}.*{cause}"):
        draft(api(operation("use", None, ref("Pet")), Pet=record(friend={"$ref": reference})))


def test_a_logs_tools_have_short_definitions_in_place():
    node = record(next={"$ref": "#/$defs/Node"})
    schema = record(size={"$ref": "#/$defs/Size"}, node={"$ref": "#/$defs/Node"})
    [found] = definitions_in([tool("use", schema | {"$defs": {"Size": INTEGER, "Node": node}})])
    assert (found.input["properties"]["size"], list(found.input["$defs"])) == (INTEGER, ["Node"])


def random_schemas(rng):
    """Six records that refer to each other. Only a reference to a later one is unavoidable."""

    def field(number):
        anyone = ref(f"S{rng.randrange(6)}")
        later = ref(f"S{rng.randint(number + 1, 5)}") if number < 5 else TEXT
        return rng.choice(
            [
                *(TEXT, INTEGER, TEXT | {"pattern": "^[a-f]{2,}-\\d+$", "maxLength": 8}, later),
                {"type": "array", "items": anyone},
                {"type": "array", "items": later, "minItems": 1},
                {"anyOf": [anyone, {"type": "null"}]},
                {"anyOf": [anyone, INTEGER]},
                {"allOf": [later], "description": "Wrapped."},
                {"type": "object", "additionalProperties": anyone},
            ]
        )

    schemas = {}
    for number in range(6):
        fields = {f"f{number}{n}": field(number) for n in range(4)}
        schemas[f"S{number}"] = record(*rng.sample(list(fields), 2), **fields)
        if number < 5 and rng.random() < 0.3:
            schemas[f"S{number}"] = {"allOf": [ref("S5"), schemas[f"S{number}"]]}
    return schemas


@pytest.mark.parametrize("seed", range(8))
def test_calls_and_replies_fit_the_original_schemas(draft, seed):
    rng = random.Random(seed)
    schemas = random_schemas(rng)
    document = api(*(operation(f"use_{name}", ref(name), ref(name)) for name in schemas), **schemas)
    drafted = draft(document)
    for name in schemas:
        original = jsonschema.Draft202012Validator(document | ref(name))
        arguments = invent_arguments(drafted.world.signatures[f"use_{name}"].input, rng)
        original.validate(arguments)
        assert_self_contained(drafted.parameters[f"use_{name}"])
        original.validate(drafted.replies(call(f"use_{name}", **arguments))[0])
