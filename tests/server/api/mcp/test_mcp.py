"""MCP in both eras: with the sessions of 2025, and without them from 2026-07-28 on."""

import asyncio
import base64
import contextlib
import itertools
import json
import re
import runpy
import sys
import uuid

import httpx
import mcp
import pytest
from mcp_types import _v2026_07_28 as schema

from maskworld import errors
from maskworld_envs.registry import find_world
from maskworld_server.api.app import create_app
from maskworld_server.stores.sqlite import SqliteStore
from support import EXAMPLES, Scripted, service_of

MODERN = "2026-07-28"
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


@pytest.fixture(scope="module")
def task():
    return find_world("apps-v1").generate(3)


@pytest.fixture
def named(url):
    """The URL of an episode that has not been started."""
    return f"{url}/mcp?episode_id={uuid.uuid4().hex}&seed=3&grounding=rules"


def modern(method, version=MODERN, **params):
    """The `json` and `headers` of a request that needs no session."""
    meta = {VERSION_KEY: version, "io.modelcontextprotocol/clientCapabilities": {}}
    headers = {"MCP-Protocol-Version": version, "Mcp-Method": method}
    if "name" in params:
        headers["Mcp-Name"] = params["name"]
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    return {"json": body, "headers": headers}


def outcome(response):
    return response.status_code, response.json()["error"]["code"]


def step_of(result):
    return result.meta["maskworld/step"]


@pytest.mark.parametrize(
    ("mode", "version"), [("legacy", "2025-11-25"), ("auto", MODERN), (MODERN, MODERN)]
)
def test_the_official_client_wins_a_named_episode(named, client, task, mode, version):
    async def play():
        async with mcp.Client(named, mode=mode) as session:
            assert session.protocol_version == version
            if mode != MODERN:  # A client that is pinned to a version does not ask for them.
                assert task.instruction in session.instructions
            assert (await session.call_tool("no_such_tööl", {})).is_error
            assert "supervisor__complete_task" in {
                t.name for t in (await session.list_tools()).tools
            }
            calls = map(json.loads, [*task.solution, task.solution[-1]])
            return [await session.call_tool(c["name"], c["arguments"]) for c in calls]

    *_, won, after = asyncio.run(play())
    assert (step_of(won)["reward"], step_of(after)["reward"]) == (1, 0)
    assert client.transcript(httpx.URL(named).params["episode_id"]).steps[-1].reward == 1


@pytest.mark.parametrize("mode", ["legacy", MODERN])
def test_a_client_joins_an_episode_that_was_reset(url, client, task, mode):
    episode = client.reset(task=task, grounding="rules").episode_id
    client.step(episode, task.solution[0])

    async def play():
        async with mcp.Client(f"{url}/mcp?episode_id={episode}", mode=mode) as session:
            return await session.call_tool("supervisor__complete_task", {})

    assert step_of(asyncio.run(play()))["step"] == len(client.transcript(episode).steps) == 2


def test_clients_that_share_a_url_without_a_name_never_share_an_episode(url):
    unnamed = f"{url}/mcp?seed=3&grounding=rules"

    async def play():
        async with mcp.Client(unnamed) as first, mcp.Client(unnamed) as second:
            for session in (first, second):
                assert step_of(await session.call_tool("no_such_tool", {}))["step"] == 1
        async with mcp.Client(unnamed, mode=MODERN) as sessionless:
            with pytest.raises(mcp.MCPError, match="add `episode_id=NAME`"):
                await sessionless.list_tools()

    asyncio.run(play())
    assert outcome(httpx.post(unnamed, **modern("server/discover"))) == (400, -32022)


def test_the_example_runs(url, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["mcp_client.py", url])
    runpy.run_path(str(EXAMPLES / "trainers" / "mcp_client.py"))
    assert re.search(r"\d+ tools\n.* reward: 0", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("request_", "model"),
    [
        (modern("server/discover"), schema.DiscoverResult),
        (modern("tools/list"), schema.ListToolsResult),
        (modern("tools/call", name="supervisor__complete_task"), schema.CallToolResult),
    ],
)
def test_modern_results_follow_the_specifications_schema(named, request_, model):
    response = httpx.post(named, **request_)
    assert model.model_validate(response.json()["result"]).result_type == "complete"
    assert "Mcp-Session-Id" not in response.headers


@pytest.mark.parametrize("header", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
@pytest.mark.parametrize("value", [None, "2025-11-25", "=?base64?!?="])
def test_a_header_that_contradicts_the_body_starts_nothing(named, client, header, value):
    request = modern("tools/call", name="supervisor__complete_task")
    del request["headers"][header]
    if value:
        request["headers"][header] = value
    assert outcome(httpx.post(named, **request)) == (400, -32020)
    with pytest.raises(errors.EpisodeNotFoundError):
        client.transcript(httpx.URL(named).params["episode_id"])


def test_a_name_in_base64_matches_the_body(named):
    request = modern("tools/call", name="工具")
    request["headers"]["Mcp-Name"] = f"=?base64?{base64.b64encode('工具'.encode()).decode()}?="
    assert httpx.post(named, **request).json()["result"]["isError"]


def test_other_modern_mistakes_get_the_specified_status_and_code(named):
    response = httpx.post(named, **modern("tools/list", "2099-01-01"))
    assert outcome(response) == (400, -32022)
    assert MODERN in response.json()["error"]["data"]["supported"]
    for method in ("ping", "initialize", "resources/list"):
        assert outcome(httpx.post(named, **modern(method))) == (404, -32601)

    request = modern("tools/list")
    assert outcome(httpx.post(named, content="[", headers=request["headers"])) == (400, -32700)
    assert outcome(httpx.post(named, json=[], headers=request["headers"])) == (400, -32600)
    del request["json"]["params"]
    assert outcome(httpx.post(named, **request)) == (400, -32602)


def test_a_name_that_is_reused_with_other_settings_is_refused(named):
    assert "result" in httpx.post(named, **modern("tools/list")).json()
    reply = httpx.post(named.replace("seed=3", "seed=4"), **modern("tools/list")).json()
    assert "other settings" in reply["error"]["message"]


def test_a_world_without_tools_is_refused_and_its_episode_is_kept(url, client):
    episode = client.reset(seed=7).episode_id
    joined = f"{url}/mcp?episode_id={episode}&world=household&seed=7"
    assert "no tools" in httpx.post(joined, **modern("tools/list")).json()["error"]["message"]
    assert client.transcript(episode).world == "household"


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_a_session_ends_with_delete_and_needs_no_redirect(url, path):
    params = {"protocolVersion": "2025-06-18", "capabilities": {}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    response = httpx.post(f"{url}{path}?seed=3", json=request)
    assert response.json()["result"]["protocolVersion"] == "2025-06-18"
    session = {"Mcp-Session-Id": response.headers["Mcp-Session-Id"]}
    listing = request | {"method": "tools/list"}
    assert httpx.post(url + path, json=listing, headers=session).json()["result"]["tools"]
    assert httpx.delete(url + path, headers=session).status_code == 204
    assert httpx.post(url + path, json=listing, headers=session).status_code == 404


@contextlib.asynccontextmanager
async def two_workers():
    """Two apps that share nothing but their store, and a function that posts to each in turn."""
    store, world = SqliteStore(), find_world("apps-v1")
    apps = [create_app(service_of(world, Scripted(str), store)) for _ in range(2)]
    turns = itertools.cycle(apps)

    async def post(query, **request):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(next(turns))) as http:
            return await http.post(f"http://127.0.0.1/mcp?{query}", **request)

    yield store, post
    await store.close()


def test_any_worker_answers_any_request_of_either_era(task):
    calls = [json.loads(action) for action in task.solution]

    async def play():
        async with two_workers() as (_, post):
            named = "episode_id=e&seed=3&grounding=rules"
            racing = await asyncio.gather(*(post(named, **modern("tools/list")) for _ in range(4)))
            assert all("result" in response.json() for response in racing)
            opened = await post("seed=3&grounding=rules", json={"id": 0, "method": "initialize"})
            session = {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}
            for call in calls:
                without = await post(named, **modern("tools/call", **call))
            for call in calls:
                body = {"id": 1, "method": "tools/call", "params": call}
                within = await post("", json=body, headers=session)
            return without, within

    for response in asyncio.run(play()):
        assert response.json()["result"]["_meta"]["maskworld/step"]["reward"] == 1


def test_an_expired_episode_is_not_started_again():
    async def play():
        async with two_workers() as (store, post):
            await post("episode_id=e&seed=3", **modern("tools/list"))
            assert await store.expire(-1)
            return await post("episode_id=e&seed=3", **modern("tools/list"))

    assert "expired" in asyncio.run(play()).json()["error"]["message"]
