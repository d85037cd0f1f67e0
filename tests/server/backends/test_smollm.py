"""Real weights: SmolLM2-135M-Instruct in our engine, and behind a real llama-server."""

import asyncio
import json
from dataclasses import replace

import httpx
import pytest
import torch
import transformers

from llama_server import SMOLLM, find_llama_server, llama_server, smollm_folder, write_gguf
from logs import write_counter_logs
from maskworld import Client, errors
from maskworld.aids import served_model
from maskworld_envs import Hole
from maskworld_envs.household import Household
from maskworld_server.backends.loading import load_local
from maskworld_server.backends.prompts import sectioned_chat
from maskworld_server.backends.remote import RemoteBackend
from support import household_question, run, running_server

pytestmark = pytest.mark.peer

TASK = Household().generate(7)
FORM = ('{"id": "X-1", "city": "', Hole("string"), '", "floors": ', Hole("integer"), "}")


@pytest.fixture(scope="module")
def folder():
    try:
        return smollm_folder()
    except OSError as error:
        pytest.skip(f"{SMOLLM} cannot be had: {error}")


@pytest.fixture(scope="module")
def ours(folder):
    backend = load_local(SMOLLM)
    yield backend
    asyncio.run(backend.close())


def test_greedy_text_is_that_of_transformers_generate(folder, ours):
    stock = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    questions = [household_question(action) for action in (TASK.solution[0], "inventory")]
    requests = [ours.request(question)[0] for question in questions]
    requests = [replace(r, canvas=[replace(r.canvas[0], width=24)]) for r in requests]
    for question, completion in zip(questions, ours.engine.complete(requests), strict=True):
        inputs = tokenizer.apply_chat_template(
            sectioned_chat(question), add_generation_prompt=True, return_tensors="pt"
        )
        generated = stock.generate(**inputs, max_new_tokens=24, do_sample=False)
        assert completion.fillings[0] == generated[0, inputs["input_ids"].size(1) :].tolist()


def test_it_writes_valid_json_around_pins(ours):
    answer = asyncio.run(ours.fill(household_question("look", canvas=FORM)))
    reply = json.loads(answer.text)
    assert (reply["id"], type(reply["floors"]), answer.cut_off) == ("X-1", int, False)


def test_a_real_llama_server_from_first_step_to_outage(folder, tmp_path):
    if not find_llama_server():
        pytest.skip("llama-server is not installed")

    async def structured(url):
        backend = RemoteBackend(f"{url}/v1", "smollm", timeout=240)
        question = household_question("look", canvas=FORM[3:-1], temperature=0.7, seed=1)
        answers = await asyncio.gather(*(backend.fill(question) for _ in range(2)))
        await backend.close()
        return answers

    with llama_server(write_gguf(folder, tmp_path / "smollm.gguf")) as (engine_url, engine):
        for answer in asyncio.run(structured(engine_url)):
            assert isinstance(json.loads(answer.text), int)
            assert 0 < answer.confidence <= 1

        flags = ("--backend-url", engine_url, "--model", "smollm", "--backend-timeout", 240)
        with running_server(*flags) as (url, _), Client(url, timeout=600) as client:
            episode = client.reset(task=TASK).episode_id
            reply = client.step(episode, "inventory")
            assert reply.observation == "You are not carrying anything."
            assert reply.info["source"] != "rules"

            assert served_model(url, timeout=600)("It is raining.", "Say yes.")
            logs = write_counter_logs(tmp_path / "logs.jsonl", episodes=2, steps=2)
            judge = ("--judge-url", engine_url, "--judge-model", "smollm")
            result = run("eval", logs, *judge, "--json", "--out", tmp_path)
            assert json.loads(result.stdout)["judged"] == 2

            engine.kill()
            engine.wait()
            assert httpx.get(f"{url}/ready").status_code == 503
            with pytest.raises(errors.BackendError, match=engine_url):
                Client(url, timeout=5).step(episode, TASK.solution[0])
            assert len(client.transcript(episode).steps) == 1
