"""How long each heavy request holds `/health`, in the server's CPU time. The target is 0.2 s.

python benchmarks/holds.py [--valkey] [--only NAME ...]

A probe asks for `/health` on a new connection, again and again. A hold is the CPU time that the
server spends between one such request and its reply. The exit status is 1 past the target.
"""

import argparse
import contextlib
import json
import secrets
import sys
import tempfile
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil

from maskworld import wire
from maskworld.server_process import ServerProcess
from maskworld_envs.household import Household
from valkey_server import Valkey

MAX_HOLD_SECONDS = 0.2
LONG = 2000
KEY = secrets.token_hex()  # Episodes belong to a key, so it outlives a restart.
BODY_BYTES = 15 << 20


class Server:
    def __init__(self, store):
        self._store, self._process, self.holds = store, None, []

    def start(self, *flags):
        """A restart empties the cache."""
        self.stop()
        self._process = ServerProcess(
            ["--workers=1", "--store", self._store, "--api-key", KEY, *flags]
        )
        self.url = self._process.address.url
        self._usage = psutil.Process(self._process.process.pid)
        headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
        self._http = httpx.Client(base_url=self.url, headers=headers, timeout=3600)

    def stop(self):
        if self._process:
            self._http.close()
            self._process.stop()

    def send(self, method, path, body=None):
        return self._http.request(method, path, content=body and encoded(body))

    def batch(self, requests):
        reply = self.send("POST", "/v1/batch", {"requests": requests}).raise_for_status()
        assert b'{"error"' not in reply.content, reply.text[:500]

    def measure(self, name, method, path, body=None, status=200):
        body = body and encoded(body)
        with self.watching(name):
            reply = self.send(method, path, body)
        assert reply.status_code == status, reply.text[:500]
        assert status != 200 or b'{"error"' not in reply.content, reply.text[:500]
        return reply

    def measure_batch(self, name, requests):
        self.measure(name, "POST", "/v1/batch", {"requests": requests})

    @contextlib.contextmanager
    def watching(self, name):
        done, before = threading.Event(), self._cpu()
        with ThreadPoolExecutor(1) as pool:
            longest = pool.submit(self._probe, done)
            try:
                yield
            finally:
                done.set()
        self.holds.append(longest.result())
        print(f"{name:<58}{self.holds[-1]:>6.2f}{self._cpu() - before:>9.2f}", flush=True)

    def _cpu(self):
        return sum(self._usage.cpu_times()[:2])

    def _probe(self, done):
        longest = 0
        while True:
            before = self._cpu()
            urllib.request.urlopen(f"{self.url}/health").close()
            longest = max(longest, self._cpu() - before)
            if done.wait(0.02):
                return longest


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body, separators=(",", ":")).encode()


def reset(episode_id, **settings):
    return {"op": "reset", "episode_id": episode_id, "grounding": "rules", "seed": 0} | settings


def step(episode_id, action="look"):
    return {"op": "step", "episode_id": episode_id, "action": action}


def close(episode_id):
    return {"op": "close", "episode_id": episode_id}


def long_episode(server):
    server.batch([reset("long", max_steps=2 * LONG)])
    server.measure_batch("2,000 steps of one episode", [step("long")] * LONG)
    fork = {"episode_id": "long", "count": wire.MAX_FORKS}
    forks = server.measure("1,024 forks of it", "POST", "/v1/fork", fork).json()["episode_ids"]
    server.measure("Its transcript", "GET", "/v1/episodes/long")
    server.start()
    server.measure_batch("A step of it, after a restart", [step("long")])
    server.measure_batch("A step of each fork, after a restart", list(map(step, forks)))
    server.measure_batch("Closing them all", list(map(close, ["long", *forks])))


def long_actions(server):
    server.batch([reset("wordy", max_steps=LONG)])
    steps = [step("wordy", "x" * wire.MAX_ACTION_CHARS)] * (BODY_BYTES // wire.MAX_ACTION_CHARS)
    server.measure_batch("15 MB of the longest actions", steps)
    server.measure("Their transcript", "GET", "/v1/episodes/wordy")
    server.measure("Closing that episode", "DELETE", "/v1/episodes/wordy")


def generated_tasks(server):
    resets = [reset(f"apps-{seed}", world="apps-v1", seed=seed) for seed in range(128)]
    server.measure_batch("128 resets in the apps", resets)
    server.measure_batch("The same again", resets)
    server.batch([close(request["episode_id"]) for request in resets])


def full_batches(server):
    ids = [f"e{number}" for number in range(wire.MAX_BATCH)]
    server.measure_batch("4,096 resets", [reset(id_, seed=n) for n, id_ in enumerate(ids)])
    server.measure_batch("4,096 steps", list(map(step, ids)))
    server.start()
    server.measure_batch("4,096 steps, after a restart", list(map(step, ids)))
    server.measure_batch("4,096 closes", list(map(close, ids)))
    task = Household().generate(0).model_dump()
    resets = [reset(id_, task=task, grounding="checked") for id_ in ids]
    server.measure_batch("1,024 resets that bring their tasks", resets[:1024])
    for start in range(1024, len(resets), 1024):
        server.batch(resets[start : start + 1024])
    server.batch([step(ids[0])])  # An embedded server imports torch at its first such step.
    server.measure_batch("4,096 steps by the model", list(map(step, ids)))
    server.start("--idle-seconds", "2")
    with server.watching("4,096 episodes expire"):
        while "\nmaskworld_episodes 0.0" not in server.send("GET", "/metrics").text:
            time.sleep(0.5)
    server.start()


def large_bodies(server):
    notes = [{"id": n, "title": f"Note {n}", "content": "word " * 50} for n in range(50_000)]
    task = {"id": "large", "world": "apps", "instruction": "Look around.", "goal": {}}
    task["state"] = {"records": {"notes": notes}}
    server.measure_batch("A task of 15 MB", [reset("large", task=task)])
    server.measure("Its state", "GET", "/v1/episodes/large/state")
    server.start()
    server.measure_batch("A step of it, after a restart", [step("large")])
    server.measure("Closing it", "DELETE", "/v1/episodes/large")
    for name, body in {
        "15 MB in one string": {"sede": "x" * BODY_BYTES},
        "2 million empty arrays": {"sede": [[]] * 2_000_000},
        "500,000 unknown fields": {f"field{n}": 0 for n in range(500_000)},
        "500,000 wrong faults": {"steering": {"faults": [{}] * 500_000}},
    }.items():
        server.measure(f"A refused body: {name}", "POST", "/v1/reset", body, status=422)


def scripts(server):
    ids = [f"shell{number}" for number in range(16)]
    server.batch([reset(id_, world="apps-v1", action_format="python") for id_ in ids])
    for name, code in {
        "loop for ever": "while True: pass",
        "call an API for ever": "while True: apis.api_docs.search_api_docs(page_limit=20)",
        "leave and print all they may": "x = 'a' * 900_000\nprint(x)",
    }.items():
        server.measure_batch(f"16 Python actions that {name}", [step(id_, code) for id_ in ids])
    server.start()
    server.measure_batch("A step of each, after a restart", [step(id_, "pass") for id_ in ids])
    server.batch(list(map(close, ids)))


SCENARIOS = (long_episode, long_actions, generated_tasks, scripts, full_batches, large_bodies)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--valkey", action="store_true", help="in place of a SQLite file")
    parser.add_argument("--only", nargs="+", choices=[s.__name__ for s in SCENARIOS])
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        store = str(Path(folder, "episodes.sqlite"))
        if arguments.valkey:
            store = stack.enter_context(Valkey(folder)).url
        server = Server(store)
        stack.callback(server.stop)
        server.start()
        print(f"{'Seconds of CPU':<58}{'hold':>6}{'in all':>9}")
        for scenario in SCENARIOS:
            if not arguments.only or scenario.__name__ in arguments.only:
                scenario(server)
    sys.exit(max(server.holds) > MAX_HOLD_SECONDS)


if __name__ == "__main__":
    main()
