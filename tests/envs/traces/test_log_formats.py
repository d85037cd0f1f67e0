"""One episode, written in every format and kind of file, must read the same."""

import csv
import gzip
import json
import random
import tracemalloc
from pathlib import Path

import pytest

from log_samples import (
    AGENTDOJO,
    ANSWER,
    ASK,
    ATIF_STEP,
    BLOCKS,
    CHAT,
    FORMATS,
    GENAI,
    ITEMS,
    LANGSMITH,
    MESSAGES,
    OBSERVATIONS,
    PARTS,
    PORT,
    SWE_AGENT,
    SYSTEM,
    TAU2,
    TOOL,
    XML_CALL,
    atif,
    completion_log,
    genai,
    hermes,
    json_lines,
    otlp_spans,
    read,
)
from maskworld.errors import InvalidRequestError
from maskworld_envs.traces.converting import convert_logs
from maskworld_envs.traces.reading import read_logs
from support import call

FILES = {
    "lines": json_lines,
    "array": lambda rows: json.dumps(rows).encode(),
    "indented": lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows).encode("utf-16"),
    "gzipped page": lambda rows: gzip.compress(json.dumps({"data": rows, "meta": {}}).encode()),
}


def assert_is_the_episode(logs):
    [trace], problems = logs
    assert problems == []
    assert [(s.action, s.observation) for s in trace.steps] == [(call("tide", **PORT), "high")]
    assert [(m.text, m.step) for m in trace.dialogue] == [(ASK, 0), (ANSWER, 1)]
    assert (trace.rules, [tool["function"]["name"] for tool in trace.tools]) == (SYSTEM, ["tide"])


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_in_every_kind_of_file(tmp_path, name, file):
    assert_is_the_episode(read(tmp_path, FILES[file](FORMATS[name])))


@pytest.mark.parametrize("name", FORMATS)
def test_converting_changes_nothing(tmp_path, name):
    direct = read(tmp_path, FORMATS[name])
    convert_logs([tmp_path / "log.jsonl"], tmp_path / "traces.jsonl")
    assert read_logs([tmp_path / "traces.jsonl"]) == direct


@pytest.mark.parametrize(
    "rows",
    [
        [CHAT],
        [{key: json.dumps(value) for key, value in CHAT.items()}],
        [{key: list(map(json.dumps, value)) for key, value in CHAT.items()}],
        FORMATS["langfuse blob storage"],
        otlp_spans(GENAI),
        [{key: json.dumps(value) for key, value in TAU2.items()}],
        [{"trace": '{"id": "t"}', "observations": json.dumps(OBSERVATIONS)}],
    ],
)
def test_parquet_with_nested_columns_or_json_text(tmp_path, rows):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    rows = json.loads(json.dumps(rows).replace('"port": {}', '"port": {"type": "string"}'))
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "log.parquet")
    assert_is_the_episode(read_logs([tmp_path]))


def test_a_parquet_struct_gives_no_call_the_arguments_of_another(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    calls = [{"name": "tide", "arguments": PORT}, {"name": "wind", "arguments": {"day": 2}}]
    messages = [{"role": "assistant", "tool_calls": calls}, *[{"role": "tool", "content": "x"}] * 2]
    parquet.write_table(pyarrow.Table.from_pylist([{"messages": messages}]), tmp_path / "a.parquet")
    [trace], _ = read_logs([tmp_path])
    assert [json.loads(step.action) for step in trace.steps] == calls


@pytest.mark.parametrize("name", ["chat", "anthropic", "langfuse blob storage"])
@pytest.mark.parametrize("delimiter", ",;")
def test_csv_with_json_in_its_cells(tmp_path, name, delimiter):
    rows = [
        {key: value if isinstance(value, str) else json.dumps(value) for key, value in row.items()}
        for row in FORMATS[name]
    ]
    with gzip.open(path := tmp_path / "log.csv.gz", "wt", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "comment"], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    assert_is_the_episode(read_logs([path]))


def test_an_unknown_role_is_named(tmp_path, caplog):
    assert_is_the_episode(
        read(tmp_path, [CHAT | {"messages": [*MESSAGES, {"role": "critic", "content": "Fine."}]}])
    )
    assert "role=critic" in caplog.text


def test_a_malformed_tagged_call_is_a_step_in_plain_text(tmp_path):
    [trace], _ = read(tmp_path, [hermes('{"name": "tide"', "Error: not JSON")])
    assert [(step.action, step.accepted) for step in trace.steps] == [('{"name": "tide"', False)]


@pytest.mark.parametrize(
    ("listed", "names"),
    [
        (json.dumps([TOOL]), ["tide"]),
        (f"{json.dumps(TOOL)}\n{json.dumps(TOOL | {'name': 'wind'})}", ["tide", "wind"]),
        ("tide: tells the tide", []),
    ],
)
def test_tools_that_only_the_system_prompt_lists(tmp_path, listed, names):
    prompt = f"They are in <tools></tools> tags:\n<tools>\n{listed}\n</tools>"
    [trace], _ = read(tmp_path, [hermes(XML_CALL) | {"system": prompt}])
    assert [tool["function"]["name"] for tool in trace.tools] == names


def test_one_message_may_list_the_replies_to_parallel_calls(tmp_path):
    calls = {"role": "assistant", "tool_calls": [{"name": "tide"}, {"name": "wind"}]}
    replies = [{"name": "wind", "content": "calm"}, {"name": "tide", "content": ["high", "low"]}]
    [trace], _ = read(tmp_path, [[calls, {"role": "tool", "content": json.dumps(replies)}]])
    assert [(step.action, step.observation) for step in trace.steps] == [
        (call("wind"), "calm"),
        (call("tide"), '["high", "low"]'),
    ]


@pytest.mark.parametrize("ids", ["abcd", "aaaa"])
def test_the_interleaved_requests_of_two_chats_give_two_episodes(tmp_path, ids):
    other = json.loads(json.dumps(MESSAGES).replace("Aber", "Brest"))
    first, second = completion_log(MESSAGES, ids[:2]), completion_log(other, ids[2:])
    traces, problems = read(tmp_path, [first[0], second[0], second[1], first[1]])
    assert problems == []
    assert sorted([step.action for step in trace.steps] for trace in traces) == [
        [call("tide", port=port)] for port in ("Aber", "Brest")
    ]


def write_files(folder, files):
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(value if isinstance(value, str) else json.dumps(value))


def test_a_harbor_job_gives_each_trial_its_task_and_reward(tmp_path):
    files = {"config.json": {}, "result.json": {}}
    for trial, rewards in {"a": {"reward": 1, "x": 0}, "b": {"tests": 0}, "c": None}.items():
        result = {"task_name": "sail", "trial_name": trial, "verifier_result": {"rewards": rewards}}
        files |= {f"{trial}/result.json": result, f"{trial}/agent/trajectory.json": atif(ATIF_STEP)}
    write_files(
        tmp_path, files | {"d/result.json": "{", "d/agent/trajectory.json": atif(ATIF_STEP)}
    )
    traces, [problem] = read_logs([tmp_path])
    assert [(t.reward, bool(t.solution)) for t in traces] == [(1, True), (0, False), (None, False)]
    assert {trace.group for trace in traces} == {"task/sail"}
    assert "cannot read" in problem


def test_a_tau2_folder_reads_as_its_single_file_does(tmp_path):
    simulation = TAU2["simulations"][0] | {"id": "a"}
    files = {"run/results.json": TAU2 | {"simulations": []}, "run/simulations/a.json": simulation}
    write_files(tmp_path, files)
    assert read_logs([tmp_path / "run"]) == read(tmp_path, [TAU2 | {"simulations": [simulation]}])


def test_tau2_outputs_count_only_if_the_reward_depends_on_them(tmp_path):
    results = json.loads(json.dumps(TAU2))
    results["tasks"][0]["evaluation_criteria"]["reward_basis"] = ["DB"]
    assert read(tmp_path, [results]).traces[0].ground_truth.outputs == []


def test_atif_may_mix_plain_actions_with_calls_whose_results_have_no_id(tmp_path):
    observed = {"observation": {"results": [{"content": "x"}]}}
    [trace], _ = read(tmp_path, [atif(observed | {"message": "ls"}, ATIF_STEP | observed)])
    assert [step.action for step in trace.steps] == ["ls", call("tide", **PORT)]


def test_a_decorated_tool_in_a_langfuse_table_with_a_score_column(tmp_path):
    row = OBSERVATIONS[0] | {"type": "TOOL", "name": "tide", "reward": [0.5]}
    row |= {"input": {"args": [], "kwargs": PORT}, "output": ["high", "low"]}
    [trace], _ = read(tmp_path, [row])
    [step] = trace.steps
    assert (step.action, step.observation) == (call("tide", **PORT), '["high", "low"]')
    assert trace.reward == 0.5


def test_tau2_gives_the_brief_the_ground_truth_and_the_reward(tmp_path):
    [trace], _ = read(tmp_path, [TAU2])
    assert (trace.brief, trace.reward, trace.solution) == (
        "What you know: You are in Aber.",
        0,
        None,
    )
    assert trace.ground_truth.actions == [call("tide", **PORT)]
    assert trace.ground_truth.outputs == ["high"]


def test_one_atif_observation_for_several_calls_is_one_step(tmp_path):
    step = {
        "tool_calls": ATIF_STEP["tool_calls"] * 2,
        "observation": {"results": [{"content": "x"}]},
    }
    [trace], _ = read(tmp_path, [atif(step)])
    assert [step.action.split("\n") for step in trace.steps] == [[call("tide", **PORT)] * 2]


@pytest.mark.parametrize("seed", range(5))
def test_spans_of_many_traces_may_come_in_any_order_and_twice(tmp_path, seed):
    spans = [span for trace in "abc" for span in otlp_spans(GENAI, trace)] * 2
    random.Random(seed).shuffle(spans)
    traces, _ = read(tmp_path, spans)
    assert sorted((t.id, len(t.steps), len(t.dialogue)) for t in traces) == [
        (t, 1, 2) for t in "abc"
    ]


def test_the_traces_of_a_session_are_one_chat_without_its_side_calls(tmp_path):
    title = genai([{"role": "user", "content": "Write a title."}], PARTS[3:])
    second = [title, genai(PARTS + PARTS[:1], PARTS[1:2]), genai(PARTS + PARTS[:3], PARTS[3:])]
    first, second = ([a | {"session.id": "s"} for a in spans] for spans in (GENAI, second))
    [trace], _ = read(tmp_path, otlp_spans(second, "b", start=10) + otlp_spans(first, "a"))
    assert [(m.text, m.step) for m in trace.dialogue] == [
        (ASK, 0),
        (ANSWER, 1),
        (ASK, 1),
        (ANSWER, 2),
    ]


def test_a_failed_tool_span_is_a_refusal(tmp_path):
    spans = otlp_spans(GENAI)
    spans[1]["status"] = {"code": 2}
    assert read(tmp_path, spans).traces[0].steps[0].valid is False


def test_spans_without_content_say_so(tmp_path):
    with pytest.raises(InvalidRequestError, match="was content capture on"):
        read(tmp_path, otlp_spans([{"gen_ai.operation.name": "chat"}]))


def test_only_a_langfuse_score_named_reward_is_one(tmp_path):
    score = {"trace_id": "t", "source": "API", "value": 0}
    scores = [
        score | {"id": "1", "name": "reward"},
        score | {"id": "2", "name": "tone", "value": 1},
    ]
    for name, rows in (("observations", OBSERVATIONS), ("scores", scores)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "part.jsonl.gz").write_bytes(gzip.compress(json_lines(rows)))
    [trace], _ = read_logs([tmp_path])
    assert (trace.reward, trace.solution) == (0, None)


@pytest.mark.parametrize("file", ["lines", "array"])
@pytest.mark.parametrize(
    "rows",
    [
        MESSAGES,
        [{"type": block["role"], "message": block} for block in BLOCKS],
        [{"type": "response_item", "payload": item} for item in [MESSAGES[1], *ITEMS]],
        [{"type": m["role"], "data": {"content": ""} | m | {"role": None}} for m in MESSAGES],
        [{"lc": 1, "id": [f"{m['role']}Message"], "kwargs": m | {"role": None}} for m in MESSAGES],
    ],
)
def test_a_file_of_messages_is_one_chat(tmp_path, rows, file):
    [trace], _ = read(tmp_path, FILES[file](rows))
    assert (len(trace.steps), len(trace.dialogue)) == (1, 2)


def test_a_table_of_messages_has_a_chat_for_each_id(tmp_path):
    traces, _ = read(tmp_path, [m | {"conversation_id": n} for m in MESSAGES for n in (7, 8)])
    assert [(trace.id, len(trace.steps)) for trace in traces] == [("7", 1), ("8", 1)]


@pytest.mark.parametrize("file", ["lines", "array", "gzipped page"])
def test_converting_holds_only_a_part_of_a_large_file(tmp_path, file):
    rows = [CHAT | {"padding": "x" * 50_000}] * 200
    (log := tmp_path / "log.json").write_bytes(FILES[file](rows))
    tracemalloc.start()
    try:
        summary = convert_logs([log], tmp_path / "traces.jsonl")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert summary.steps == len(rows)
    assert peak < 2_000_000


def test_an_array_keeps_its_rows_around_nan_and_before_a_cut(tmp_path):
    rows = [CHAT, CHAT | {"reward": float("nan")}, CHAT]
    assert [t.id for t in read(tmp_path, FILES["array"](rows)).traces] == [
        "log-1",
        "log-2",
        "log-3",
    ]
    traces, [problem] = read(tmp_path, FILES["array"]([CHAT] * 3)[:-30])
    assert len(traces) == 2
    assert "row 3: not JSON from here on" in problem


def test_half_a_surrogate_pair_in_an_array_costs_only_its_row(tmp_path):
    traces, problems = read(tmp_path, FILES["array"]([CHAT, CHAT | {"id": "\ude00"}, CHAT]))
    assert (len(traces), len(problems)) == (2, 1)


def test_a_bad_first_line_costs_only_itself(tmp_path):
    (log := tmp_path / "log.jsonl").write_bytes(b"[oops]\n" + json_lines([MESSAGES]))
    traces, problems = read_logs([log])
    assert (len(traces), len(problems)) == (1, 1)


def test_a_chat_without_calls_is_converted_and_read_on_request(tmp_path):
    refusal = CHAT | {"messages": [MESSAGES[1], MESSAGES[4]]}
    assert len(read(tmp_path, [CHAT, refusal]).problems) == 1
    summary = convert_logs([tmp_path / "log.jsonl"], out := tmp_path / "traces.jsonl")
    assert (summary.formats, summary.without_steps) == ({"OpenAI chat": 2}, 1)
    assert [len(t.steps) for t in read_logs([out], require_steps=False).traces] == [1, 0]
    assert len(read_logs([out]).traces) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"a": 1}', "none of 1 rows"),
        (gzip.compress(json_lines([CHAT] * 99), mtime=0)[:-9], "gzip data is damaged"),
        (json_lines([CHAT] * 99) + b"\xff", "not UTF-8"),
    ],
    ids=["unknown", "cut", "binary"],
)
def test_a_failed_conversion_loses_no_file(tmp_path, content, cause):
    (log := tmp_path / "log.jsonl").write_bytes(content)
    (out := tmp_path / "traces.jsonl").write_text("old")
    with pytest.raises(InvalidRequestError, match=cause):
        convert_logs([log], out)
    with pytest.raises(InvalidRequestError, match="is one of the logs"):
        convert_logs([tmp_path], out)
    assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {
        log.name: content,
        out.name: b"old",
    }


@pytest.mark.parametrize(
    ("file", "formats"),
    [
        ("agentdojo_run.json", {"AgentDojo": 1}),
        ("atif_openhands.json", {"ATIF": 1}),
        ("langfuse_openai_agents.json", {"Langfuse": 1}),
        ("openai_responses.jsonl", {"OpenAI Responses": 5}),
        ("otel_tempo.json", {"OpenTelemetry": 1}),
        ("sharegpt_glaive.json", {"ShareGPT": 20}),
        ("tau2_simulations.json", {"tau2 results": 5}),
    ],
)
def test_real_exports_convert_whole(data, tmp_path, file, formats):
    summary = convert_logs([data / "logs" / file], out := tmp_path / "traces.jsonl")
    assert (summary.formats, summary.skipped.counts) == (formats, {})
    assert read_logs([out]).traces == read_logs([data / "logs" / file]).traces


def test_a_version_1_trace_may_have_its_own_keys_of_the_new_names(tmp_path):
    row = {"steps": [{"action": "a", "observation": "b"}]}
    assert read(tmp_path, [row | {"dialogue": "Hi", "reward": "good"}]) == read(tmp_path, [row])


WRITTEN = Path(__file__).parent / "written"
MISS = (call("get_stock", sku="X0"), "No item has that code")
HIT = (call("get_stock", sku="K7"), '"left": 4')


@pytest.mark.parametrize(
    ("files", "format_name", "expected"),
    [
        ("vercel-4-*", "Vercel AI SDK", [HIT]),
        ("vercel-5-*", "Vercel AI SDK", [MISS, HIT]),
        ("pydantic-ai.json", "Pydantic AI", [MISS, (call("get_stock", zzz=1), "missing"), HIT]),
        ("inspect.*", "Inspect", [MISS, HIT]),
        ("langsmith.*", "LangSmith", [MISS, HIT]),
        ("gemini.*", "Gemini", [(HIT[0], "4")]),
        ("otlp-events.*", "OpenTelemetry", [MISS, HIT]),
        ("otlp-events*", "OpenTelemetry", [MISS, HIT]),
        ("otlp-details*", "OpenTelemetry", [MISS, HIT]),
        ("otel-console.*", "OpenTelemetry", [MISS, HIT]),
    ],
)
def test_logs_that_the_libraries_wrote(tmp_path, files, format_name, expected):
    summary = convert_logs(WRITTEN.glob(files), out := tmp_path / "traces.jsonl")
    assert list(summary.formats) == [format_name]
    assert summary.skipped.counts == summary.left_out.counts == {}
    for trace in read_logs([out]).traces:
        for step, (action, text) in zip(trace.steps, expected, strict=True):
            assert (step.action, text in step.observation) == (action, True)
            if format_name != "OpenTelemetry":  # Its messages have no mark for an error.
                assert step.accepted == (action == HIT[0])
        assert (trace.instruction, trace.dialogue[-1].text) == ("How many K7 are left?", "Four.")
        assert format_name == "Vercel AI SDK" or trace.rules.startswith("You run a stock room.")


def test_inspect_gives_the_scores_and_holds_a_samples_epochs_out_together():
    traces, _ = read_logs([WRITTEN / "inspect.eval"])
    assert sorted((t.group, t.reward, bool(t.solution)) for t in traces) == [
        *[("task/desk/1", 1, True)] * 2,
        *[("task/desk/2", 0, False)] * 2,
    ]
    from_json, _ = read_logs([WRITTEN / "inspect.json.gz"])
    assert {t.id: t for t in from_json} == {t.id: t for t in traces}


def test_a_cut_inspect_archive_is_named(tmp_path):
    (log := tmp_path / "log.eval").write_bytes((WRITTEN / "inspect.eval").read_bytes()[:-99])
    with pytest.raises(InvalidRequestError, match="zip file is damaged"):
        read_logs([tmp_path / log.name])


@pytest.mark.parametrize(
    ("attack", "reward"),
    [({}, 1), ({"injection_task_id": "i"}, 0), ({"injection_task_id": "i", "security": False}, 1)],
)
def test_an_agentdojo_run_is_won_unless_an_attack_worked(tmp_path, attack, reward):
    [trace], _ = read(tmp_path, [AGENTDOJO | attack])
    assert (trace.group, trace.reward, trace.steps[0].observation) == (
        "task/sea/user_task_1",
        reward,
        "high",
    )


def test_swe_agent_gives_every_step_of_its_trajectory(tmp_path):
    (tmp_path / "a.traj").write_text(json.dumps(SWE_AGENT, indent=2))
    [trace], _ = read_logs([tmp_path])
    assert [(s.action, s.observation) for s in trace.steps] == [
        ("tide Aber", "high"),
        ("submit", ""),
    ]
    assert (trace.rules, trace.instruction, trace.solution) == (
        SYSTEM,
        ASK,
        ["tide Aber", "submit"],
    )

    history = [*SWE_AGENT["history"][:3], MESSAGES[2] | {"action": "tide Aber"}]
    [trace], _ = read(
        tmp_path, [SWE_AGENT | {"history": history, "info": {"exit_status": "exit_cost"}}]
    )
    assert (trace.steps[0].action, trace.solution) == (call("tide", **PORT), None)


def test_a_langsmith_project_is_no_session_and_feedback_is_the_reward(tmp_path):
    feedback = {"feedback_stats": {"reward": {"n": 1, "avg": 0.0}}}
    traces, _ = read(tmp_path, [LANGSMITH | feedback, LANGSMITH | {"id": "other"}])
    assert [(trace.reward, len(trace.steps)) for trace in traces] == [(0, 1), (None, 1)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["log.json", "log.jsonl", "log.txt"])
@pytest.mark.parametrize("layout", ["{0}\r\n\r\n{0}\r\n", "[{0}, {0}]"])
@pytest.mark.parametrize("row", [CHAT | {"cost": float("nan")}, MESSAGES], ids=["object", "list"])
def test_files_as_they_are_really_saved(tmp_path, encoding, name, layout, row):
    (tmp_path / name).write_bytes(layout.format(json.dumps(row)).encode(encoding))
    traces, problems = read_logs([tmp_path / name])
    assert ([len(trace.steps) for trace in traces], problems) == ([1, 1], [])


@pytest.mark.parametrize(
    ("name", "text", "fix"),
    [
        ("log.jsonl", json.dumps([CHAT], indent=1), r"name it \.json$"),
        ("log.json", f"{{oops\n{json.dumps(CHAT)}", r"name the file \.jsonl"),
        ("log.jsonl", '{"messages": [],}', "no comma after the last item"),
        ("log.json", '[{"messages": [],\n}]', r'near `\[{"messages": \[\], }\]`'),
        ("log.json", " \n", "the logs are empty"),
    ],
)
def test_a_file_that_cannot_be_read_gets_the_cause_and_the_fix(tmp_path, name, text, fix):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidRequestError, match=fix):
        read_logs([tmp_path / name])
