import json
import random

import pytest

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.schemas.validation import Validator
from support import call, play


@pytest.mark.parametrize(
    ("pattern", "right", "wrong"),
    [
        (r"^\p{Lu}[\p{L} ]*$", "Étoile", "étoile"),
        (r"^\P{L}+$", "12", "é"),
        (r"^\p{Script=Greek}{2,}$", "λμ", "ab"),
        (r"^[^\p{C}\s]+$", "a", "a b"),
        (r"^(?<year>\d{4})-\k<year>$", "2024-2024", "2024-2025"),
        (r"^[\u{1F600}-\u{1F64F}]$", "😀", "a"),
        (r"^\uD83D\uDE00$", "😀", "a"),
        (r"^a[^]*z$", "a\nz", "a"),
        (r"^a\cJb$", "a\nb", "ab"),
        (r"^[\w-.]+$", "a-.", "a b"),
        (r"^\w+(?<!ab|c)$", "ba", "ab"),
        (r"^(?=.*[A-Z])(?=.*\d)(?=.*[!@#]).{8,12}$", "Passw0rd!", "password"),
        (r"^(?!\.)(?!.*\.\.)[a-z.]+@[a-z]+$", "a.b@c", "a..b@c"),
        (r"^/{e}$", "/{e}", "x"),
        (r"\A[[:alpha:]]+\z", "ab", "a1"),
        (r"(?i)^(?P<a>[^]x])(?P=a)\Z", "aA", "]]"),
    ],
)
def test_a_pattern_is_matched_and_generated(pattern, right, wrong):
    schema = {"type": "string", "pattern": pattern}
    Validator.check_schema(schema)
    validator = Validator(schema)
    assert (validator.is_valid(right), validator.is_valid(wrong)) == (True, False)
    for seed in range(5):
        assert validator.is_valid(invent(schema, "code", random.Random(seed)))


def test_endless_backtracking_is_cut_short_once_for_a_whole_call():
    validator = Validator({"items": {"pattern": r"^(a|aa|a?a)+(?<!b)\1$"}})
    [error] = validator.iter_errors(["a" * 80 + "!"] * 1000)
    assert "too long to match" in error.message


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": "^[a-z]+$", "maxLength": 1},
        {"type": "string", "pattern": "^[a-z]+$", "minLength": 150, "maxLength": 160},
        {"type": "string", "pattern": "^ab", "minLength": 5},
        {"type": "string", "enum": ["a", None]},
        {"type": "integer", "minimum": 1, "maximum": 2, "not": {"const": 1}},
        {"type": "number", "minimum": 0.001, "maximum": 0.005},
        {"type": "array", "items": True, "minItems": 120},
        {"type": "object", "minProperties": 2, "additionalProperties": {"type": "integer"}},
        {"type": "object", "maxProperties": 1, "properties": {"a": {}, "b": {}}, "required": ["b"]},
        {"type": "object", "required": ["undeclared"]},
        {"enum": [2], "anyOf": [{"const": 1}, {"const": 2}]},
        {
            "type": "object",
            "properties": {"a": {"type": "integer"}},
            "required": ["a"],
            "anyOf": [{"properties": {"b": {"type": "boolean"}}, "required": ["b"]}],
        },
    ],
)
def test_invented_values_fit_awkward_schemas(schema):
    for seed in range(5):
        assert Validator(schema).is_valid(invent(schema, "value", random.Random(seed)))


def world_of(tmp_path, **sections):
    (path := tmp_path / "spec.json").write_text(json.dumps({"version": 1, "name": "w"} | sections))
    return ToolWorld.load(path)


def test_the_short_form_can_refer_to_shared_schemas(tmp_path):
    size = {"type": "integer", "minimum": 1}
    tools = {"cut": {"input": {"size": {"$ref": "#/schemas/Size", "default": 2}}, "reply": "args"}}
    world = world_of(tmp_path, tools=tools, schemas={"Size": size})
    default, zero = play(world, world.start(world.generate(0)), [call("cut"), call("cut", size=0)])
    assert json.loads(default.rules_text) == {"size": 2}
    assert zero.reason.startswith("invalid_arguments: size: 0 is less")


@pytest.mark.parametrize(
    ("shared", "cause"),
    [
        ({"type": "whole"}, r"schemas\.Size\.type: not valid JSON Schema"),
        ({"prefixItems": [{"minimum": "a"}]}, r"schemas\.Size\.prefixItems\.0\.minimum: not valid"),
        ({"items": {"maxLength": -1}}, r"schemas\.Size\.items\.maxLength: not valid"),
        ({"pattern": "("}, r"schemas\.Size\.pattern: not valid JSON Schema"),
        ({"$ref": "#/schemas/Lost"}, r"schemas\.Size: .*refers to nothing"),
        ({"$ref": "size.json"}, r"schemas\.Size: .*another file"),
    ],
)
def test_a_mistake_in_a_shared_schema_is_named_by_its_place(tmp_path, shared, cause):
    tools = {"cut": {"input": {"size": {"$ref": "#/schemas/Size"}}}}
    with pytest.raises(InvalidRequestError, match=cause):
        world_of(tmp_path, tools=tools, schemas={"Size": shared})
