"""A log of any shape reads once the user names its fields."""

import json

import pytest

from log_samples import ASK, MESSAGES, PORT, json_lines, read
from maskworld.errors import InvalidRequestError
from maskworld_envs.traces.converting import convert_logs
from maskworld_envs.traces.reading import read_logs
from support import call

TIDE, WIND = call("tide", **PORT), call("wind")
CALLS = [{"fn": "tide", "with": PORT, "got": "high"}, {"fn": "wind", "fault": "gauge down"}]
STEP_PATHS = {"tool": "fn", "arguments": "with", "observation": "got", "error": "fault"}
PATHS = STEP_PATHS | {"steps": "log", "instruction": "goal", "reward": "meta.score"}
EPISODE = {"goal": ASK, "meta": {"score": 1}}
SHAPES = {
    "a list of steps": ([EPISODE | {"log": CALLS}], PATHS),
    "JSON text": (
        [
            {key: json.dumps(v) for key, v in {"meta": {"score": 1}, "log": CALLS}.items()}
            | {"goal": ASK}
        ],
        PATHS,
    ),
    "episodes under a key": ([{"jobs": [EPISODE | {"log": CALLS}]}], PATHS | {"episodes": "jobs"}),
    "steps inside turns": (
        [EPISODE | {"log": [{"did": CALLS[:1]}, {"said": "Hm."}, {"did": CALLS[1:]}]}],
        PATHS | {"steps": "log.did"},
    ),
    "a row for each step": (
        [CALLS[0] | {"Run ID": 7, "goal": ASK}, CALLS[1] | {"Run ID": 7, "meta.score": 1}],
        STEP_PATHS | {"id": "Run ID", "instruction": "goal", "reward": "meta.score"},
    ),
    "events": (
        [
            {
                "meta": {"score": 1},
                "log": [
                    {"who": "human", "text": ASK},
                    {"ref": 1, "fn": "wind"},
                    {"ref": 2, "fn": "tide", "with": PORT},
                    {"ref": 2, "fn": "tide", "got": "high"},
                    {"ref": 1, "fault": "gauge down"},
                ],
            }
        ],
        STEP_PATHS
        | {
            "steps": "log",
            "reward": "meta.score",
            "role": "who",
            "content": "text",
            "call_id": "ref",
        },
    ),
}


def convert(folder, rows, paths):
    (log := folder / "log.jsonl").write_bytes(json_lines(rows))
    summary = convert_logs([log], out := folder / "traces.jsonl", fields=paths)
    assert summary.skipped.counts == summary.left_out.counts == {}
    return read_logs([out]).traces


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_episode(tmp_path, shape, caplog):
    [trace] = convert(tmp_path, *SHAPES[shape])
    assert [(s.action, s.observation) for s in trace.steps] == [
        (TIDE, "high"),
        (WIND, "gauge down"),
    ]
    assert (trace.instruction, trace.reward, trace.solution) == (ASK, 1, [TIDE])
    assert caplog.messages == []


def test_a_chat_with_a_text_game(tmp_path):
    turns = [
        ("human", ASK),
        ("gpt", "look"),
        ("human", "A bay."),
        ("gpt", "sail"),
        ("human", "Done."),
    ]
    row = {"conversations": [{"from": role, "value": text} for role, text in turns]}
    paths = {"steps": "conversations", "role": "from", "action": "value", "observation": "value"}
    [trace] = convert(tmp_path, [row], paths)
    assert [(s.action, s.observation) for s in trace.steps] == [
        ("look", "A bay."),
        ("sail", "Done."),
    ]
    assert trace.instruction == ASK


def test_a_known_format_may_have_its_messages_and_reward_elsewhere(tmp_path):
    row = {"run": {"chats": [MESSAGES], "passed": False}}
    [trace] = convert(tmp_path, [row], {"messages": "run.chats.0", "reward": "run.passed"})
    assert (trace.steps[0].action, trace.reward, trace.solution) == (TIDE, 0, None)


def test_a_misspelt_field_or_path_is_named(tmp_path, caplog):
    rows, paths = SHAPES["a list of steps"]
    with pytest.raises(InvalidRequestError, match="`tol` is no field; name episodes, id"):
        convert(tmp_path, rows, paths | {"tol": "fn"})
    [trace] = convert(tmp_path, rows, paths | {"reward": "meta.scor"})
    assert trace.solution is None
    assert "no row has `meta.scor`" in caplog.text


def test_the_error_for_an_unknown_shape_says_how_to_name_its_fields(tmp_path):
    with pytest.raises(
        InvalidRequestError, match=r"keys goal, meta, log\n.*\n.*--field steps=PATH"
    ):
        read(tmp_path, SHAPES["a list of steps"][0])
