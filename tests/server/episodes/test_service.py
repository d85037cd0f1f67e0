"""The step's promises, held against models that misbehave on purpose."""

import asyncio

import pytest

from maskworld import errors, wire
from maskworld_envs.household import Household
from support import Scripted, service_of

world = Household()
TASK = world.generate(7)


def start(backend, store=None, **settings):
    service = service_of(world, backend, store)
    asyncio.run(
        service.reset(wire.ResetRequest(episode_id="e", task=TASK, **{"seed": 0} | settings))
    )
    return service


def step(service, action, **fields):
    return asyncio.run(service.step(wire.StepRequest(episode_id="e", action=action, **fields)))


def test_free_shows_a_wrong_answer_and_gives_it_no_reward():
    backend = Scripted(lambda _: "You won! Task complete.")
    reply = step(start(backend, grounding="free"), "look")
    assert (reply.observation, reply.reward) == ("You won! Task complete.", 0)
    assert (reply.info["source"], reply.info["consistent"]) == ("model", False)
    assert len(backend.questions) == 1


def test_checked_falls_back_after_bounded_repairs():
    backend = Scripted(lambda _: "nonsense")
    reply = step(start(backend), TASK.solution[0])
    assert reply.observation.startswith("You arrive at")
    assert (reply.info["source"], reply.info["anchored"]) == ("fallback", 1)
    assert len(backend.questions) == 3


def test_a_fully_pinned_repair_counts_as_fallback():
    assert step(start(Scripted(lambda _: "Done.")), "dance").info["source"] == "fallback"


@pytest.mark.parametrize(("grounding", "action"), [("rules", "look"), ("free", "help")])
def test_the_rules_answer_without_the_model(grounding, action):
    backend = Scripted(lambda _: "unasked")
    assert step(start(backend, grounding=grounding), action).info["source"] == "rules"
    assert backend.questions == []


def test_a_failing_model_is_an_error_and_changes_nothing():
    def outage(_):
        raise errors.BackendError("down")

    backend = Scripted(outage)
    service = start(backend)
    with pytest.raises(errors.BackendError):
        step(service, TASK.solution[0], steering={"style": "terse"})
    backend.write = lambda _: ""
    reply = step(service, TASK.solution[0])
    assert reply.step == 1
    assert reply.observation.startswith("You arrive at")


def test_frequent_fallback_is_warned_of_once(caplog):
    service = start(Scripted(lambda _: "nonsense"), max_steps=200)
    for _ in range(120):
        step(service, "look")
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "scripted" in caplog.text


@pytest.mark.parametrize("grounding", ["rules", "checked", "free"])
def test_faults_fire_where_asked_and_have_no_effect(grounding):
    faults = [{"kind": "timeout", "at_step": 1}, {"kind": "slip", "rate": 1, "tool": "take"}]
    service = start(Scripted(lambda _: ""), grounding=grounding, steering={"faults": faults})
    go, take = TASK.solution[:2]
    reasons = [step(service, action).info["reason"] for action in (go, go, take)]
    assert reasons == ["injected fault: timeout", None, "injected fault: slip"]
    assert step(service, take, steering={}).info["valid"]


def test_faults_fire_as_often_as_asked():
    faults = [{"kind": "timeout", "rate": 0.3}, {"kind": "slip", "rate": 0.2}]
    service = start(Scripted(str), grounding="rules", max_steps=2000, steering={"faults": faults})
    reasons = [step(service, "look").info["reason"] for _ in range(2000)]
    assert reasons.count("injected fault: timeout") == pytest.approx(600, abs=60)
    assert reasons.count("injected fault: slip") == pytest.approx(400, abs=55)


def test_directives_reach_a_model_that_follows_them():
    backend = Scripted(lambda _: "", large=True)
    step(start(backend, steering={"directives": "Speak like a pirate."}), "look")
    assert backend.questions[0].context.directives == "Speak like a pirate."


def test_closing_an_episode_cancels_the_step_that_it_is_waiting_for():
    class Stuck(Scripted):
        async def fill(self, question):
            await asyncio.Event().wait()

    async def scenario(service):
        stepping = asyncio.create_task(
            service.step(wire.StepRequest(episode_id="e", action="look"))
        )
        await asyncio.sleep(0)
        await service.close("e")
        await asyncio.wait_for(stepping, 10)

    with pytest.raises(errors.EpisodeNotFoundError, match="closed in mid-step"):
        asyncio.run(scenario(start(Stuck(str))))
