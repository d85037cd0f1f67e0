"""What happens to episodes as a server fills its disk, stops, dies and runs for long."""

import contextlib
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import httpx
import psutil
import pytest

from common import free_port
from maskworld import Client, errors
from maskworld.batches import exchange
from maskworld_envs.registry import find_world
from remote_engine import Engine, says
from support import live_episodes, running_server, until


@pytest.mark.parametrize("world", ["household", "apps"])
def test_an_environment_outlives_its_server_with_no_flag(world):
    port, solution = free_port(), find_world(world).generate(3).solution
    env = gym.make("maskworld/World-v0", world=world, url=f"http://127.0.0.1:{port}")
    with running_server("--port", port):
        env.reset(seed=3)
        for action in solution[:-1]:
            env.step(action)
    with ThreadPoolExecutor(1) as pool:
        last = pool.submit(env.step, solution[-1])
        with running_server("--port", port):
            assert last.result()[1:3] == (1, True)


def test_sigterm_lets_running_steps_finish():
    asked, may_answer = threading.Event(), threading.Event()

    def slowly(_):
        asked.set()
        may_answer.wait(60)
        return says("Done.")

    def refuses():
        try:
            return not httpx.get(f"{url}/ready")
        except httpx.HTTPError:
            return True

    with Engine() as engine, ThreadPoolExecutor(1) as pool:
        engine.replies = [slowly]
        with running_server("--model", "m", "--backend-url", engine.url) as (url, process):
            body = {"episode_id": Client(url).reset(grounding="free").episode_id, "action": "look"}
            stepping = pool.submit(httpx.post, f"{url}/v1/step", json=body, timeout=60)
            asked.wait(60)
            process.send_signal(signal.SIGTERM)
            until(refuses)
            may_answer.set()
            assert stepping.result().json()["observation"] == "Done."
            assert process.wait(30) == 0


def test_a_full_disk_is_a_clear_error_and_passes(tmp_path):
    mount = 'mount -t tmpfs -o size=3m none "$0" && head -c 2000000 /dev/zero > "$0/ballast"'
    within = ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount} && "$@"', tmp_path]
    if subprocess.run(["env", *within, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    within[-2] = f'{mount} && exec "$@"'
    with running_server("--store", tmp_path / "db", within=within) as (url, process):
        client, taken = Client(url), 0
        episode = client.reset(grounding="rules", max_steps=9999).episode_id
        with pytest.raises(errors.StoreFullError, match=f"disk that holds {tmp_path}/db is full"):
            while True:
                taken = client.step(episode, "look").step
        assert len(client.transcript(episode).steps) == taken > 0
        Path(f"/proc/{process.pid}/root{tmp_path}/ballast").unlink()
        assert client.step(episode, "look").step == taken + 1


def test_expiry_has_its_own_code():
    with running_server("--idle-seconds", 0.2) as (url, _):
        episode = Client(url).reset().episode_id
        until(lambda: live_episodes(url) == 0)
        response = httpx.post(f"{url}/v1/step", json={"episode_id": episode, "action": "look"})
    assert (response.status_code, response.json()["error"]["code"]) == (410, "episode_expired")


def test_resets_leak_no_threads_files_or_disk(tmp_path):
    def churn(rounds):
        for _ in range(rounds):
            replies = exchange(client, [{"op": "reset", "seed": 0, "difficulty": 0}] * 250)
            exchange(client, [{"op": "close", "episode_id": r.episode_id} for r in replies])
        return server.num_threads(), server.num_fds(), live_episodes(url)

    def pages():
        with contextlib.closing(sqlite3.connect(tmp_path / "db")) as db:
            return db.execute("PRAGMA page_count").fetchone()[0]

    with running_server("--store", tmp_path / "db") as (url, process):
        client, server = Client(url), psutil.Process(process.pid)
        threads, files, _ = churn(2)
        before = pages()
        assert churn(8) == (threads, pytest.approx(files, abs=1), 0)
        assert pages() < 1.5 * before
