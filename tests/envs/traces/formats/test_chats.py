import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld_envs.traces.formats import parse_row
from support import call

PORT = {"port": "Aber"}
TIDE, WIND = call("tide", **PORT), call("wind", **PORT)
PAIRS = {(TIDE, "high"), (WIND, "12 knots")}
USER = {"role": "user", "content": "Can we sail?"}
TOOLS = [{"name": name, "parameters": {"properties": {"port": {}}}} for name in ("tide", "wind")]


def asks(*names, **ids):
    named = dict.fromkeys(names) | ids
    calls = [{"id": id_, "function": {"name": n, "arguments": PORT}} for n, id_ in named.items()]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def replies(content, id_=None, name=None):
    return {"role": "tool", "content": content, "tool_call_id": id_, "name": name}


def parse_trace(row, trace_id):
    _, chat = parse_row(row, trace_id, set())
    return chat.to_trace()


def pairs(row):
    return {(step.action, step.observation) for step in parse_trace(row, "row").steps}


def sharegpt(*turns):
    turns = [("human", "Can we sail?"), *turns]
    return {"conversations": [{"from": role, "value": value} for role, value in turns]}


@pytest.mark.parametrize(
    "messages",
    [
        [asks("tide", "wind"), replies("high"), replies("12 knots")],
        [asks("tide", "wind"), replies("12 knots", name="wind"), replies("high", name="tide")],
        [asks("tide", "wind"), replies("12 knots"), replies("high", name="functions.tide")],
        [asks("tide"), asks("wind"), replies("high", name="tool"), replies("12 knots")],
        [asks(tide="a"), asks(wind="b"), replies("high", "a"), replies("12 knots", "b")],
        [asks(tide=0, wind=1), replies("12 knots"), replies("high", "0")],
        [asks(tide="a", wind="a"), replies("12 knots", "a", "wind"), replies("high", "a", "tide")],
        [asks(tide="a"), USER, asks(wind="b"), replies("12 knots", "b"), replies("high", "a")],
        [asks(tide="a"), replies("high", "a"), asks(wind="a"), replies("12 knots", "a")],
        [asks("wind"), USER, asks("tide"), replies("high"), asks("wind"), replies("12 knots")],
        [
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "x", "call_id": "a", "name": "tide", "arguments": PORT},
            {"type": "function_call", "id": "y", "call_id": "b", "name": "wind", "arguments": PORT},
            {"type": "function_call_output", "call_id": "b", "output": "12 knots"},
            {"type": "function_call_output", "call_id": "a", "output": "high"},
        ],
    ],
)
def test_replies_find_their_calls(messages):
    assert pairs({"messages": [USER, *messages]}) == PAIRS


@given(st.permutations(range(4)), st.lists(st.booleans(), min_size=4, max_size=4), st.booleans())
def test_replies_with_an_id_or_a_name_pair_in_any_order(order, has_id, is_split):
    ids = {f"tool{n}": f"id{n}" for n in range(4)}
    calls = [asks(**{name: id_}) for name, id_ in ids.items()] if is_split else [asks(**ids)]
    answers = [
        replies(str(n), f"id{n}") if has_id[n] else replies(str(n), name=f"tool{n}") for n in order
    ]
    assert pairs([*calls, *answers]) == {(call(f"tool{n}", **PORT), str(n)) for n in range(4)}


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([asks("tide"), asks("wind"), replies("high")], "either of two calls"),
        ([asks(tide="a", wind="b"), replies("high", "c")], "which no call has"),
        ([asks(tide="a", wind="b"), replies("high", "a"), replies("low", "a")], "no unanswered"),
        ([asks("tide"), replies("12 knots", name="wind")], "no call of `wind`"),
    ],
)
def test_a_pair_in_doubt_is_not_guessed(messages, cause):
    with pytest.raises(ValueError, match=cause):
        pairs({"messages": messages, "tools": TOOLS})


def test_anthropic_blocks():
    uses = [{"type": "tool_use", "id": n, "name": n, "input": PORT} for n in ("tide", "wind")]
    results = [
        {"type": "tool_result", "tool_use_id": "wind", "content": "gauge down", "is_error": True},
        {"type": "tool_result", "tool_use_id": "tide", "content": [{"type": "text", "text": "6"}]},
        {"type": "text", "text": "Hurry."},
    ]
    messages = [
        USER,
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, *uses]},
        {"role": "user", "content": results},
    ]
    trace = parse_trace(
        {"system": [{"type": "text", "text": "Be brief."}], "messages": messages}, "a"
    )
    steps = [(step.action, step.observation, step.accepted) for step in trace.steps]
    assert steps == [(WIND, "gauge down", False), (TIDE, "6", True)]
    assert (trace.rules, trace.instruction) == ("Be brief.", "Can we sail?\nHurry.")


@pytest.mark.parametrize(
    "turns",
    [
        [
            *(("function_call", TIDE), ("observation", "high")),
            *(("function_call", f"<think>{TIDE}</think>{WIND}"), ("observation", "12 knots")),
        ],
        [("function_call", f"[{TIDE}, {WIND}]"), ("observation", '["high", "12 knots"]')],
        [
            ("gpt", f"<tool_call>\n{TIDE}\n</tool_call>\n<tool_call>\n{WIND}\n</tool_call>"),
            ("tool", '<tool_response>{"name": "wind", "content": "12 knots"}</tool_response>'),
            ("human", "<tool_response>\nhigh\n</tool_response>"),
        ],
    ],
)
def test_sharegpt(turns):
    assert pairs(sharegpt(*turns)) == PAIRS


def test_a_conversation_without_calls_has_no_steps():
    assert pairs(sharegpt(("gpt", "Yes."))) == set()
    with pytest.raises(ValueError, match="no tool call with a reply"):
        pairs(sharegpt(("function_call", TIDE)))


def test_the_dialogue_keeps_each_turn_at_its_place_among_the_steps():
    messages = [
        {"role": "system", "content": "Be brief."},
        USER,
        {"role": "assistant", "content": "<think>They named no port.</think>From where?"},
        {"role": "user", "content": "Aber."},
        asks("tide") | {"content": "Let me look."},
        replies("high"),
        {"role": "assistant", "content": "Yes, it is high tide."},
        {"role": "user", "content": "Thanks! ###STOP###"},
    ]
    trace = parse_trace({"messages": messages}, "a")
    assert [(m.role, m.text, m.step, m.with_calls) for m in trace.dialogue] == [
        ("user", "Can we sail?", 0, False),
        ("assistant", "From where?", 0, False),
        ("user", "Aber.", 0, False),
        ("assistant", "Let me look.", 0, True),
        ("assistant", "Yes, it is high tide.", 1, False),
        ("user", "Thanks!", 1, False),
    ]
    assert trace.rules == "Be brief."
    assert trace.instruction == "Can we sail?\nAber.\nThanks! ###STOP###"
    assert (trace.reward, trace.ground_truth, trace.solution) == (None, None, [TIDE])


def test_a_lost_tau_bench_chat_keeps_its_brief_and_ground_truth():
    task = {"instruction": "Ask.", "actions": [{"name": "wind", "kwargs": PORT}], "outputs": ["12"]}
    row = {"traj": [USER, asks("tide"), replies("high")], "reward": 0.0, "info": {"task": task}}
    trace = parse_trace(row, "a")
    assert (trace.brief, trace.reward, trace.solution) == ("Ask.", 0, None)
    assert (trace.ground_truth.actions, trace.ground_truth.outputs) == ([WIND], ["12"])


def test_nested_values_may_be_json_text_and_other_columns_change_nothing():
    row = {"messages": [USER, asks("tide"), replies("high")], "tools": TOOLS}
    clean = parse_trace(row, "a")
    assert [tool["function"]["name"] for tool in clean.tools] == ["tide", "wind"]
    assert parse_trace({key: json.dumps(value) for key, value in row.items()}, "a") == clean
    assert parse_trace(row | {"tools": list(map(json.dumps, TOOLS))}, "a") == clean
    extra = {"episode_id": 7, "steps": 3, "turns": 2, "prompt": "", "response": "", "task_id": None}
    assert parse_trace(row | extra, "a") == clean
