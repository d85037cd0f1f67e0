"""The shipped model, through a real server."""

import json

import pytest

from maskworld import Task
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk
from support import play

world = Household()


def replay(client, task, actions, **settings):
    episode = client.reset(task=task, max_steps=999, **{"seed": 0} | settings).episode_id
    return client.batch({"op": "step", "episode_id": episode, "action": a} for a in actions)


@pytest.mark.parametrize(("grounding", "least"), [("free", 0.995), ("checked", 1)])
def test_it_writes_what_the_real_engine_wrote(client, recordings, grounding, least):
    matches = []
    for task, episode in recordings:
        steps = episode["steps"]
        wins = [number for number, step in enumerate(steps, start=1) if step["won"]]
        steps = steps[: min(wins, default=None)]  # One recording plays on after its win.
        replies = replay(client, task, [step["action"] for step in steps], grounding=grounding)
        for reply, step in zip(replies, steps, strict=True):
            assert reply.terminated == step["won"]
            if step["action"] != "help":
                matches.append(reply.observation == step["observation"])
                assert reply.info["consistent"] == matches[-1]
                assert (reply.info["anchored"] == 0) == (reply.info["source"] == "model")
    assert sum(matches) / len(matches) >= least


def test_names_that_it_never_met_come_through_intact(client):
    task = world.generate(7)
    text = task.model_dump_json().replace(task.goal["object"], "żółw-🐢").replace("cabinet", "q9x")
    task = Task(**json.loads(text))
    replies = replay(client, task, task.solution, grounding="free")
    expected = [turn.rules_text for turn in play(world, world.start(task), task.solution)]
    assert [reply.observation for reply in replies] == expected
    assert "żółw-🐢" in "".join(expected)


@pytest.mark.parametrize(
    "action", ["", "日本語 🙂", "\x00<|MASK|>", "go " * 20_000, "\ud800"], ids=range(5)
)
def test_any_text_is_an_ordinary_refusal(client, action):
    [reply] = replay(client, world.generate(0), [action])
    assert (reply.observation, reply.info["valid"]) == ("Nothing happens.", False)


@pytest.mark.parametrize("style", ["varied", "terse", "verbose"])
def test_it_words_styles_noise_and_faults_itself(client, style):
    task = world.generate(5, split="test")
    actions = random_walk(world.start(task), 150, seed=5)
    steering = {"style": style, "noise": 0.3, "faults": [{"kind": "slip", "rate": 0.1}]}
    replies = replay(client, task, actions, steering=steering)
    assert sum(reply.info["source"] == "model" for reply in replies) >= 0.95 * len(replies)
    plain = replay(client, task, actions, steering=steering | {"style": "canonical"})
    assert sum(a.observation != b.observation for a, b in zip(replies, plain, strict=True)) > 75


def test_varied_wording_follows_the_seed(client):
    task = world.generate(7)

    def texts(seed):
        replies = replay(client, task, task.solution, seed=seed, steering={"style": "varied"})
        return tuple(reply.observation for reply in replies)

    assert texts(1) == texts(1)
    assert len({texts(seed) for seed in range(6)}) == 6


def test_a_feverish_model_is_repaired_and_labelled_so(client):
    task = world.generate(7)
    replies = replay(client, task, task.solution, temperature=8, trace=True)
    expected = [turn.rules_text for turn in play(world, world.start(task), task.solution)]
    assert [reply.observation for reply in replies] == expected
    repaired = [reply for reply in replies if reply.info["source"] == "repaired"]
    assert repaired
    for reply in repaired:
        assert 0 < reply.info["anchored"] < 1
        last = reply.info["trace"][-1]
        assert {span["kind"] for span in last} == {"pinned", "repaired"}
        assert "".join(span["text"] for span in last) == reply.observation


def test_a_list_too_long_for_it_falls_back(client):
    state = {
        "receptacles": [{"name": "desk 1", "location": 1}],
        "objects": [{"name": f"pen {n}", "inside": ["desk 1"]} for n in range(1, 500)],
        "accepts": {},
    }
    [reply] = replay(
        client, world.generate(0).model_copy(update={"state": state}), ["go to desk 1"]
    )
    assert reply.info["source"] == "fallback"
    assert reply.observation.endswith("a pen 2, and a pen 1.")
