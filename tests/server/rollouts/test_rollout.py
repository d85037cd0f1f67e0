"""A scripted policy on a real HTTP server, against real worlds. The last two have real weights."""

import itertools
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from statistics import fmean
from types import SimpleNamespace

import pytest

from llama_server import SMOLLM, find_llama_server, llama_server, smollm_folder, write_gguf
from maskworld import errors
from maskworld.chat import Chat, Reply
from maskworld_envs.registry import find_world
from maskworld_server.cli import main
from maskworld_server.rollouts.config import RolloutConfig
from maskworld_server.rollouts.runner import rollout
from maskworld_server.rollouts.scores import pass_at_k, pass_hat_k, wilson_interval
from support import EXAMPLES, STORED, live_episodes

HOUSEHOLD = [find_world("household").generate(seed) for seed in range(4)]
APPS = [find_world("apps").generate(seed) for seed in range(3)]
SMOLLM_END_OF_TURN = 2
GIVE_UP = json.dumps({"name": "supervisor_complete_task", "arguments": {"answer": "<b>no</b>"}})


class PolicyServer(ThreadingHTTPServer):
    """`answer(messages)` gives an assistant message, or a status and a body."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/v1", []
        self.answer, self.heads = solve, []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.heads.append((self.path, self.headers))
        answer = self.server.answer(request["messages"])
        if isinstance(answer, dict):
            answer = 200, {"choices": [{"message": {"role": "assistant"} | answer}]}
        self.send_response(answer[0])
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(answer[1]).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def policy():
    with PolicyServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def play(policy, url, tmp_path):
    def play(**settings):
        defaults = {"out": tmp_path, "url": url, "grounding": "rules", "retries": 0}
        defaults |= {"policy_url": policy.url, "policy_model": "scripted"}
        return rollout(RolloutConfig(**defaults | settings))

    return play


def task_of(messages, tasks=(*HOUSEHOLD, *APPS)):
    return next(task for task in tasks if task.instruction in messages[1]["content"])


def tool_calls(*actions):
    calls = [json.loads(action) for action in actions]
    functions = [call | {"arguments": json.dumps(call["arguments"])} for call in calls]
    return {"content": None, "tool_calls": [{"function": function} for function in functions]}


def solve(messages, tasks=(*HOUSEHOLD, *APPS)):
    """In a tool world it makes two calls in each turn."""
    task = task_of(messages, tasks)
    done = sum(message["role"] in ("user", "tool") for message in messages) - 1
    if task.world == "household":
        return {"content": task.solution[done]}
    return tool_calls(*task.solution[done : done + 2])


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_estimators_equal_an_enumeration_of_subsets():
    for wins, k in itertools.product(range(6), range(1, 6)):
        subsets = list(itertools.combinations([index < wins for index in range(5)], k))
        assert pass_at_k(5, wins, k) == pytest.approx(fmean(map(any, subsets)))
        assert pass_hat_k(5, wins, k) == pytest.approx(fmean(map(all, subsets)))
    assert wilson_interval(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)


def test_scores_by_attempt_and_task_type(play, policy, tmp_path, url):
    starts = itertools.count()

    def task_n_wins_n_times(messages):
        is_first = len(messages) == 2
        if is_first and next(starts) % 3 >= HOUSEHOLD.index(task_of(messages)):
            return {"content": "dance"}
        is_dancing = not is_first and messages[2]["content"] == "dance"
        return {"content": "dance"} if is_dancing else solve(messages)

    policy.answer, before = task_n_wins_n_times, live_episodes(url)
    report = play(world="household", episodes=4, attempts=3, concurrency=1, max_steps=12)
    assert report["success_rate"] == pytest.approx(0.5)
    assert (report["pass_at_k"]["3"], report["pass_hat_k"]["3"]) == (0.75, 0.25)
    assert report["success_rate_interval"] == pytest.approx(wilson_interval(0.5, 4))
    assert report["stop_reasons"] == {"won": 6, "max_steps": 6}
    assert set(report["by_task_type"]) == {task.goal["type"] for task in HOUSEHOLD}
    assert json.loads((tmp_path / "report.json").read_text()) == report
    assert "Admissible commands: " in policy.requests[1]["messages"][-1]["content"]
    assert live_episodes(url) == before


def test_native_tool_calls_make_chats_that_are_ready_for_fine_tuning(play, policy, tmp_path):
    assert play(world="apps", episodes=3)["success_rate"] == 1
    for row, task in zip(rows(tmp_path / "rollouts.jsonl"), APPS, strict=True):
        assert (row["reward"], row["steps"]) == (1, len(task.solution))
        assert task.id.startswith(f"{row['task_type']}-train")
        assert row["tools"] == policy.requests[0]["tools"]
        *earlier, last = row["messages"]
        asked = [call["id"] for message in earlier for call in message.get("tool_calls", ())]
        assert [
            message["tool_call_id"] for message in earlier if message["role"] == "tool"
        ] == asked
        assert (len(set(asked)), last["role"]) == (len(asked), "assistant")


def test_a_policys_mistakes_are_steps_and_the_page_shows_the_loss(play, policy, tmp_path):
    broken = {"function": {"name": "supervisor_complete_task", "arguments": '{"answer": '}}
    replies = [{"tool_calls": [broken]}, {"content": None}, {"content": "\ud83d" + "x" * 200_000}]
    replies = iter([*replies, tool_calls(GIVE_UP)])
    policy.answer = lambda _: next(replies)
    assert play(world="apps", episodes=1)["stop_reasons"] == {"lost": 1}
    [row] = rows(tmp_path / "rollouts.jsonl")
    assert (row["steps"], row["invalid_steps"], row["reward"]) == (4, 3, 0)
    assert not any("tool_calls" in message for message in policy.requests[-1]["messages"])
    page = (tmp_path / "report.html").read_text()
    assert row["failed_checks"][0][:15] in page
    assert "&lt;b&gt;no" in page
    assert "<b>no" not in page


def test_text_mode_lists_the_tools_in_the_prompt(play, policy):
    policy.answer = lambda _: {"content": GIVE_UP}
    play(world="apps", episodes=1, tool_calls="text", system_prompt="Be brief.", temperature=0)
    [request] = policy.requests
    assert ("tools" in request, request["temperature"]) == (False, 0)
    assert request["messages"][0]["content"] == "Be brief."
    assert '"name": "supervisor_complete_task"' in request["messages"][1]["content"]


def test_an_outage_is_no_loss_and_a_second_run_plays_only_what_is_missing(play, policy, tmp_path):
    def fails_in_the_second_task(messages):
        is_down = task_of(messages) is HOUSEHOLD[1] and len(messages) > 2
        return (503, {"error": "overloaded"}) if is_down else solve(messages)

    policy.answer = fails_in_the_second_task
    report = play(world="household", episodes=3)
    assert (report["success_rate"], report["finished"], report["unfinished"]) == (None, 2, 1)
    assert report["success_rate_bounds"] == pytest.approx([2 / 3, 1])
    assert {scores["success_rate"] for scores in report["by_task_type"].values()} == {None}
    page = (tmp_path / "report.html").read_text()
    assert ("66.7% to 100.0%" in page, "% (" in page) == (True, False)
    assert "overloaded" in report["last_error"]

    with (tmp_path / "rollouts.jsonl").open("ab") as file:
        file.write('{"messages": [{"content": "é'.encode()[:-1])  # As a kill leaves it.
    policy.answer, policy.requests = solve, []
    assert play(world="household", episodes=4)["unfinished"] == 0
    assert {task_of(r["messages"]).id for r in policy.requests} == {t.id for t in HOUSEHOLD[1::2]}
    assert [row["episode"] for row in rows(tmp_path / "rollouts.jsonl")] == [0, 1, 2, 3]
    with pytest.raises(errors.InvalidRequestError, match="`policy_model` was 'scripted'"):
        play(world="household", policy_model="another")


@pytest.mark.parametrize("outage", [(503, {}), (200, {"choices": [{"finish_reason": "error"}]})])
def test_a_short_outage_is_waited_out(play, policy, outage):
    is_down = iter([False, True, True, True])
    policy.answer = lambda messages: outage if next(is_down, False) else solve(messages)
    assert play(world="household", episodes=1, retries=3)["success_rate"] == 1


def test_bounds_count_unfinished_attempts_as_lost_and_as_won(play, policy):
    play(world="household", episodes=1)
    policy.answer = lambda messages: (503, {}) if len(messages) > 2 else solve(messages)
    report = play(world="household", episodes=2, attempts=2)
    assert report["success_rate_bounds"] == [0.25, 1]
    assert (report["pass_at_k"]["2"], report["pass_at_k_bounds"]["2"]) == (None, [0.5, 1])
    assert (report["pass_hat_k"]["2"], report["pass_hat_k_bounds"]["2"]) == (None, [0, 1])


@pytest.mark.parametrize(
    ("refusal", "stop_reason"),
    [
        ((400, {"error": "Range of input length should be [1, 30720]"}), "context_length"),
        ((400, {"error": "请求无效"}), "refused"),
        ((400, {"error": {"code": "tool_use_failed", "failed_generation": GIVE_UP}}), "max_steps"),
        ((500, {"error": "error parsing tool call"}), "max_steps"),
    ],
)
def test_a_policy_that_wins_half_scores_half(play, policy, tmp_path, refusal, stop_reason):
    policy.answer = lambda m: refusal if task_of(m) is APPS[0] and len(m) > 2 else solve(m)
    report = play(world="apps", episodes=2, retries=2, max_steps=20)
    assert (report["success_rate"], report["stop_reasons"]) == (0.5, {stop_reason: 1, "won": 1})
    lost = rows(tmp_path / "rollouts.jsonl")[0]
    assert lost["task_id"] == APPS[0].id
    assert bool(report["unparsed_replies"]) == (stop_reason == "max_steps")
    chats = [json.dumps(r["messages"]) for r in policy.requests if len(r["messages"]) > 2]
    assert len(chats) == len(set(chats))  # A retry would be a second chance.


def test_a_refusal_of_every_request_is_an_outage_in_any_words(play, policy):
    count = itertools.count()
    policy.answer = lambda m: (400, {"error": "余额不足"}) if next(count) else solve(m)
    report = play(world="household", episodes=1)
    assert (report["finished"], report["success_rate_bounds"]) == (0, [0, 1])


def test_a_server_that_takes_no_second_turn_is_an_error_and_no_score(play, policy, tmp_path):
    policy.answer = lambda m: (400, {"error": "bad role"}) if len(m) > 2 else solve(m)
    with pytest.raises(errors.InvalidRequestError, match=r"refused every chat.*bad role"):
        play(world="household", episodes=4)
    assert rows(tmp_path / "rollouts.jsonl") == []


def test_a_task_that_a_content_filter_refuses_is_lost(play, policy):
    filtered = 400, {"error": {"code": "content_filter"}}
    policy.answer = lambda m: filtered if task_of(m) is HOUSEHOLD[0] else solve(m)
    assert play(world="household", episodes=2)["stop_reasons"] == {"refused": 1, "won": 1}


def test_the_policys_message_is_sent_back_and_saved_whole(play, policy, tmp_path):
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]
    extras = {"content": thinking, "reasoning": "Hm.", "reasoning_details": [{"signature": "c2"}]}
    signature = {"id": "abc", "type": "function", "extra_content": {"thought_signature": "c3"}}
    [call] = tool_calls(APPS[0].solution[0])["tool_calls"]
    whole = {"role": "assistant", **extras, "tool_calls": [call | signature]}
    unused = {"audio": None, "annotations": []}
    policy.answer = lambda m: solve(m) if len(m) > 2 else whole | unused
    assert play(world="apps", episodes=1)["success_rate"] == 1
    assert policy.requests[-1]["messages"][2] == whole
    assert rows(tmp_path / "rollouts.jsonl")[0]["messages"][2] == whole


def test_a_field_that_the_server_will_not_take_back_is_only_saved(play, policy, tmp_path):
    def answer(messages):
        if any("reasoning_content" in message for message in messages):
            return 400, {"error": {"message": "property 'reasoning_content' is unsupported"}}
        return solve(messages) | {"reasoning_content": "Hm."}

    policy.answer = answer
    assert play(world="household", episodes=1)["success_rate"] == 1
    assert len(policy.requests) == len(HOUSEHOLD[0].solution) + 1
    assert rows(tmp_path / "rollouts.jsonl")[0]["messages"][2]["reasoning_content"] == "Hm."


@pytest.mark.parametrize(
    ("message", "finish_reason", "cut_off"),
    [
        ({"content": f"I could write {GIVE_UP}"}, "length", 1),
        ({"content": None, "reasoning": f"I could write {GIVE_UP}"}, "length", 1),
        (tool_calls(GIVE_UP), "length", 1),
        (tool_calls(GIVE_UP) | {"content": "<think>I could write"}, "tool_calls", 0),
    ],
)
def test_a_reply_that_was_cut_off_is_a_wasted_step(
    play, policy, tmp_path, message, finish_reason, cut_off
):
    policy.answer = lambda _: (
        200,
        {"choices": [{"message": message, "finish_reason": finish_reason}]},
    )
    report = play(world="apps", episodes=1, max_steps=2)
    assert (report["stop_reasons"], report["cut_off_replies"]) == ({"max_steps": 1}, 2 * cut_off)
    assert ("Replies cut off" in (tmp_path / "report.html").read_text()) == bool(cut_off)
    assert "supervisor_complete_task" in json.dumps(
        rows(tmp_path / "rollouts.jsonl")[0]["messages"]
    )
    sent_back = policy.requests[-1]["messages"][2]
    assert (bool(sent_back["content"]), "tool_calls" in sent_back) == (True, False)


def test_a_tool_name_that_providers_refuse_has_an_alias():
    tools = [{"type": "function", "function": {"name": "chores.finish"}}]
    opening = SimpleNamespace(observation="Finish it.", info={"tools": tools})
    chat = Chat(opening)
    assert chat.tools[0]["function"]["name"] == "chores_finish"
    calls = [{"function": {"name": name}} for name in ("chores_finish", "chores.finish", "no such")]
    actions = chat.add_reply(Reply({"tool_calls": calls}))
    assert [json.loads(a.text)["name"] for a in actions] == [*["chores.finish"] * 2, "no such"]
    kept = [call["function"]["name"] for call in chat.messages[-1]["tool_calls"]]
    assert kept == ["chores_finish", "chores_finish", "no_such"]


@pytest.mark.parametrize(
    ("suffix", "key", "path", "credentials"),
    [
        ("", None, "/v1/chat/completions", {}),
        ("/x/chat/completions", " k\n", "/x/chat/completions", {"Authorization": "Bearer k"}),
        (
            "/openai/deployments/d?api-version=1",
            "k",
            "/openai/deployments/d/chat/completions?api-version=1",
            {"Authorization": "Bearer k", "api-key": "k"},
        ),
    ],
)
def test_only_the_key_that_was_given_is_sent(
    play, policy, monkeypatch, suffix, key, path, credentials
):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret\nAuthorization: secret")
    policy_url = policy.url.removesuffix("/v1") + suffix
    play(world="household", episodes=1, max_steps=1, policy_url=policy_url, policy_api_key=key)
    [(sent_to, headers)] = policy.heads
    assert (sent_to, "secret" in str(headers)) == (path, False)
    assert {n: headers[n] for n in ("Authorization", "api-key") if n in headers} == credentials


def test_a_stored_run_resumes(play, policy, tmp_path):
    shutil.copytree(STORED / "2" / "rollout", tmp_path, dirs_exist_ok=True)
    stored = rows(tmp_path / "rollouts.jsonl") + rows(tmp_path / "failures.jsonl")
    report = play(world="household", episodes=3, max_steps=7)
    assert (report["finished"], report["unfinished"]) == (3, 0)
    assert {task_of(request["messages"]).id for request in policy.requests} == {HOUSEHOLD[2].id}
    added = {"cut_off_replies": 0, "unparsed_replies": 0}
    assert rows(tmp_path / "rollouts.jsonl")[:2] == [row | added for row in stored]


def test_only_wins_keeps_the_losses_apart_and_in_the_score(play, policy, tmp_path):
    policy.answer = lambda m: tool_calls(GIVE_UP) if task_of(m) is APPS[0] else solve(m)
    assert play(world="apps", episodes=2, only_wins=True)["success_rate"] == 0.5
    assert [row["reward"] for row in rows(tmp_path / "rollouts.jsonl")] == [1]
    policy.requests = []
    assert play(world="apps", episodes=2)["success_rate"] == 0.5
    assert [row["reward"] for row in rows(tmp_path / "rollouts.jsonl")] == [0, 1]
    assert (policy.requests, (tmp_path / "failures.jsonl").exists()) == ([], False)


def test_a_full_context_window_ends_an_attempt_unless_the_opening_fills_it(play, policy):
    too_long = 400, {"error": {"message": "This model's maximum context length is 8 tokens"}}
    policy.answer = lambda _: too_long
    with pytest.raises(errors.InvalidRequestError, match="the opening alone"):
        play(world="household")
    policy.answer = lambda messages: too_long if len(messages) > 2 else solve(messages)
    assert play(world="household", episodes=1)["stop_reasons"] == {"context_length": 1}


def test_wrong_settings_stop_the_run(play, policy):
    with pytest.raises(errors.UnknownWorldError):
        play(world="nowhere")
    for status, message in (
        (401, "bad key sk-12345"),
        (404, "no model"),
        (400, "top_k is too big"),
    ):
        policy.answer = lambda _, refusal=(status, {"error": message}): refusal
        with pytest.raises(errors.InvalidRequestError, match=f"HTTP {status}") as raised:
            play(world="household", policy_api_key="sk-12345", concurrency=1, retries=6)
        assert "sk-12345" not in str(raised.value)
    assert len(policy.requests) == 3


def test_a_policy_that_never_answers_is_given_up_on(play, policy):
    policy.answer = lambda _: (200, {"choices": []})
    with pytest.raises(errors.BackendError, match="no attempt finished"):
        play(world="household", episodes=50, concurrency=2)
    assert len(policy.requests) < 20


def command(*flags):
    """Runs `maskworld rollout` in this process, and returns its exit status or its error."""
    with pytest.raises(SystemExit) as exited:
        main(["rollout", *map(str, flags)])
    return exited.value.code


def test_the_command_prints_bounds_while_attempts_are_unfinished(policy, url, tmp_path, capsys):
    policy.answer = lambda m: (529, {}) if task_of(m) is HOUSEHOLD[1] else solve(m)
    flags = ["--policy-url", policy.url, "--policy-model", "m", "--out", tmp_path, "--url", url]
    assert command(*flags, "--world", "household", "--episodes", 2, "--grounding", "rules") == 3
    printed = capsys.readouterr()
    assert ("50.0% to 100.0%" in printed.out, "% (" in printed.out) == (True, False)
    assert "Unfinished attempts: 1" in printed.err


def test_the_command_plays_a_task_file_in_a_world_that_it_hosts(policy, tmp_path, capsys):
    spec = EXAMPLES / "library.yaml"
    tasks = [find_world(str(spec)).generate(seed) for seed in range(2)]
    path = tmp_path / "tasks.jsonl"
    path.write_text("\r\n".join(task.model_dump_json() for task in tasks), "utf-8-sig")
    policy.answer = lambda messages: solve(messages, tasks)
    flags = ["--policy-url", policy.url, "--policy-model", "m", "--out", tmp_path / "out"]
    flags += ["--world", spec, "--tasks", path, "--attempts", 2]
    assert command(*flags, "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["world"], report["finished"], report["success_rate"]) == ("library", 4, 1)
    assert (command(*flags), "pass^2" in capsys.readouterr().out) == (0, True)
    assert "holds 2 tasks, not 3" in command(*flags, "--episodes", 3)


@pytest.fixture(scope="module")
def smollm(tmp_path_factory):
    if not find_llama_server():
        pytest.skip("llama-server is not installed")
    try:
        return write_gguf(smollm_folder(), tmp_path_factory.mktemp("model") / "smollm.gguf")
    except OSError as error:
        pytest.skip(f"{SMOLLM} cannot be had: {error}")


@pytest.mark.peer
def test_llama_server_from_a_full_context_to_an_outage(play, smollm, tmp_path):
    with llama_server(smollm, "--ctx-size", "512", "--parallel", "1") as (policy_url, server):
        settings = {"policy_url": policy_url, "max_tokens": 4, "episodes": 1, "temperature": 0}
        household = settings | {"world": "household", "difficulty": 0, "seed": 2}
        assert play(**household)["stop_reasons"] == {"context_length": 1}
        assert rows(tmp_path / "rollouts.jsonl")[0]["messages"][-1]["content"]
        server.kill()
        server.wait()
        report = play(**household | {"attempts": 2})
    assert (report["finished"], report["unfinished"]) == (1, 1)


@pytest.mark.peer
def test_llama_servers_tool_calls_are_played_and_answered(play, smollm, tmp_path):
    """SmolLM2 knows no tools, so a logit bias opens Qwen's tag, and the grammar does the rest."""
    trl = pytest.importorskip("trl")
    template = resources.files(trl) / "chat_templates/qwen2_5.jinja"
    spec = tmp_path / "lamp.yaml"
    spec.write_text(
        "version: 2\nname: lamp\ntools:\n  switch_on: {description: Lights the lamp.}\n"
    )
    with llama_server(smollm, "--ctx-size", "1024", "--chat-template-file", str(template)) as found:
        opening_tag = [["<", 150], ["tool", 120], ["_", 90], ["call", 60], [">", 30]]
        biases = [*opening_tag, [SMOLLM_END_OF_TURN, 400]]
        forced = {"logit_bias": biases, "presence_penalty": 200, "repeat_last_n": 5}
        forced |= {"tool_choice": "required", "parallel_tool_calls": False}
        settings = {"episodes": 1, "max_steps": 2, "max_tokens": 100, "temperature": 0}
        play(world=str(spec), url=None, policy_url=found[0], extra_body=forced, **settings)
    [row] = rows(tmp_path / "rollouts.jsonl")
    assert [message["role"] for message in row["messages"][2:]] == [
        "assistant",
        "tool",
        "assistant",
    ]
    assert (row["steps"], row["invalid_steps"]) == (2, 0)
