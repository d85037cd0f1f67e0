import contextlib
import json
import os
from unittest import mock

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from maskworld import Client, errors
from support import run, running_server


@pytest.fixture(scope="module")
def guarded():
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, MASKWORLD_API_KEY="sesame, barley"):
            url, _ = stack.enter_context(running_server())
        yield url


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def test_every_route_needs_a_key_but_the_probes_and_the_pages(guarded):
    paths = httpx.get(f"{guarded}/openapi.json", headers=bearer("sesame")).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    pages = ("/", "/playground/main.js", "/docs", "/docs/assets/swagger-ui.css", "/openapi.json")
    routes += [("get", path) for path in pages]
    for headers in ({}, bearer("wheat"), {"Authorization": "Basic sesame"}):
        answered = {
            (method, path)
            for method, path in [*routes, ("post", "/")]
            if httpx.request(method, guarded + path, headers=headers).status_code != 401
        }
        assert answered == {("get", path) for path in ("/health", "/ready", *pages)}
        with pytest.raises(InvalidStatus, match="401"):
            connect(f"ws{guarded[4:]}/ws", additional_headers=headers)
    assert httpx.get(f"{guarded}/playground/..%2F__init__.py").status_code == 404
    assert httpx.get(f"{guarded}/docs/assets/..%2Fcore.py").status_code == 404


def test_one_key_cannot_reach_anothers_episodes(guarded):
    mine, theirs = (Client(guarded, api_key=key) for key in ("sesame", "barley"))
    mine.reset(world="apps", episode_id="e", seed=0)
    for attempt in (theirs.transcript, theirs.fork, lambda episode: theirs.step(episode, "look")):
        with pytest.raises(errors.EpisodeNotFoundError):
            attempt("e")
    with httpx.Client(base_url=guarded, headers=bearer("barley")) as http:
        responses = [
            http.get("/v1/episodes/e/state"),
            http.get("/state?episode_id=e"),
            http.post("/step", json={"episode_id": "e", "action": {"message": "look"}}),
            http.post("/mcp?episode_id=e", json={"id": 1, "method": "tools/list"}),
        ]
        assert [response.status_code for response in responses] == [404] * 4
        http.delete("/mcp", headers={"Mcp-Session-Id": "e"})
    theirs.batch([{"op": "close", "episode_id": "e"}])
    with connect(f"ws{guarded[4:]}/ws", additional_headers=bearer("barley")) as socket:
        socket.send(json.dumps({"type": "reset", "data": {"episode_id": "e"}}))
        assert "middle of a room" in socket.recv()
    assert mine.transcript("e").world == "apps"


def test_a_public_address_needs_a_key_or_a_flag():
    result = run("serve", "--host", "0.0.0.0", "--port", 0)  # It ends before it listens.
    assert result.returncode == 1
    assert "--allow-unauthenticated" in result.stderr
    assert "blank" in run("serve", "--api-key", " ", "--port", 0).stderr


def test_another_sites_page_cannot_call_a_server_with_no_key(url):
    def status(**headers):
        return httpx.post(f"{url}/mcp", content="{}", headers=headers).status_code

    assert status(origin=url) == 200
    assert status(origin="http://site.example") == status(origin="null") == 403
    assert status(origin="http://rebound.example:1", host="rebound.example:1") == 403
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws{url[4:]}/ws", origin="http://site.example")
