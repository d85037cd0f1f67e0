import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from maskworld import AsyncClient, errors, wire
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk

world = Household()
TASK = world.generate(7)


def test_an_episode_from_reset_to_close(client):
    start = client.reset(seed=7)
    assert start.observation.endswith(TASK.instruction)
    replies = [client.step(start.episode_id, action) for action in TASK.solution]
    assert [reply.reward for reply in replies] == [0] * (len(replies) - 1) + [1]
    progress = [reply.info["progress"] for reply in replies]
    assert progress == sorted(progress)
    assert (replies[-1].terminated, replies[-1].truncated, progress[-1]) == (True, False, 1)

    transcript = client.transcript(start.episode_id)
    assert [step.action for step in transcript.steps] == TASK.solution
    with pytest.raises(errors.EpisodeOverError):
        client.step(start.episode_id, "look")
    client.close_episode(start.episode_id)
    with pytest.raises(errors.EpisodeNotFoundError):
        client.transcript(start.episode_id)


def test_the_step_limit_truncates_and_is_no_success(client):
    episode = client.reset(seed=7, max_steps=1).episode_id
    reply = client.step(episode, "look")
    assert (reply.reward, reply.terminated, reply.truncated) == (0, False, True)
    assert not reply.info["success"]


def test_a_repeat_gets_the_first_reply_and_a_contradiction_is_refused(client):
    start = client.reset(seed=7, episode_id="repeat")
    first = client.step("repeat", TASK.solution[0], step=1)
    assert client.step("repeat", TASK.solution[0], step=1) == first
    assert client.reset(seed=7, episode_id="repeat") == start
    assert len(client.transcript("repeat").steps) == 1
    for contradiction in (
        lambda: client.step("repeat", "look", step=1),
        lambda: client.step("repeat", "look", step=3),
        lambda: client.reset(seed=8, episode_id="repeat"),
    ):
        with pytest.raises(errors.ConflictError):
            contradiction()


def test_racing_repeats_take_one_step(client):
    episode = client.reset(seed=7).episode_id
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: client.step(episode, TASK.solution[0], step=1), range(8)))
    assert all(reply == replies[0] and reply.info["valid"] for reply in replies)


def test_forks_are_independent(client):
    episode = client.reset(seed=7).episode_id
    client.step(episode, TASK.solution[0])
    left, right = client.fork(episode, 2)
    assert client.step(left, TASK.solution[1]) == client.step(episode, TASK.solution[1])
    assert client.step(right, "inventory").observation == "You are not carrying anything."


def test_a_batch_answers_each_request_in_order(url):
    requests = [
        {"op": "reset", "episode_id": "batched", "seed": 7},
        {"op": "step", "episode_id": "missing", "action": "look"},
        {"op": "step", "episode_id": "batched", "action": TASK.solution[0]},
        {"op": "step", "episode_id": "batched"},
        {"op": "step", "episode_id": "batched", "action": TASK.solution[1]},
    ]
    results = httpx.post(f"{url}/v1/batch", json={"requests": requests}).json()["results"]
    outcomes = [
        result["error"]["code"] if "error" in result else result["step"] for result in results
    ]
    assert outcomes == [0, "episode_not_found", 1, "invalid_request", 2]


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/reset", {"sede": 1}, 422, "sede"),
        ("/v1/reset", {"world": "mars"}, 404, "household"),
        ("/v1/reset", {"task": TASK.model_dump() | {"goal": {}}}, 422, "goal"),
        ("/v1/reset", {"task": TASK.model_dump() | {"version": 2}}, 422, "version"),
        ("/v1/reset", {"steering": {"directives": "Be rude."}}, 422, "small model"),
        ("/v1/reset", {"steering": {"faults": [{"kind": "slip"}]}}, 422, "at_step"),
        (
            "/v1/reset",
            {"steering": {"faults": [{"kind": "slip", "rate": 1, "tool": "x"}]}},
            422,
            "`x`",
        ),
        ("/v1/step", {"episode_id": "nobody", "action": "look"}, 404, "nobody"),
        ("/v1/nowhere", {}, 404, "Not Found"),
    ],
)
def test_errors_have_one_shape_and_name_the_cause(url, path, body, status, cause):
    response = httpx.post(url + path, json=body)
    assert response.status_code == status
    assert cause in wire.ErrorReply(**response.json()).error.message


def test_imported_games_are_strict_by_default(client):
    imported = TASK.model_copy(update={"source": "game.tw-pddl"})
    starts = [
        client.reset(task=TASK),
        client.reset(task=imported),
        client.reset(task=imported, strict=False),
    ]
    assert [client.step(s.episode_id, "Look").info["valid"] for s in starts] == [True, False, True]


def test_goals_and_solutions_stay_on_the_server(client):
    episode = client.reset(seed=7).episode_id
    assert TASK.solution[1] not in client.transcript(episode).model_dump_json()


def test_threaded_episodes_give_the_transcripts_of_serial_ones(client):
    def episode(seed):
        steering = {"style": "varied", "noise": 0.2} if seed % 2 else None
        episode_id = client.reset(seed=seed, steering=steering).episode_id
        for action in random_walk(world.start(world.generate(seed)), 8, seed):
            client.step(episode_id, action)
        steps = client.transcript(episode_id).steps
        return [(step.observation, step.reward, step.info["source"]) for step in steps]

    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(episode, range(24))) == list(map(episode, range(24)))


def test_the_async_client_plays_too(url):
    async def scenario():
        async with AsyncClient(url) as client:
            episode = (await client.reset(seed=7)).episode_id
            twins = await client.fork(episode, 3)
            for action in TASK.solution:
                replies = await asyncio.gather(*(client.step(twin, action) for twin in twins))
            return [reply.reward for reply in replies], (await client.transcript(episode)).steps

    assert asyncio.run(scenario()) == ([1, 1, 1], [])


def test_status_routes_and_openapi(url, client):
    assert [httpx.get(url + path).status_code for path in ("/health", "/ready", "/docs")] == [
        200
    ] * 3
    schema = httpx.get(f"{url}/openapi.json").json()
    assert {"/v1/reset", "/v1/step", "/v1/batch", "/v1/fork"} <= set(schema["paths"])
    assert "BatchStep" in schema["components"]["schemas"]
    assert client.worlds()[0].model == "household-small"
