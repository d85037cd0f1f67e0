import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logs import counter_episode
from maskworld.errors import InvalidRequestError
from maskworld_envs.traces.reading import read_logs
from maskworld_envs.traces.trace import hold_out
from support import call

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
    {
        "role": "assistant",
        "tool_calls": [
            {"id": city, "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
            for city in ("Oslo", "Rome")
        ],
    },
    {"role": "tool", "tool_call_id": "Rome", "content": "hot"},
    {"role": "tool", "tool_call_id": "Oslo", "content": "cold"},
]
JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["steps", "messages", "role", "turns", "prompt", "response", "call", "game"]
            ),
            inner,
        )
    ),
)


def read(folder, *rows):
    path = folder / "logs.jsonl"
    path.write_text("\n".join(row if isinstance(row, str) else json.dumps(row) for row in rows))
    return read_logs([path])


def exchanges(trace):
    return [(step.action, step.observation) for step in trace.steps]


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        ("alfworld/episodes.jsonl", 70),
        ("alfworld/edge_cases.jsonl", 2),
        ("scienceworld.jsonl", 20),
        ("bfcl.jsonl", 100),
        ("taubench_retail.jsonl", 113),
        ("taubench_airline_chats.jsonl", 60),
        ("apibank.jsonl", 40),
        ("logs/sharegpt_glaive.json", 20),
    ],
)
def test_every_row_of_outside_logs_is_read_or_named(data, file, rows):
    traces, problems = read_logs([data / file])
    assert len(traces) + len(problems) == rows
    assert all("no tool call" in problem or "no steps" in problem for problem in problems)


def test_parallel_tool_calls_are_paired_with_their_replies_by_id(tmp_path):
    [trace], _ = read(tmp_path, {"messages": CHAT})
    assert (trace.rules, trace.instruction) == ("Be brief.", "Weather?")
    assert exchanges(trace) == [
        (call("weather", city="Rome"), "hot"),
        (call("weather", city="Oslo"), "cold"),
    ]


def test_a_three_message_row_is_one_step_with_its_state(tmp_path):
    system = "## ENVIRONMENT STATE\ndoor: shut\n## TASK CONTEXT\nLeave.\nPREDICTION TARGET: next"
    texts = {"system": system, "user": "Action: open door", "assistant": "It opens."}
    [trace], _ = read(tmp_path, {"messages": [{"role": r, "content": t} for r, t in texts.items()]})
    assert exchanges(trace) == [("open door", "It opens.")]
    assert (trace.instruction, trace.state) == ("Leave.", {"state": "door: shut"})


def test_an_agentworldbench_row_scores_only_its_own_turn(tmp_path):
    row = {
        "task": "terminal",
        "id": 4,
        "system_str": "A shell.",
        "prompt": [f"### Turn {n}\n**Action:**\n```\necho {n}\n```" for n in (1, 2, 3)],
        "response": [f"**Environment Observation:**\n{n}" for n in (1, 2, 3)],
        "turn_idx": 2,
    }
    [first, second], _ = read(tmp_path, row | {"turn_idx": 1}, row)
    assert (exchanges(second), second.history) == ([("echo 1", "1"), ("echo 2", "2")], 1)
    assert first.fingerprint == second.fingerprint


def test_a_bad_line_is_named_and_the_rest_load(tmp_path):
    rows = (counter_episode(0), "{oops", {"a": 1}, counter_episode(1) | {"version": 3})
    traces, problems = read(tmp_path, *rows, counter_episode(2))
    assert [trace.id for trace in traces] == ["episode-0", "episode-2"]
    for problem, words in zip(problems, ("2: not JSON", "3: no known", "4: its form"), strict=True):
        assert f"logs.jsonl, line {words}" in problem
    with pytest.raises(InvalidRequestError, match="none of 1 rows"):
        read(tmp_path, {"a": 1})


@pytest.mark.parametrize("reward", [None, float("nan"), float("inf"), "NaN"])
def test_a_missing_reward_is_none_and_the_trace_can_be_stored(tmp_path, reward):
    step = {"action": "a", "observation": "b", "reward": reward, "state": {"x": float("nan")}}
    [trace, chat], _ = read(tmp_path, {"steps": [step]}, {"messages": CHAT, "reward": reward})
    assert (trace.steps[0].reward, chat.solution) == (0, None)
    assert read(tmp_path, trace.model_dump_json(exclude_none=True)).traces == [trace]


def test_unknown_keys_are_named_and_nulls_are_absent(tmp_path, caplog):
    row = counter_episode(0)
    steps = [step | {"rewrd": 1, "done": None} for step in row["steps"]]
    extra = {"episode_id": 3, "game": "a", "task": "b", "tools": None, "rules": None}
    assert read(tmp_path, row | extra | {"steps": steps}) == read(tmp_path, row)
    assert "ignored the unknown keys episode_id, game, rewrd, task" in caplog.text


def test_files_as_people_save_them_read_the_same(tmp_path):
    rows = [counter_episode(n) for n in range(3)]
    clean = read(tmp_path, *rows)
    shouted = [{key.upper(): value for key, value in row.items()} for row in rows]
    texts = ("\r\n\r\n".join(map(json.dumps, shouted)), json.dumps(rows, indent=2))
    for text in texts:
        (path := tmp_path / "saved.json").write_bytes(text.encode("utf-8-sig"))
        assert read_logs([path]) == clean


@given(JSON)
def test_no_row_stops_the_reader(tmp_path_factory, row):
    rows = counter_episode(0), json.dumps(row)
    traces, problems = read(tmp_path_factory.getbasetemp(), *rows)
    assert (traces[0].id, len(traces) + len(problems) >= 2) == ("episode-0", True)


def test_copies_of_an_episode_are_held_out_together_in_any_order(tmp_path):
    rows = [counter_episode(n % 10) | {"id": f"copy-{n}"} for n in range(30)]
    traces, _ = read(tmp_path, *rows)
    train, test = hold_out(traces, 0.2)
    assert len(test) == 6
    assert not {t.instruction for t in train} & {t.instruction for t in test}
    assert hold_out(traces[::-1], 0.2)[1] == test[::-1]
