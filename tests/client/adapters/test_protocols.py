import asyncio
import json
import os
import subprocess
import sys

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from maskworld import errors
from maskworld.aids import served_model
from maskworld_envs.household import Household
from support import EXAMPLES, ROOT, live_episodes, run_in, running_server
from tiny_checkpoints import write_checkpoint

TASK = Household().generate(7)
HERE = ROOT / "tests" / "client" / "adapters"


def ask(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv())["data"]


def test_shaped_reward_cannot_be_farmed_and_a_win_totals_one(client):
    task = next(t for t in map(Household().generate, range(99)) if t.goal["type"] == "heat")
    take = next(action for action in task.solution if action.startswith("take"))
    at = task.solution.index(take) + 1
    put_back = take.replace("take", "move").replace("from", "to")
    actions = [*task.solution[:at], *[put_back, take] * 3, *task.solution[at:]]
    episode = client.reset(task=task, shaping=0.5, grounding="rules").episode_id
    replies = [client.step(episode, action) for action in actions]
    assert all(reply.info["valid"] for reply in replies)
    assert replies[at - 1].reward == 0.5 * replies[at - 1].info["progress"] > 0
    assert [reply.reward for reply in replies[at : at + 6]] == [0] * 6
    assert sum(reply.reward for reply in replies) == pytest.approx(1)


@pytest.mark.peer
def test_openenvs_client_and_validator(url):
    example = EXAMPLES / "trainers" / "openenv_client.py"
    *_, won, after = run_in("openenv", example, url, *TASK.solution, "look").splitlines()
    assert won.endswith("[reward 1.0, done True]")
    assert after.endswith("[reward 0.0, done True]")
    assert json.loads(run_in("openenv", "-m", "openenv.cli", "validate", "--url", url, "--json"))[
        "passed"
    ]


@pytest.mark.peer
def test_verifiers_plays_an_episode(url):
    assert run_in("verifiers", HERE / "verifiers_episode.py", url, *TASK.solution).strip() == "1.0"


def test_openenvs_failures_are_errors(flaky):
    with connect(f"ws{flaky.url[4:]}/ws") as socket:
        assert ask(socket, "step", message="look")["code"] == "SESSION_ERROR"
        assert ask(socket, "reset", sead=7)["code"] == "VALIDATION_ERROR"
        assert ask(socket, "dance")["code"] == "UNKNOWN_TYPE"
        socket.send("[")
        assert json.loads(socket.recv())["data"]["code"] == "INVALID_JSON"

        opening = ask(socket, "reset", seed=7, max_steps=1)
        assert set(opening["observation"]) == {"text", "admissible_commands"}
        flaky.outages = 1
        assert ask(socket, "step", message="look")["code"] == "EXECUTION_ERROR"
        assert ask(socket, "state")["step_count"] == 0
        cut = ask(socket, "step", message="look")
        assert (cut["done"], cut["reward"], cut["metadata"]["truncated"]) == (True, 0, True)
        ask(socket, "reset", seed=8)
        assert live_episodes(flaky.url) == 1


def test_openenv_over_http_takes_a_bare_tool_call(url):
    episode = httpx.post(f"{url}/reset", json={"world": "apps"}).json()["metadata"]["episode_id"]
    body = {"episode_id": episode, "action": {"name": "supervisor_complete_task", "arguments": {}}}
    assert httpx.post(f"{url}/step", json=body).json()["done"]
    assert httpx.get(f"{url}/state", params={"episode_id": episode}).json()["step_count"] == 1


@pytest.mark.parametrize(("query", "left_open"), [("", 0), ("&episode_id=sessionless", 1)])
def test_an_outage_over_mcp_is_no_tool_result(flaky, query, left_open):
    mcp = pytest.importorskip("mcp")

    async def play():
        async with mcp.Client(f"{flaky.url}/mcp?world=library&seed=0{query}") as session:
            flaky.outages = 1
            with pytest.raises(mcp.MCPError, match="the model is down"):
                await session.call_tool("borrow_book", {"book_id": 999})

    asyncio.run(play())
    assert live_episodes(flaky.url) == left_open


def test_the_papers_proxy_protocol_behind_a_key(tmp_path, url):
    fields = {"state": [{"role": "user"}], "action": "look", "max_tokens": 3, "diffusion_steps": 1}
    assert httpx.post(f"{url}/predict", json=fields).status_code == 503
    with pytest.raises(errors.BackendError, match="needs a chat model"):
        served_model(url)("a", "b")

    model = write_checkpoint(tmp_path / "sdar", "sdar")
    with running_server("--model", model, "--api-key", "k") as (chat_url, _):
        with httpx.Client(base_url=chat_url, headers={"Authorization": "Bearer k"}) as http:
            bare = http.post("/predict", json=fields).json()
            assert bare == http.post("/", json={"input": fields}).json()
            assert bare["usage"]["completion_tokens"] == 3
            assert http.post("/predict", json={"max_tokens": 0}).status_code == 422
        assert served_model(chat_url, api_key="k")("a", "b")
        assert httpx.post(f"{chat_url}/mcp", json={}).status_code == 401
        with pytest.raises(InvalidStatus, match="401"):
            connect(f"ws{chat_url[4:]}/ws")


def test_skyrl(flaky):
    skyrl_gym = pytest.importorskip("skyrl_gym")
    example = [sys.executable, EXAMPLES / "trainers" / "skyrl_env.py", *TASK.solution]
    printed = subprocess.check_output(
        example, text=True, env=os.environ | {"MASKWORLD_URL": flaky.url}
    )
    assert "'success': 1.0" in printed

    pytest.importorskip("maskworld.adapters.skyrl")
    extras = {"max_turns": 1, "extra_info": {"seed": 7}}
    with pytest.warns(UserWarning, match="generator.max_turns"):
        env = skyrl_gym.make("maskworld", env_config={"url": flaky.url}, extras=extras)
    assert TASK.instruction in env.init([])[0][0]["content"]
    flaky.outages = 1
    with pytest.raises(errors.BackendError):
        env.step("look")
    assert [(s["done"], s["reward"]) for s in map(env.step, ["look"] * 2)] == [(True, 0)] * 2
    env.close()
    assert live_episodes(flaky.url) == 0


def test_skyrl_hears_why_a_rollout_ended_before_it_acted(flaky):
    adapter = pytest.importorskip("maskworld.adapters.skyrl")
    env = adapter.TextEnv({"url": flaky.url}, {"max_turns": 30, "extra_info": {"seed": 7}})
    env.init([])
    with pytest.raises(errors.InvalidRequestError, match=r"generator\.max_input_length"):
        env.get_metrics()  # The generator's next call, where the opening is too long.
    assert live_episodes(flaky.url) == 0
