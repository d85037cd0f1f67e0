"""Version 2 is YAML 1.2. Version 1 keeps its meaning, and says where the two differ."""

import json
import shutil

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from maskworld.errors import InvalidRequestError
from maskworld_envs.apps import SPEC
from maskworld_envs.core.documents import Document, on_one_line
from maskworld_envs.discovery.rules import Condition, Rule, Rules
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld
from support import STORED, call, play, run

SECOND = STORED / "2"
READINGS = [  # As written, under version 1, and under version 2.
    ("02134", 1116, 2134),
    ("08540", "08540", 8540),
    ("12:30", 750, "12:30"),
    ("1:30.5", 90.5, "1:30.5"),
    ("1_000", 1000, "1_000"),
    ("1_0.5", 10.5, "1_0.5"),
    ("0b11", 3, "0b11"),
    ("0o17", "0o17", 15),
    ("-0x1F", -31, "-0x1F"),
    ("1e3", "1e3", 1000.0),
    ("-.5", "-.5", -0.5),
    ("tRUE", True, "tRUE"),
    *((text, text, text) for text in ("no", "NO", "on", "y", "2024-01-05", "=", "1.2.3")),
    *((text, value, value) for text, value in {"0x1F": 31, "1.5": 1.5, "True": True}.items()),
    *((text, value, value) for text, value in {"~": None, "'010'": "010", "-7": -7}.items()),
]


def spec_file(folder, version, constants):
    text = f"version: {version}\nname: w\ntools: {{t: {{}}}}\nconstants:\n  {constants}\n"
    (path := folder / "spec.yaml").write_text(text)
    return path


@pytest.mark.parametrize(("written", "old", "new"), READINGS)
def test_each_version_reads_a_value_its_way(tmp_path, caplog, written, old, new):
    path = spec_file(tmp_path, 1, f"X: {written}")
    assert repr(find_world(str(path)).spec.constants["X"]) == repr(old)
    if repr(old) == repr(new):
        assert not caplog.messages
    else:
        [warning] = caplog.messages
        assert warning.startswith(f"{path}:5:6: `{written}` is read as {json.dumps(old)}")
        assert f"under `version: 2` it is {json.dumps(new)}" in warning

    path = spec_file(tmp_path, 2, f"X: {written}")
    assert repr(ToolWorld.load(path).spec.constants["X"]) == repr(new)


@pytest.mark.parametrize("written", ["02134", "08540", "+15551234567"])
def test_a_code_that_becomes_a_number_is_pointed_out(tmp_path, written):
    result = run("world", "check", spec_file(tmp_path, 2, f"X: {written}"), "--seeds", 1)
    assert result.returncode == 0
    assert f"spec.yaml:5:6: `{written}` is read as the number {int(written)}" in result.stderr


def test_keys_stay_as_written(tmp_path):
    constants = "X: {<<: {010: a}, 12:30: b, true: c, 1.10: d, 200: e}"
    old, new = (ToolWorld.load(spec_file(tmp_path, v, constants)).spec.constants for v in (1, 2))
    assert list(old["X"]) == ["8", "750", "True", "1.1", "200"]
    assert list(new["X"]) == ["010", "12:30", "true", "1.10", "200"]


@pytest.mark.parametrize(("version", "expected"), [(1, 750), (2, "12:30")])
@pytest.mark.parametrize("name", ["main.yaml", "main.json"])
def test_an_included_file_has_the_version_of_its_spec(tmp_path, name, version, expected):
    spec = {"name": "w", "tools": {"t": {}}, "include": ["more.yaml"], "version": version}
    (tmp_path / name).write_text(json.dumps(spec))
    (tmp_path / "more.yaml").write_text("constants: {X: 12:30}")
    assert ToolWorld.load(tmp_path / name).spec.constants == {"X": expected}


def test_a_file_with_no_version_is_of_version_1(tmp_path, caplog):
    (path := tmp_path / "checks.yaml").write_text("goals: [{checks: [{state: a, has: 12:30}]}]")
    assert Rewards.read(path).goals[0].checks[0].has == 750
    assert "`12:30` is read as 750" in caplog.text


def test_another_format_is_yaml_1_2_whatever_its_version(tmp_path):
    (path := tmp_path / "tools.yaml").write_text("version: 1\nenum: [12:30, no, !!int 010]")
    assert Document.read(path).data["enum"] == ["12:30", "no", 10]


@given(st.text("0123456789eExob_:.+-", max_size=5) | st.sampled_from([r[0] for r in READINGS]))
def test_written_text_reads_back_under_any_version(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    path.write_text(f"x: {on_one_line([text])}")
    assert Document.read(path).data == Document.read_versioned(path).data == {"x": [text]}
    assert yaml.safe_load(path.read_text()) == {"x": [text]}


def test_rules_are_written_as_version_2(tmp_path):
    needs = [Condition(fact="zip", one_of=("08540", "1e3", "12:30", 1e-7))]
    (rules := Rules(rules=[Rule(action="ship", needs=needs)])).write(tmp_path / "rules.yaml")
    assert "\nversion: 2\n" in (tmp_path / "rules.yaml").read_text()
    assert Rules.read(tmp_path / "rules.yaml") == rules


def test_the_apps_mean_the_same_under_both_versions(tmp_path, caplog):
    shutil.copytree(SPEC.parent, tmp_path / "apps")
    (old := tmp_path / "apps" / SPEC.name).write_text(
        SPEC.read_text().replace("version: 2", "version: 1")
    )
    assert ToolWorld.load(old).spec.model_copy(update={"version": 2}) == ToolWorld.load(SPEC).spec
    assert not caplog.messages


def test_stored_files_of_version_2_open(caplog):
    world = find_world(str(SECOND / "offices.yaml"))
    [turn] = play(world, world.start(world.generate(0)), [call("show_office", id=1)])
    assert turn.rules_text == (
        '{"id": 1, "zip": "02134", "opens": "12:30", "country": "NO", "since": "2024-01-05", '
        '"code": "1_000", "area": 1000.0}'
    )
    [check] = Rewards.read(SECOND / "checks.yaml").goal("e", "Move meeting 17.", []).checks
    assert (check.state, check.has) == ("meetings/17/time", "12:30")
    assert Rules.read(SECOND / "rules.yaml").rules[0].needs[0].one_of == ("12:30", "1e3", 1000)
    assert find_world(str(SECOND / "clock.yaml")).spec.tasks[0].checks[0].accepted == "12:30"
    [warning] = caplog.messages
    assert "Its checks are not audited" in warning


def test_a_described_world_refuses_a_check_that_can_never_hold(tmp_path, caplog):
    text = (SECOND / "clock.yaml").read_text().replace("accepted: 12:30", "solution: tap *")
    (path := tmp_path / "clock.yaml").write_text(text)
    with pytest.raises(InvalidRequestError, match=r"clock\.yaml:7:3: only an `accepted` check"):
        find_world(str(path))
    path.write_text(text.replace("version: 2", "version: 1"))
    assert find_world(str(path)).name == "clock"
    assert "only an `accepted` check" in caplog.text
