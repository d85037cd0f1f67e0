"""Every call in a row becomes a step or is reported, and no cause is a Python error."""

import copy
import json
import random
from pathlib import Path

import pytest

from log_samples import (
    AGENTDOJO,
    ASK,
    CHAT,
    FORMATS,
    GENAI,
    MESSAGES,
    PORT,
    SWE_AGENT,
    TAU2,
    TOOL_SPAN,
    UI_PART,
    json_lines,
    otlp_spans,
    read,
    ui_chat,
)
from maskworld_envs.traces.converting import convert_logs
from maskworld_envs.traces.files import file_rows
from maskworld_envs.traces.reading import WRONG_SHAPE, LeftOut, Skipped, stream_logs

UNKNOWN_CALLS = [
    {"content": [{"kind": "act", "tool": "wind", "args": {"day": 2}, "result": "high"}]},
    {
        "content": [
            {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"q": "a"}}
        ]
    },
    {"content": [{"executable_code": {"code": "1 + 1"}, "type": "executable_code"}]},
    {"content": [{"type": "tool-wind", "toolCallId": "w", "input": {}, "providerExecuted": True}]},
    {"content": "Hm.", "actions": [{"name": "wind", "arguments": '{"day": 2}'}]},
    {"content": "Hm.", "meta": json.dumps({"runs": [{"toolName": "wind", "output": "calm"}]})},
    {"content": "Hm.", "steps": [{"action": "go north", "observation": "A wall."}]},
    {"content": json.dumps({"name": "wind", "parameters": {"day": 2}})},
    {"content": '[TOOL_CALLS] wind{"day": 2}'},
]


def findings(folder, rows, **options):
    (path := folder / "log.jsonl").write_bytes(json_lines(rows))
    return list(stream_logs([path], **options))


def left_out(folder, rows):
    return {f.cause: f.calls for f in findings(folder, rows) if isinstance(f, LeftOut)}


@pytest.mark.parametrize("fields", UNKNOWN_CALLS)
def test_a_call_of_an_unknown_shape_is_reported(tmp_path, fields):
    row = {"messages": [*MESSAGES, {"role": "assistant"} | fields]}
    [(cause, count)] = left_out(tmp_path, [row]).items()
    assert (count, "messages[]" in cause or "assistant's text" in cause) == (1, True)


@pytest.mark.parametrize("fields", UNKNOWN_CALLS)
def test_a_chat_with_only_unread_calls_passes_for_no_chat_without_calls(tmp_path, fields):
    messages = [MESSAGES[1], {"role": "assistant"} | fields, MESSAGES[1], MESSAGES[4]]
    [skipped] = findings(tmp_path, [{"messages": messages}])
    assert isinstance(skipped, Skipped)
    assert skipped.cause.startswith("a call ")


@pytest.mark.parametrize("name", FORMATS)
def test_only_calls_that_are_no_steps_are_reported(tmp_path, name):
    has_foreign_call = name in ("responses", "chained responses", "tau2")
    assert sum(left_out(tmp_path, FORMATS[name]).values()) == has_foreign_call


def test_expected_calls_and_data_that_looks_like_a_call_are_not_reported(tmp_path):
    look_alike = {"name": "wind", "arguments": {}}
    messages = [*MESSAGES[:3], MESSAGES[3] | {"content": json.dumps(look_alike)}]
    row = {"messages": messages, "expected_action": look_alike, "api": "chat", "result": "done"}
    assert left_out(tmp_path, [row]) == {}


def test_an_unanswered_call_is_reported_though_it_repeats_an_answered_one(tmp_path):
    denied = UI_PART | {"toolCallId": "c2", "state": "output-denied"}
    row = ui_chat(UI_PART | {"output": "high"}, denied)
    assert left_out(tmp_path, [row]) == {"a call has no reply": 1}


def test_a_tool_span_that_no_model_call_asked_for_is_reported(tmp_path):
    other = TOOL_SPAN | {"gen_ai.tool.name": "wind", "gen_ai.tool.call.result": "calm"}
    assert left_out(tmp_path, otlp_spans([*GENAI, other])) == {
        "a call in a tool's span was not read": 1
    }


def test_learning_and_converting_both_say_what_was_left_out(tmp_path, caplog):
    read(tmp_path, [CHAT, TAU2, TAU2])
    summary = convert_logs([tmp_path / "log.jsonl"], tmp_path / "traces.jsonl")
    [line] = summary.left_out.lines("Left out")
    assert line.startswith("Left out 2: a call in `messages[].tool_calls[]` was not read (first at")
    assert line.endswith("log.jsonl, line 2)")
    assert caplog.messages == [line]


STEP = {"action": "look", "observation": "A bay."}
GAME_STEP = STEP | {"look": "", "inventory": "", "score": 0, "done": False, "won": True}
API_TURN = {"role": "API", "api_name": "tide", "param_dict": PORT, "result": "high"}
OTHER_FORMATS = {
    "agentdojo": AGENTDOJO,
    "swe-agent": SWE_AGENT,
    "trace": {"version": 2, "group": 1, "tools": [], "steps": [STEP], "state": {}},
    "alfworld": {"game": "g", "initial_observation": ASK, "steps": [GAME_STEP]},
    "scienceworld": dict.fromkeys(
        ("task_name", "task", "initial_observation", "initial_look", "initial_inventory"), "a"
    )
    | {"variation": 0, "steps": [GAME_STEP]},
    "recorded calls": {
        "user_turns": [ASK],
        "steps": [{"call": {"name": "tide", "arguments": PORT}, "response": "high", "turn": 0}],
    },
    "api-bank": {"turns": [{"role": "User", "text": ASK}, API_TURN], "tools": [{"name": "tide"}]},
    "agentworld": {"prompt": ["look"], "response": ["A bay."], "turn_idx": 1},
    "mdlm": {"messages": [*MESSAGES[:2], MESSAGES[4]]},
    "transcript": {
        **dict.fromkeys(("episode_id", "world", "task_id", "instruction", "observation"), "a"),
        "grounding": "rules",
        "seed": 0,
        "steering": {},
        "info": {"tools": []},
        "steps": [
            STEP
            | {
                "episode_id": "a",
                "step": 1,
                "reward": 0,
                "terminated": False,
                "truncated": False,
                "info": {"valid": True, "success": False},
            }
        ],
    },
}
WRITTEN = sorted(
    path
    for path in Path(__file__).with_name("written").iterdir()
    if not path.match("*.md") and not path.match("*-spans.*")
)
ENVELOPES = {
    "simulations",
    "samples",
    "resourceSpans",
    "resourceLogs",
    "data",
}  # These may be empty.
JUNK = [
    None,
    True,
    7,
    -1.5,
    10**400,
    "",
    "x",
    "[1]",
    "{}",
    "\ud83d",
    [],
    [None],
    ["x"],
    [[]],
    [{}],
    {},
    {"a": 1},
]


def slots(value):
    """Yield each container in a JSON value with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def mutated(value, rng):
    """Delete, wrap or replace one value, which may be inside JSON text."""
    holder = [copy.deepcopy(value)]
    container, key = rng.choice(list(slots(holder[0])) or [(holder, 0)])
    old, roll = container[key], rng.random()
    if (
        isinstance(old, str)
        and old.startswith(('{"', "[{"))
        and old.endswith(("}", "]"))
        and "'" not in old
        and roll < 0.8
    ):
        container[key] = json.dumps(mutated(json.loads(old), rng))
    elif roll < 0.15 and container is not holder:
        del container[key]
    else:
        container[key] = rng.choice([*JUNK, [old], json.dumps(old)])
    return holder[0]


def assert_no_python_error(folder, rows, count):
    assert not any(isinstance(found, Skipped) for found in findings(folder, rows))
    rng = random.Random(0)
    for _ in range(count):
        mutant = mutated(rows, rng)
        found = findings(folder, mutant)
        assert found or not mutant or rows[0].keys() & ENVELOPES, mutant
        assert not any(isinstance(f, Skipped) and f.cause == WRONG_SHAPE for f in found), mutant


@pytest.mark.parametrize("name", [*FORMATS, *OTHER_FORMATS])
def test_no_mutant_of_any_format_gets_a_python_error(tmp_path, name):
    assert_no_python_error(tmp_path, FORMATS.get(name) or [OTHER_FORMATS[name]], 25)


@pytest.mark.parametrize("path", WRITTEN, ids=lambda path: path.name)
def test_no_mutant_of_a_library_log_gets_a_python_error(tmp_path, path):
    assert_no_python_error(tmp_path, [row.value for row in file_rows(path)], 6)
