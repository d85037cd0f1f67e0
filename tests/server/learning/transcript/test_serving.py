"""A transcript world behind a real server."""

import re

import pytest

from maskworld import Client
from support import running_server
from transcript_logs import DECIPHER, ENCIPHER


def visits(opening):
    places = re.findall(r"[a-z]+ \d+", opening.translate(DECIPHER))
    return [f"{verb} {place}".translate(ENCIPHER) for place in places for verb in ("go to", "open")]


def play(client, episode_id, actions):
    return [client.step(episode_id, action).observation for action in actions]


@pytest.fixture(scope="module")
def url(folder):
    with running_server("--world", folder) as (url, _):
        yield url


def test_a_seed_gives_one_world_and_says_what_is_predicted(client, world):
    first, again, other = (
        client.reset(task=world.generate(0), seed=seed, trace=True) for seed in (0, 0, 1)
    )
    actions = visits(first.observation)[-12:]
    seen = play(client, first.episode_id, actions)
    assert seen == play(client, again.episode_id, actions)
    assert seen != play(client, other.episode_id, actions)
    info = client.step(first.episode_id, actions[0]).info
    assert (info["source"], info["predicted"]) == ("model", True)


def test_a_name_that_must_appear_does(client, world):
    task, name = world.generate(0), "zeppelin".translate(ENCIPHER)
    task = task.model_copy(update={"state": task.state | {"must_appear": [name]}})
    found = {}
    for grounding in ("checked", "free"):
        start = client.reset(task=task, seed=0, grounding=grounding, max_steps=200)
        seen = play(client, start.episode_id, visits(start.observation))
        found[grounding] = any(name in text for text in seen)
    assert found == {"checked": True, "free": False}


def test_a_reset_can_start_from_a_logged_prefix(client, world):
    trace = world.episodes["train"][1]
    start = client.reset(world="cipher", seed=1, difficulty=0.25)
    played = trace.steps[: (len(trace.steps) - 1) // 2]
    assert start.observation.endswith(f"> {played[-1].action}\n{played[-1].observation}")


def test_a_stored_episode_goes_on_as_its_fork_did(folder, tmp_path):
    flags = ("--world", folder, "--store", tmp_path / "episodes.sqlite")
    with running_server(*flags) as (url, _), Client(url) as client:
        start = client.reset(world="cipher", seed=3)
        actions = visits(start.observation)[-8:]
        seen = play(client, start.episode_id, actions)
        [fork] = client.fork(start.episode_id)
        looks = ["look".translate(ENCIPHER), actions[0]]
        expected = play(client, fork, looks)
    with running_server(*flags) as (url, _), Client(url) as client:
        assert [step.observation for step in client.transcript(start.episode_id).steps] == seen
        assert play(client, start.episode_id, looks) == expected
