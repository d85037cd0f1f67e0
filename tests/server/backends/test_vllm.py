"""SmolLM2-135M-Instruct behind one real vLLM, which the last test kills."""

import asyncio
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import httpx
import pytest

from llama_server import smollm_folder
from maskworld import Client, errors, load_tasks, wire
from maskworld_envs import Hole
from maskworld_envs.household import Household
from maskworld_server.backends.backend import DoesNotFitError
from maskworld_server.backends.remote import RemoteBackend
from support import STORED, household_question, metrics, run, running_server, service_of, until
from vllm_server import PYTHON, vllm_server

pytestmark = [
    pytest.mark.peer,
    pytest.mark.skipif(not PYTHON.exists(), reason=".ci/run has not installed vLLM"),
]

CONTEXT = 2048
TASK = Household().generate(7)
FORM = ('{"id": "X-1", "floors": ', Hole("integer", 1), "}")


@pytest.fixture(scope="module")
def vllm():
    flags = ["--served-model-name", "smollm", "--enforce-eager", "--max-model-len", str(CONTEXT)]
    flags += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    flags += ["--override-generation-config", '{"max_new_tokens": 32}']  # It rambles.
    with vllm_server(smollm_folder(), *flags, VLLM_ENABLE_V1_MULTIPROCESSING="0") as started:
        yield started


@pytest.fixture(scope="module")
def url(vllm):
    flags = ["--world", STORED / "2" / "clinic", "--backend-url", vllm[0]]
    flags += ["--model", "smollm", "--user-model", "smollm", "--backend-timeout", 600]
    with running_server(*flags) as (url, _):
        yield url


@pytest.fixture
def client(url):
    with Client(url, timeout=1800) as client:
        yield client


def using(vllm, scenario):
    async def main():
        backend = RemoteBackend(vllm[0], "smollm", timeout=600)
        try:
            return await scenario(backend)
        finally:
            await backend.close()

    return asyncio.run(main())


def fill(vllm, **settings):
    return using(vllm, lambda backend: backend.fill(household_question("inventory", **settings)))


def count(vllm, name):
    return sum(value for series, value in metrics(vllm[0]).items() if series.startswith(name))


def test_a_json_schema_fills_the_holes_between_anchors(vllm):
    answer = fill(vllm, canvas=FORM)
    reply = json.loads(answer.text)
    assert (reply["id"], type(reply["floors"])) == ("X-1", int)
    assert (answer.pinned_chars, answer.cut_off) == (len("".join(FORM[::2])), False)


def test_a_seed_repeats_the_text_and_its_confidence(vllm):
    first, again, other = (fill(vllm, temperature=1.5, seed=seed) for seed in (1, 1, 2))
    assert first.text == again.text != other.text
    assert 0 < first.confidence < 1
    assert first.confidence == pytest.approx(again.confidence, rel=0.01)


def test_a_prompt_beyond_the_context_does_not_fit(vllm):
    chat = [{"role": "user", "content": "word " * CONTEXT}]
    with pytest.raises(DoesNotFitError, match=str(CONTEXT)):
        using(vllm, lambda backend: backend.chat(chat, 8, 0))


@pytest.mark.parametrize("grounding", ["checked", "free"])
def test_gym_wins_a_real_alfworld_game(vllm, url, recordings, grounding):
    won = ((task, episode["steps"]) for task, episode in recordings if episode["steps"][-1]["won"])
    task, steps = min(won, key=lambda game: len(game[1]))
    answered = count(vllm, "vllm:request_success_total")
    with gym.make(
        "maskworld/Household-v0", url=url, tasks=[task], grounding=grounding, timeout=1800
    ) as env:
        env.reset(seed=0)
        observations, rewards, ends, _, infos = zip(
            *(env.step(step["action"]) for step in steps), strict=True
        )
    assert (rewards[-1], ends[-1]) == (1, True)
    assert count(vllm, "vllm:request_success_total") >= answered + len(steps)
    if grounding == "checked":
        assert list(observations) == [step["observation"] for step in steps]
    else:
        assert {info["source"] for info in infos} == {"model"}


def test_a_user_model_words_a_reply_that_holds_the_id(vllm, client):
    task = load_tasks(STORED / "2" / "clinic-tasks.jsonl")[0]
    step = client.step(client.reset(task=task).episode_id, "What is the ID of the visit?")
    assert "V100" in step.observation
    assert step.info["source"] in ("model", "repaired")


def rollout(vllm, out, *flags, **extra_body):
    policy = ["--policy-url", vllm[0], "--policy-model", "smollm", "--temperature", 0]
    policy += ["--extra-body", json.dumps(extra_body)]
    result = run("rollout", *policy, "--episodes", 1, "--grounding", "rules", "--out", out, *flags)
    assert result.returncode == 0, result.stderr
    return json.loads((out / "rollouts.jsonl").read_text())


def test_rollout_plays_native_tool_calls(vllm, tmp_path):
    """SmolLM2 knows no tools, so a grammar dictates its text. vLLM's parser makes that a call."""
    spec = tmp_path / "lamp.yaml"
    spec.write_text("version: 2\nname: lamp\ntools:\n  light: {description: Lights the lamp.}\n")
    grammar = {"choice": ['<tool_call>{"name":"light","arguments":{}}</tool_call>']}
    flags = ("--world", spec, "--max-steps", 2)
    row = rollout(vllm, tmp_path / "out", *flags, structured_outputs=grammar)
    call, result, _ = row["messages"][2:]
    assert call["tool_calls"][0]["function"]["name"] == "light"
    assert (result["role"], result["tool_call_id"]) == ("tool", call["tool_calls"][0]["id"])
    assert (row["steps"], row["invalid_steps"]) == (2, 0)


def test_rollout_scores_a_full_context_as_a_loss(vllm, url, tmp_path):
    row = rollout(vllm, tmp_path, "--world", "household", "--url", url, "--max-tokens", 2)
    assert (row["stop_reason"], row["success"]) == ("context_length", False)
    assert row["steps"] > 1


class Relay:
    """Passes TCP connections on to a port, until it is cut."""

    def __init__(self, port):
        self.port, self.writers, self.is_cut = port, [], False

    async def __call__(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers += [writer, far_writer]
        if self.is_cut:
            self.cut()
        await asyncio.gather(self.copy(reader, far_writer), self.copy(far_reader, writer))

    async def copy(self, reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    def cut(self):
        self.is_cut = True
        for writer in self.writers:
            writer.transport.abort()


def until_at_work(vllm):
    until(lambda: count(vllm, "vllm:num_requests_running"), seconds=600)


def test_an_episode_goes_on_after_the_connection_was_cut_in_mid_step(vllm):
    async def main():
        relay = Relay(httpx.URL(vllm[0]).port)
        listener = await asyncio.start_server(relay, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        service = service_of(Household(), RemoteBackend(url, "smollm", timeout=600))
        opening = await service.reset(wire.ResetRequest(task=TASK, grounding="free"))
        step = wire.StepRequest(episode_id=opening.episode_id, action=TASK.solution[0])

        interrupted = asyncio.create_task(service.step(step))
        await asyncio.to_thread(until_at_work, vllm)
        relay.cut()
        with pytest.raises(errors.BackendError, match="failed 3 times"):
            await interrupted
        relay.is_cut = False
        await service.step(step)
        transcript = await service.transcript(opening.episode_id)
        await service.shut_down()
        return transcript.steps

    [step] = asyncio.run(main())
    assert (step.info["source"], step.info["valid"]) == ("model", True)


def test_killing_vllm_in_mid_step_leaves_the_episode_unchanged(vllm, url, client):
    episode = client.reset(task=TASK).episode_id
    step = {"episode_id": episode, "action": TASK.solution[0]}
    with ThreadPoolExecutor() as pool:
        interrupted = pool.submit(httpx.post, f"{url}/v1/step", json=step, timeout=600)
        until_at_work(vllm)
        os.killpg(vllm[1].pid, signal.SIGKILL)
    assert (interrupted.result().status_code, vllm[0] in interrupted.result().text) == (503, True)
    assert httpx.get(f"{url}/ready").status_code == 503
    assert client.transcript(episode).steps == []
