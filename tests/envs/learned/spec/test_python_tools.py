"""The functions of a learned folder's `tools.py`, run in the sandbox over a spec's records."""

import datetime
import json
import random

import pytest

from maskworld.errors import InvalidRequestError
from maskworld_envs.learned.spec.python import functions
from maskworld_envs.learned.spec.python.functions import PythonTools
from maskworld_envs.tools import sandbox
from maskworld_envs.tools.runtime.calls import BadCallError
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Database, ToolGoal
from maskworld_envs.tools.tasks import open_database

SPEC = Spec.model_validate(
    {
        "version": 2,
        "name": "loans",
        "collections": {"loans": {}, "notes": {"key": "name", "id_format": "N{n}"}},
        "tools": {"run": {}, "loans.count": {}, "untouched": {}},
    }
)
SOURCE = """
import datetime, json, random, uuid
calls = []

def run(state, code):
    names = {"state": state, "loans": state["loans"], "reply": None, **globals()}
    exec(code, names)
    return names["reply"]

def loans_count(state):
    return len(state["loans"])
"""
TODAY = datetime.date(2024, 5, 15)


@pytest.fixture(scope="module")
def tools():
    return PythonTools(SOURCE, SPEC)


def state_of(count):
    loans = [{"id": number, "days": 7, "tags": []} for number in range(1, count + 1)]
    return open_database(SPEC, Database(records={"loans": loans}), ToolGoal(), "")


START = state_of(3)


def run(tools, code, state=START):
    return tools.call(state, "run", {"code": code}, TODAY)


def test_a_function_replaces_the_tool_of_its_name(tools):
    assert tools.tools == {"run", "loans.count"}
    assert tools.call(START, "loans.count", {}, TODAY).reply == "3"


def test_a_change_deep_in_a_record_is_kept_and_the_other_records_are_shared(tools):
    after = run(tools, "loans[2]['tags'].append('late'); list(loans.values())").state
    assert after.records["loans"]["2"]["tags"] == ["late"]
    assert START.records["loans"]["2"]["tags"] == []
    assert after.records["loans"]["1"] is START.records["loans"]["1"]
    assert after.records["notes"] is START.records["notes"]


def test_a_read_leaves_the_very_same_state(tools):
    result = run(tools, "reply = [loans['1'], 9 in loans, state['notes']]")
    assert json.loads(result.reply) == [{"id": 1, "days": 7, "tags": []}, False, {}]
    assert result.state is START


def test_a_new_key_follows_the_spec_and_is_never_given_out_again(tools):
    add = "notes = state['notes']; reply = notes.new_key(); notes[reply] = {'text': 'hi'}"
    first = run(tools, add)
    assert first.state.records["notes"] == {"N1": {"name": "N1", "text": "hi"}}
    assert run(tools, add, run(tools, "del state['notes']['N1']", first.state).state).reply == "N2"


@pytest.mark.parametrize("seed", range(4))
def test_a_collection_behaves_as_a_dict_does(tools, seed):
    rng, state = random.Random(seed), START
    plain = {row["id"]: json.loads(json.dumps(row)) for row in START.records["loans"].values()}
    statements = [
        "loans[{0}] = dict(id={0}, days={1})",
        "loans.pop({0}, None)",
        "loans.get({0}, dict()).update(days={1})",
        "reply.append([{0} in loans, len(loans)])",
        "reply.append(json.dumps(list(loans.items())))",
    ]
    for _ in range(8):
        lines = [rng.choice(statements).format(rng.randrange(6), n) for n in range(8)]
        code, names = "\n".join(["reply = []", *lines]), {"loans": plain, "json": json}
        exec(code, names)
        state, reply, *_ = run(tools, code, state)
        assert json.loads(reply) == names["reply"]
        assert list(state.records["loans"].values()) == list(plain.values())


def test_an_exception_is_a_refusal_that_changes_nothing(tools):
    result = run(tools, "loans[1]['days'] = 0; print('why'); raise ValueError('too late')")
    assert (result.state, result.reply.exact, result.printed) == (START, "too late", "why\n")
    assert str(result.error) == "tools.py, line 7: ValueError: too late, in `exec(code, names)`"
    assert run(tools, "loans[9]").reply.exact == "KeyError: 9"


def test_an_exception_can_carry_the_whole_reply(tools):
    result = run(tools, "error = ValueError(); error.reply = {'status': 409}; raise error")
    assert result.reply.reply == '{"status": 409}'


def test_a_call_depends_on_the_state_and_its_arguments_alone(tools):
    code = (
        "calls.append(1); loans[1]['days'] += 1\n"
        "reply = [len(calls), str(datetime.date.today()), random.random(), uuid.uuid4().hex]"
    )
    first, again = run(tools, code), run(PythonTools(SOURCE, SPEC), code)
    assert first == again == run(tools, code)
    before, later = json.loads(first.reply), json.loads(run(tools, code, first.state).reply)
    assert before[:2] == later[:2] == [1, "2024-05-15"]
    assert not set(before[2:]) & set(later[2:])


def test_a_repeated_call_runs_again_only_if_a_record_that_it_read_has_changed(tools, monkeypatch):
    read = "reply = loans[1]['days']"
    first, other, same = (run(tools, f"loans[{key}]['days'] = 0").state for key in (3, 2, 1))
    assert run(tools, read, first).reply == "7"
    with monkeypatch.context() as patch:
        patch.delattr(sandbox, "run_blocking")
        assert run(tools, read, other).reply == "7"
    assert run(tools, read, same).reply == "0"


def test_a_call_takes_no_more_fuel_among_many_records(tools, monkeypatch):
    monkeypatch.setattr(functions, "LIMITS", sandbox.Limits(fuel=20_000_000))
    large = state_of(20_000)
    assert run(tools, "loans[7]['days'] = 0; reply = len(loans)", large).reply == "20000"
    with pytest.raises(BadCallError, match="ran for too long"):
        run(tools, "list(loans)", large)


@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("while True: pass", "ran for too long"),
        ("raise SystemExit", "the code exited"),
        ("loans[1]['id'] = 5", "under the key 1 has another `id`"),
        ("reply = '\\ud800'", "cannot be used"),
        ("for _ in range(500): reply = [reply]", "cannot be used"),
    ],
)
def test_a_call_that_cannot_end_well_is_stopped(tools, monkeypatch, code, problem):
    monkeypatch.setattr(functions, "LIMITS", sandbox.Limits(fuel=200_000_000))
    with pytest.raises(BadCallError, match=problem):
        run(tools, code)


@pytest.mark.parametrize("code", ["reply = {1, 2}", "loans[1]['days'] = float('nan')"])
def test_a_value_that_json_lacks_is_an_error(tools, code):
    result = run(tools, code)
    assert result.state is START
    assert "JSON" in result.error.message


def test_the_file_cannot_write_on_the_host(tmp_path):
    with pytest.raises(InvalidRequestError, match=r"tools\.py"):
        PythonTools(f"open({str(tmp_path / 'made')!r}, 'w')", SPEC)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("x = 1\ndef run(:", "tools.py, line 2: SyntaxError"),
        ("\nimport numpy", "tools.py, line 2: ModuleNotFoundError"),
    ],
)
def test_a_file_that_does_not_load_names_its_line(source, problem):
    with pytest.raises(InvalidRequestError, match=problem):
        PythonTools(source, SPEC)


def test_a_file_saved_on_windows_loads(tmp_path):
    (tmp_path / "tools.py").write_bytes("def run(state):\r\n    return 'é'\r\n".encode("utf-8-sig"))
    assert PythonTools.read(tmp_path, SPEC).call(START, "run", {}, TODAY).reply == "é"
