import asyncio
import json
import threading
import time

import pytest

from maskworld import errors, wire
from maskworld_envs import Hole
from maskworld_envs.household import Household
from maskworld_envs.tools import ToolWorld
from maskworld_server.backends.loading import ModelSettings, backends_for
from maskworld_server.backends.remote import RemoteBackend
from remote_engine import Engine, says
from support import EXAMPLES, call, household_question, play, service_of

EMPTY_HANDED = "You are not carrying anything."
LIBRARY = ToolWorld.load(EXAMPLES / "library.yaml")
MISSING_BOOK = call("borrow_book", book_id=999)


@pytest.fixture
def engine():
    with Engine() as engine:
        yield engine


def steps(engine, action, *, model="chat", world=None, count=1, timeout=30, **settings):
    world = world or Household()

    async def scenario():
        backend = RemoteBackend(engine.url, model, timeout=timeout)
        service = service_of(world, backend)
        request = wire.ResetRequest(world=world.name, seed=7, **settings)
        ids = [(await service.reset(request)).episode_id for _ in range(count)]
        try:
            return await asyncio.gather(
                *(service.step(wire.StepRequest(episode_id=i, action=action)) for i in ids)
            )
        finally:
            await service.shut_down()

    return asyncio.run(scenario())


def test_a_fine_tuned_folder_gets_the_short_prompt_that_it_was_trained_on(engine, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"maskworld": {"prompt": "short"}}))
    engine.replies = [says("Hm.")]
    settings = ModelSettings([str(tmp_path)], backend_url=engine.url)
    backend = backends_for([Household()], settings)["household"]
    asyncio.run(backend.fill(household_question("look")))
    assert [message["content"] for message in engine.requests[-1]["messages"]] == [
        "You hold nothing\nYou are in the middle of the room",
        "look",
    ]


@pytest.mark.parametrize(
    ("owned_by", "model", "sent"),
    [
        ("vllm", "nvidia/Nemotron-Labs-Diffusion-8B", "temperature logprobs chat_template_kwargs"),
        ("vllm", "Qwen/Qwen-AgentWorld-35B-A3B", "temperature seed logprobs"),
        ("sglang", "inclusionAI/LLaDA2.0-mini", "temperature chat_template_kwargs"),
        ("lmdeploy", "JetLM/SDAR-8B-Chat", "temperature seed"),
        ("other", "some-chat-model", "temperature seed response_format logprobs"),
    ],
)
def test_an_engine_is_sent_only_what_it_honours(engine, owned_by, model, sent):
    engine.owned_by, engine.replies = owned_by, [says("")]
    steps(engine, MISSING_BOOK, model=model, world=LIBRARY, temperature=0.5)
    assert set(engine.requests[0]) == {"model", "messages", "max_tokens", *sent.split()}


def test_sglang_is_always_asked_for_greedy_diffusion(engine):
    engine.owned_by, engine.replies = "sglang", [says(EMPTY_HANDED)]
    steps(engine, "inventory", model="nvidia/Nemotron-Labs-Diffusion-8B", temperature=0.5)
    assert engine.requests[0]["temperature"] == 0


def test_diffusion_gemma_behind_a_gateway_for_chats_alone_is_not_pinned(engine, caplog):
    engine.owned_by, engine.replies = "vllm", [says(EMPTY_HANDED)]
    [reply] = steps(engine, "inventory", model="google/diffusiongemma-26B-A4B-it")
    assert (reply.info["source"], "nothing is pinned" in caplog.text) == ("model", True)


def test_a_field_that_is_refused_is_not_sent_again(engine):
    engine.replies = [
        (400, {"error": {"message": "logprobs is not supported"}}),
        says(EMPTY_HANDED),
    ]
    [reply] = steps(engine, "inventory")
    assert reply.info["source"] == "model"
    assert ["logprobs" in request for request in engine.requests] == [True, False]


def test_structured_output_is_asked_for_the_holes_alone(engine):
    engine.replies = [says('{"1": "Alas, there is no book 999."}')]
    [reply] = steps(engine, MISSING_BOOK, world=LIBRARY)
    error = {"code": "not_found", "message": "Alas, there is no book 999."}
    assert (json.loads(reply.observation), reply.info["source"]) == ({"error": error}, "model")
    assert 0 < reply.info["anchored"] < 1


def test_an_anchor_that_the_reply_lacks_does_not_count_as_pinned(engine):
    engine.replies = [says("On desk 1 is a cup.")]
    question = household_question("look", (Hole("text", 1), "desk 1", Hole("text", 1), "mug 2"))
    assert asyncio.run(RemoteBackend(engine.url, "chat").fill(question)).pinned_chars == 6


@pytest.mark.parametrize(
    "bad", [says("You see a dragon."), says(""), says(None), says(EMPTY_HANDED, "length")]
)
def test_a_wrong_empty_or_cut_off_reply_goes_to_repair(engine, bad):
    task = Household().generate(7)
    right = play(Household(), Household().start(task), task.solution)[0].rules_text
    engine.replies = [bad, says(right)]
    [reply] = steps(engine, task.solution[0])
    assert (reply.observation, reply.info["source"]) == (right, "repaired")
    first, second = (request["messages"][0]["content"] for request in engine.requests)
    assert ("has this form" in first, "has this form" in second) == (False, True)


def test_agentworlds_turns_and_tags(engine):
    tag, answer = "predicted_observation", f"\n**Environment Observation:**\n{EMPTY_HANDED}\n"
    engine.replies = [says(f"<think>Use <{tag}>.</think><{tag}>{answer}</{tag}>")]
    [reply] = steps(engine, "inventory", model="Qwen/Qwen-AgentWorld-35B-A3B", grounding="free")
    [request] = engine.requests
    assert (reply.observation, request["temperature"]) == (EMPTY_HANDED, 0.6)
    assert request["messages"][1]["content"].startswith("### Turn 1\n**Action:**")


def test_a_passing_failure_is_retried(engine):
    engine.replies = [(503, {"object": "error", "message": "busy"}), (429, {}), says(EMPTY_HANDED)]
    assert steps(engine, "inventory")[0].info["source"] == "model"


@pytest.mark.parametrize(
    ("reply", "cause", "attempts"),
    [
        ((500, {"error": {"message": "CUDA out of memory"}}), "out of memory", 3),
        ((404, {"error": {"message": "no such model"}}), "no such model", 1),
        ((200, {"hello": "world"}), "no chat completion", 1),
    ],
)
def test_an_outage_is_an_error_and_never_an_observation(engine, reply, cause, attempts):
    engine.replies = [reply]
    with pytest.raises(errors.BackendError, match=cause):
        steps(engine, "inventory")
    assert len(engine.requests) == attempts


def test_a_slow_engine_meets_the_deadline(engine):
    engine.replies = [lambda _: time.sleep(1) or says("late")]
    with pytest.raises(errors.BackendError, match=r"no answer in 0\.2 s"):
        steps(engine, "inventory", timeout=0.2)


def test_requests_are_in_flight_together(engine):
    everyone = threading.Barrier(16, timeout=20)
    engine.replies = [lambda _: (everyone.wait(), says(EMPTY_HANDED))[1]]
    assert {reply.info["source"] for reply in steps(engine, "inventory", count=16)} == {"model"}
