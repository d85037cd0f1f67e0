import asyncio
import json
from functools import cache
from random import Random

import gymnasium as gym
import jsonschema
import pytest

import maskworld
from maskworld import wire
from maskworld_envs import Name
from maskworld_envs.core.text import holes
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.exploring import explored_turns
from maskworld_envs.tools.rendering import response_template
from maskworld_envs.tools.rendering.response_template import Message
from maskworld_envs.tools.rendering.templates import REFUSALS, SUCCESSES
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.spec.models import Spec
from support import Scripted, call, service_of

apps = find_world("apps")
PRACTICE = [turn for seed in range(25) for turn in apps.practice(seed) if turn.context]
WEATHER = ToolWorld(
    Spec(
        version=1,
        name="weather",
        tools={
            "forecast": {
                "input": {"city": "string"},
                "output": {
                    "city": "string",
                    "station_id": "string",
                    "summary": "string",
                    "temperature": "number",
                },
            }
        },
    )
)


@cache
def exploration(seed):
    task = apps.generate(seed, split="test")
    _, actions, turns = zip(*explored_turns(apps, task, 40, seed), strict=True)
    return task, actions, turns


def session(client, seed, **settings):
    """A straying agent's calls, each with the rules' turn and the server's reply."""
    task, actions, turns = exploration(seed)
    episode = client.reset(task=task, seed=seed, **settings).episode_id
    replies = client.batch({"op": "step", "episode_id": episode, "action": a} for a in actions)
    return list(zip(turns, replies, strict=True))


def test_the_rules_own_wording_passes_the_check():
    assert [t.rules_text for t in PRACTICE if apps.check(t, t.rules_text)] == []


def corruptions(turn, rng):
    text = turn.rules_text
    yield text[:-1]
    for name in {part for part in turn.canvas if isinstance(part, Name)}:
        yield text.replace(name, name[:1] + "9" + name[1:], 1)
    for message in (p for p in turn.reply.pieces if isinstance(p, Message) and p.event):
        said, (kind, about, *_) = "".join(message.wording), message.event
        others = {**REFUSALS, **(SUCCESSES if kind != "done" else {})}.keys() - {kind, "done"}
        other = {**REFUSALS, **SUCCESSES}[rng.choice(sorted(others))]
        yield text.replace(said, other.canonical.format(about))
        yield text.replace(said, said.replace(about, f"{about}7"))
        yield text.replace(said, f"{said} {said} {said}")
        yield text.replace(said, f"{said} Your reference is 4815162342.")
        yield text.replace(said, "")


def test_a_changed_fact_is_caught():
    rng = Random(0)
    missed = [bad for t in PRACTICE for bad in corruptions(t, rng) if apps.check(t, bad) is None]
    assert missed == []


def test_a_large_models_own_wording_passes():
    turn = next(
        t
        for t in PRACTICE
        if (t.reason or "").startswith("not_found: song ") and not t.context.noisy
    )
    message = f"Sorry, a song with the id {turn.reason.split()[-1]} could not be found."
    assert (
        apps.check(turn, json.dumps({"error": {"message": message, "code": "not_found"}}, indent=2))
        is None
    )


@pytest.mark.parametrize("temperature", [None, 2, 50])
def test_replies_are_well_formed_and_true_at_any_temperature(client, temperature):
    settings = {"temperature": temperature, "steering": {"style": "varied"}}
    for turn, reply in (pair for seed in range(3) for pair in session(client, seed, **settings)):
        body, expected = json.loads(reply.observation), json.loads(turn.rules_text)
        if reply.info["valid"]:
            jsonschema.validate(body, apps.signatures[turn.call.name].output)
            assert body | {"message": ""} == expected | {"message": ""}
        assert apps.check(turn, reply.observation) is None
        assert (reply.info["source"] == "rules") == (not holes(turn.canvas))


@pytest.mark.parametrize(("grounding", "least"), [("checked", 0.95), ("free", 0.9)])
def test_the_shipped_models_first_answer_stands(client, grounding, least):
    steps = [pair for seed in range(8) for pair in session(client, seed, grounding=grounding)]
    asked = [reply.info for _, reply in steps if reply.info["source"] != "rules"]
    assert sum(info["source"] == "model" and info["consistent"] for info in asked) >= least * len(
        asked
    )
    assert {info["anchored"] == 0 for info in asked} == {grounding == "free"}


def test_varied_messages_differ_from_seed_to_seed(client):
    task = apps.generate(0)

    def messages(seed):
        episode = client.reset(task=task, seed=seed, steering={"style": "varied"}).episode_id
        return tuple(
            client.step(episode, call("notes_search", token="x")).observation for _ in range(8)
        )

    assert messages(0) == messages(0)
    assert len({messages(seed) for seed in range(4)}) == 4


def test_faults_on_one_tool_and_noise_leave_the_task_winnable(client):
    task = apps.tasks.make("pay_someone", 0, "train", 0.5)
    steering = {
        "noise": 1,
        "faults": [{"kind": "rate_limit", "rate": 0.9, "tool": "payments_send"}],
    }
    episode, codes = client.reset(task=task, seed=1, steering=steering).episode_id, []
    for action in task.solution:
        while "error" in (body := json.loads((reply := client.step(episode, action)).observation)):
            codes.append(body["error"]["code"])
        assert body["notice"]
    assert (set(codes), reply.reward) == ({"rate_limit"}, 1)


def forecasts(backend, cities):
    service = service_of(WEATHER, backend)
    asyncio.run(
        service.reset(wire.ResetRequest(world="weather", episode_id="e", seed=0, max_steps=999))
    )
    requests = [wire.StepRequest(episode_id="e", action=call("forecast", city=c)) for c in cities]
    return [asyncio.run(service.step(request)) for request in requests]


@pytest.mark.parametrize("large", [False, True])
def test_the_same_question_gets_the_same_answer_200_steps_later(large):
    degrees = iter(range(999))
    backend = Scripted(lambda _: ["Drizzle.", str(next(degrees))], large)
    first, *others, again = forecasts(backend, ["Oslo", *map(str, range(200)), "Oslo"])
    body = json.loads(first.observation)
    assert again.observation == first.observation != others[0].observation
    assert body["city"] == "Oslo"
    assert (body["summary"] == "Drizzle.") == large
    assert (first.info["source"], again.info["source"]) == ("model" if large else "rules", "rules")


def test_an_episode_goes_on_after_the_generator_has_changed(monkeypatch):
    before = service_of(WEATHER, Scripted(lambda _: ""))
    after = service_of(WEATHER, Scripted(lambda _: ""), before.store)
    ask = wire.StepRequest(episode_id="e", action=call("forecast", city="Oslo"))
    asyncio.run(before.reset(wire.ResetRequest(world="weather", episode_id="e", seed=0)))
    first = asyncio.run(before.step(ask))
    monkeypatch.setattr(response_template, "invent", lambda *given: invent(*given[:2], Random(1)))
    second = asyncio.run(after.step(ask))
    assert (second.step, second.observation != first.observation) == (2, True)


def test_ids_come_from_the_seed_whatever_the_model():
    small, large = (
        forecasts(Scripted(lambda _: ["Fog.", "3"], size), ["Oslo"])[0] for size in (False, True)
    )
    assert (
        json.loads(small.observation)["station_id"] == json.loads(large.observation)["station_id"]
    )


@pytest.mark.parametrize(
    "fillings", [["Fog.", "warm"], ["fog rolls in " * 9, "3"], ['", "x": "', "3"]]
)
def test_an_ill_formed_invention_never_gets_through(fillings):
    first, again = forecasts(Scripted(lambda _: fillings, large=True), ["Oslo", "Oslo"])
    assert first.info["source"] == "fallback"
    assert again.observation == first.observation
    jsonschema.validate(json.loads(first.observation), WEATHER.signatures["forecast"].output)


def test_the_curriculum_follows_the_success_rate(url):
    env = gym.make("maskworld/Apps-v0", url=url, grounding="rules", steering={"style": "terse"})
    env = maskworld.Curriculum(env, window=2, increment=0.5, faults=["timeout"])

    def episode(actions):
        env.reset(seed=3)
        for action in actions or apps.generate(3, difficulty=env.level).solution:
            while env.step(action)[4]["reason"] == "injected fault: timeout":
                pass
        return env.level

    assert [episode(None) for _ in range(5)] == [0, 0.5, 0.5, 1, 1]
    transcript = env.unwrapped.transcript()
    assert transcript.task_id.endswith("d1")
    assert transcript.steering == wire.Steering(
        style="terse", faults=[{"kind": "timeout", "rate": 0.2}]
    )
    assert [episode([call("supervisor_complete_task")]) for _ in range(3)] == [1, 1, 0.5]
