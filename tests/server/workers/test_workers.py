"""Several workers behind one port behave as one server does."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from common import free_port
from maskworld import Client, errors
from maskworld.batches import exchange
from maskworld.server_process import ServerProcess
from maskworld_envs.household import Household
from maskworld_server.cores import usable_cores
from remote_engine import Engine, says
from support import metrics, run, running_server, until
from tiny_checkpoints import write_checkpoint

TASKS = [Household().generate(seed) for seed in range(8)]
STEPS = 'maskworld_steps_total{source="rules",world="household"}'


@pytest.fixture(scope="module")
def engine():
    with Engine() as engine:
        yield engine


@pytest.fixture(scope="module")
def flags(engine):
    """A remote model spares each worker the import of torch."""
    return ("--workers", 2, "--model", "m", "--backend-url", engine.url)


@pytest.fixture(scope="module")
def server(flags):
    with running_server(*flags, "--store", "memory") as (url, process):
        yield url, process


def child(process, name):
    found = [c for c in psutil.Process(process.pid).children() if c.cmdline()[-1:] == [str(name)]]
    return found[0] if found else None


def workers_in(found):
    return sum(series.startswith("process_resident_memory_bytes{worker=") for series in found)


def reset(client, grounding="rules"):
    requests = [{"op": "reset", "task": task, "grounding": grounding} for task in TASKS]
    return [reply.episode_id for reply in exchange(client, requests)]


def steps(ids, number):
    return [
        {"op": "step", "episode_id": id_, "action": task.solution[number - 1], "step": number}
        for id_, task in zip(ids, TASKS, strict=True)
        if number <= len(task.solution)
    ]


def wins(client, ids, first=1):
    last = max(len(task.solution) for task in TASKS)
    replies = (exchange(client, steps(ids, number)) for number in range(first, last + 1))
    return sum(reply.reward for batch in replies for reply in batch)


def test_retries_forks_and_metrics_hold_on_any_connection(server):
    url, _ = server
    before = metrics(url).get(STEPS, 0)
    ids = reset(Client(url))
    first = exchange(Client(url), steps(ids, 1))
    assert all(exchange(Client(url), steps(ids, 1)) == first for _ in range(5))
    forks = [Client(url).fork(id_)[0] for id_ in ids]
    assert wins(Client(url), ids, 2) == wins(Client(url), forks, 2) == len(TASKS)
    assert Client(url).state(forks[0]) == Client(url).state(ids[0])
    with pytest.raises(errors.EpisodeOverError):
        Client(url).step(ids[0], "look")

    taken = sum(2 * len(task.solution) - 1 for task in TASKS)
    for found in (metrics(url) for _ in range(5)):
        assert (found[STEPS] - before, workers_in(found)) == (taken, 2)


def test_a_malformed_request_fails_alone(server):
    requests = [7, {"op": "reset"}, {"op": "step", "episode_id": []}, {"op": "reset", "seed": "x"}]
    reply = httpx.post(f"{server[0]}/v1/batch", json={"requests": requests * 2}).json()
    assert ["error" in result for result in reply["results"]] == [True, False, True, True] * 2


def test_a_close_cancels_the_step_in_whichever_worker_has_it(server, engine):
    url, may_answer = server[0], threading.Event()
    engine.replies = [lambda _: may_answer.wait(60) and says("Done.")]
    ids = reset(Client(url), "free")[:4]
    with ThreadPoolExecutor(len(ids)) as pool:
        held = [pool.submit(Client(url).step, id_, "look") for id_ in ids]
        until(lambda: metrics(url)["maskworld_queue_depth"] == len(ids))
        for id_ in ids:
            Client(url).close_episode(id_)
        assert all(isinstance(s.exception(), errors.EpisodeNotFoundError) for s in held)
    may_answer.set()


@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_worker_is_replaced_and_loses_nothing(server, engine, victim):
    (url, process), may_answer = server, threading.Event()
    engine.replies = [lambda _: may_answer.wait(60) and says("Done.")]
    client = Client(url)
    wins(client, reset(client))
    ids, counted = reset(client, "free"), metrics(url)[STEPS]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(exchange, client, steps(ids, 1))
        until(lambda: metrics(url)["maskworld_queue_depth"] == len(ids))
        child(process, victim).kill()
        may_answer.set()
        assert [reply.step for reply in running.result()] == [1] * len(ids)
    assert wins(client, ids, 2) == len(TASKS)
    until(lambda: workers_in(metrics(url)) == 2)
    assert metrics(url)[STEPS] == counted


def test_episodes_outlive_a_kill_and_sigterm_lets_steps_finish(flags, engine):
    flags, may_answer = (*flags, "--port", free_port()), threading.Event()
    engine.replies = [lambda _: may_answer.wait(60) and says("Done.")]
    with running_server(*flags) as (url, process):
        ids, children = reset(Client(url), "free"), psutil.Process(process.pid).children()
    until(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))

    with running_server(*flags) as (url, process), ThreadPoolExecutor(1) as pool:
        body = {"requests": steps(ids, 1)}
        running = pool.submit(httpx.post, f"{url}/v1/batch", json=body, timeout=60)
        until(lambda: metrics(url)["maskworld_queue_depth"] == len(ids))
        process.send_signal(signal.SIGTERM)
        until(lambda: not any(c.status == "LISTEN" for w in children_of(process) for c in ports(w)))
        may_answer.set()
        assert [r["observation"] for r in running.result().json()["results"]] == ["Done."] * 8
        assert process.wait(60) == 0


def children_of(process):
    return psutil.Process(process.pid).children()


def ports(worker):
    try:
        return worker.net_connections("tcp")
    except psutil.Error:
        return []


def test_workers_share_one_copy_of_a_large_model(tmp_path):
    model = write_checkpoint(tmp_path, "sdar")
    with running_server("--workers", 2, "--model", model) as (url, process):
        client = Client(url, timeout=200)
        has_torch = {
            name: any("libtorch" in mapped.path for mapped in child(process, name).memory_maps())
            for name in (0, 1, "models")
        }
        assert has_torch == {0: False, 1: False, "models": True}
        before = httpx.post(f"{url}/predict", json={"max_tokens": 4}, timeout=60).json()
        ids = reset(client, "checked")[:2]
        child(process, "models").kill()
        replies = exchange(client, [{"op": "step", "episode_id": i, "action": "x"} for i in ids])
        assert [reply.observation for reply in replies] == ["Nothing happens."] * 2
        assert httpx.post(f"{url}/predict", json={"max_tokens": 4}, timeout=60).json() == before
        assert metrics(url)[f'maskworld_batch_size_count{{model="{model.name}"}}'] > 0


def test_a_mistake_is_reported_once_and_leaves_nothing(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("t")
    variables = os.environ | {"TMPDIR": str(scratch)}
    result = run("serve", "--workers", 3, "--port", 0, "--world", "missing.yaml", env=variables)
    assert (result.returncode, result.stderr.count("missing.yaml")) == (1, 1)
    assert "Traceback" not in result.stderr and not list(scratch.iterdir())


@pytest.mark.skipif(usable_cores() < 2, reason="there is one core")
def test_an_embedded_server_adds_workers_for_a_large_batch():
    server = ServerProcess()
    try:
        url, key = server.address
        client, headers = Client(url, api_key=key), {"Authorization": f"Bearer {key}"}
        ids = reset(client)
        assert len(children_of(server.process)) == 1
        exchange(client, [{"op": "reset", "seed": 0, "grounding": "rules"}] * 32)
        until(lambda: workers_in(metrics(url, headers=headers)) == 2)
        assert wins(client, ids) == len(TASKS)
    finally:
        server.stop()
