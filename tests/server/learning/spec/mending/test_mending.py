"""`maskworld world verify`, and the repair loop, on logs whose one write no spec explains."""

import json
import shutil

import pytest

from in_process import run, succeed
from logs import traces_of
from maskworld import Client
from maskworld_envs import Conditions
from maskworld_envs.registry import find_world
from remote_engine import Engine, says
from support import call, running_server

WEIGHTS = {f"B{100 + n}": 11 + n * 37 % 89 for n in range(40)}
RIGHT = """
def close_box(state, box_id):
    if box_id not in state["boxes"]:
        raise ValueError("box not found")
    box = state["boxes"][box_id]
    box.update(status="closed", fee=sum(map(int, str(box["weight"]))))
    return box
"""
WRONG = RIGHT.replace("sum(", "max(")


def box(box_id, *, is_closed=False):
    fee = sum(map(int, str(WEIGHTS[box_id]))) if is_closed else 0
    status = "closed" if is_closed else "open"
    return {"box_id": box_id, "weight": WEIGHTS[box_id], "status": status, "fee": fee}


def errand(number, box_id):
    key = {"box_id": box_id}
    return [
        ("get_box", {"box_id": f"X{number}"}, {"error": "box not found"}),
        ("get_box", key, box(box_id)),
        ("close_box", key, box(box_id, is_closed=True)),
        ("get_box", key, box(box_id, is_closed=True)),
    ]


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Most episodes close one of four boxes, so many kept-back calls repeat a shown one."""
    names = list(WEIGHTS)
    closed = [*names[:4] * 9, *names[4:14]]
    episodes = traces_of(errand(*numbered) for numbered in enumerate(closed))
    traces = [
        trace.model_copy(update={"instruction": f"Close box {name}.", "reward": 1})
        for name, trace in zip(closed, episodes, strict=True)
    ]
    path = tmp_path_factory.mktemp("boxes") / "logs.jsonl"
    path.write_text("".join(f"{trace.model_dump_json()}\n" for trace in traces))
    return path


@pytest.fixture(scope="module")
def learned(logs):
    run("learn", logs, "--name", "boxes", "--out", logs.parent / "world")
    return logs.parent / "world"


@pytest.fixture
def folder(learned, tmp_path):
    return shutil.copytree(learned, tmp_path / "world")


@pytest.fixture(scope="module")
def mended(learned):
    folder = shutil.copytree(learned, learned.parent / "mended")
    (folder / "tools.py").write_text(RIGHT)
    return folder, succeed("world", "verify", folder)


def verify(folder, source=None, *flags):
    if source:
        (folder / "tools.py").write_text(source)
    result = run("world", "verify", folder, "--json", *flags)
    found = json.loads(result.stdout)
    assert bool(result.returncode) != found["fit_to_train_on"]
    return found


def calls_in(path):
    episodes = map(json.loads, path.read_text().splitlines())
    return {episode["id"]: episode["steps"] for episode in episodes}


def test_an_unchanged_folder_keeps_the_scores_and_the_verdict_of_learn(folder):
    report = json.loads((folder / "report.json").read_text())
    found = verify(folder)
    assert not found["fit_to_train_on"]
    assert report["reasons"] == json.loads((folder / "report.json").read_text())["reasons"]
    for tool, row in report["tools"].items():
        score = found["scores"][tool]["kept_back"]
        assert score["right"] / score["calls"] == row["exact_match_given_records"]


def test_a_counterexample_says_all_that_is_needed_to_mend_it(folder):
    (folder / "tools.py").write_text(WRONG.replace("    return", "    print('hello')\n    return"))
    printed = run("world", "verify", folder, "--tool", "close_box").stdout
    for line in [
        "def close_box(state, box_id=None):",
        'state["boxes"] has 14 records by `box_id`',
        f"Call:    {call('close_box', box_id='B100')}",
        f'Record:  boxes["B100"] = {json.dumps(box("B100"))}',
        f"Logged:  {json.dumps(box('B100', is_closed=True))}",
        'Differs: reply["fee"]: the log has 2, and we have 1',
        'Changed: boxes["B100"] {"status": "closed", "fee": 1}',
        "Printed: hello",
        "not fit to train on",
    ]:
        assert line in printed


def test_counterexamples_name_the_failing_line_and_come_only_from_the_shown_logs(folder):
    found = verify(folder, "def close_box(state, box_id):\n  state['boxes'][box_id + '0']")
    examples = found["tools"]["close_box"]["counterexamples"]
    assert {example["episode"] for example in examples} <= calls_in(folder / "train.jsonl").keys()
    assert examples[0]["failure"].startswith("tools.py, line 2: KeyError")
    assert None in examples[0]["records"].values()
    assert "a record that records.json lacks" in found["warnings"][-1]


def test_memorising_the_shown_calls_does_not_pass(folder):
    steps = [episode[-1] for episode in calls_in(folder / "train.jsonl").values()]
    replies = {reply["box_id"]: reply for reply in (json.loads(s["observation"]) for s in steps)}
    source = f"def close_box(state, box_id):\n  state['boxes'][box_id] = r = {replies}[box_id]\n"
    found = verify(folder, source + "  return r")
    score = found["scores"]["close_box"]
    assert score["shown"]["right"] == score["shown"]["calls"]
    assert 0 < score["new"]["calls"] < score["kept_back"]["calls"]  # It gets the repeats right.
    assert (score["kept_back"]["right"], found["fit_to_train_on"]) == (0, False)


@pytest.mark.parametrize("easy_call", [False, True])
def test_memorising_does_not_pass_where_no_new_call_could_expose_it(folder, easy_call):
    """The new calls are taken out. A new refusal, which the table also gives, proves nothing."""
    shown = {e[-1]["observation"] for e in calls_in(folder / "train.jsonl").values()}
    table = {json.loads(reply)["box_id"]: json.loads(reply) for reply in shown}
    episodes = list(map(json.loads, (folder / "test.jsonl").read_text().splitlines()))
    repeats = [e for e in episodes if e["steps"][-1]["observation"] in shown]
    if easy_call:
        unknown = repeats[0]["steps"][0]
        unknown["action"] = unknown["action"].replace("get_box", "close_box")
    (folder / "test.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in repeats))
    found = verify(folder, RIGHT.replace("box.update(", f"box.update({table}[box_id]) # "))
    score = found["scores"]["close_box"]
    assert score["new"] == {"right": easy_call, "calls": easy_call}
    assert score["unproven"] > 0
    assert not found["fit_to_train_on"]


def test_a_misspelt_name_and_a_write_without_effect_are_pointed_out(folder):
    source = "def get_boxx(state): pass\ndef close_box(state, box_id): return 'done'"
    first, second, *_ = verify(folder, source)["warnings"]
    assert first == "`get_boxx` replaces no tool. Did you mean `get_box`?"
    assert second.startswith("`close_box` changes no record")


def test_a_mended_world_is_served_with_goals_from_its_functions(mended):
    folder, result = mended
    assert result.stdout.endswith("This world is fit to train on.\n")
    task = find_world(str(folder)).generate(0)
    with running_server("--world", folder, "--store", "memory") as (url, _), Client(url) as client:
        episode = client.reset(task=task, grounding="rules").episode_id
        replies = {json.loads(a)["name"]: client.step(episode, a) for a in task.solution}
        closed, last = replies["close_box"], replies["complete_task"]
        box_id = json.loads(closed.observation)["box_id"]
        assert json.loads(closed.observation) == box(box_id, is_closed=True)
        assert (closed.info["source"], last.reward) == ("rules", 1)

        episode = client.reset(task=task, action_format="python", grounding="rules").episode_id
        code = (
            "print(apis.boxes.close_box(box_id='B100')['fee'])\napis.boxes.close_box(box_id='B1')"
        )
        assert "box not found" in client.step(episode, code).observation
        reply = client.step(episode, "print(apis.boxes.get_box(box_id='B100')['fee'])")
        assert reply.observation == "2\n"


def test_a_function_that_hangs_is_a_refusal(folder):
    (folder / "tools.py").write_text("def close_box(state, box_id):\n  while True: pass")
    world = find_world(str(folder))
    start = world.start(world.task_without_goal(world.episodes["train"][0]))
    turn = world.prepare(start, call("close_box", box_id="B100"), Conditions())
    assert turn.reason == "tool_failed: tools.py: TimeoutError: the code ran for too long"
    assert turn.after.records == start.records


@pytest.mark.parametrize("edit", [WRONG, None])
def test_a_verdict_does_not_outlive_the_file_that_earned_it(mended, tmp_path, edit, strict):
    tools = shutil.copytree(mended[0], tmp_path / "edited") / "tools.py"
    tools.write_text(edit) if edit else tools.unlink()
    result = run(
        "tasks", "generate", "--world", tools.parent, "--count", 1, "--out", tmp_path / "t"
    )
    assert "tools.py has changed since it was verified" in result.stderr
    assert result.returncode


def test_bad_input_is_named_and_changes_nothing(folder, tmp_path):
    report = (folder / "report.json").read_text()
    assert "only: get_box, close_box" in run("world", "verify", folder, "--tool", "close").stderr
    assert "is no folder that" in run("world", "verify", tmp_path / "absent").stderr
    (folder / "tools.py").write_text("def close_box(:")
    assert "tools.py, line 1: SyntaxError" in run("world", "verify", folder).stderr
    assert (folder / "report.json").read_text() == report
    assert not (tmp_path / "absent").exists()


def test_learn_has_a_chat_model_work_the_loop(logs, tmp_path):
    """The answers are scripted: prose, then a wrong function, and then the right one."""
    with Engine() as engine:
        engine.replies = [
            says("I can't."),
            *(says(f"So:\n```python{f}```") for f in (WRONG, RIGHT)),
        ]
        flags = ("--repair-url", engine.url, "--repair-model", "any")
        result = succeed("learn", logs, "--name", "boxes", "--out", tmp_path / "w", *flags)
    first, second, third = (request["messages"][-1]["content"] for request in engine.requests)
    assert "The spec that it would replace" in first
    assert "SyntaxError" in second
    assert 'reply["fee"]: the log has 2, and we have 1' in third
    assert (
        tmp_path / "w" / "tools.py"
    ).read_text() == f"# The model 'any' wrote what follows.{RIGHT}"
    assert "This world is fit to train on." in result.stderr


def test_a_repair_that_only_memorises_is_dropped_and_the_users_code_stays(folder):
    shown = {e[-1]["observation"] for e in calls_in(folder / "train.jsonl").values()}
    table = {json.loads(reply)["box_id"]: json.loads(reply) for reply in shown}
    with Engine() as engine:
        engine.replies = [
            says(f"def close_box(state, box_id): return {table}[box_id]"),
            says(RIGHT),
        ]
        flags = ("--repair-url", engine.url, "--repair-model", "any")
        found = verify(folder, WRONG, *flags)
    source = (folder / "tools.py").read_text()
    assert source.startswith(WRONG) and source.endswith(RIGHT) and "B100" not in source
    assert found["fit_to_train_on"]
