"""Two API replicas and a model replica on Ray, and one of each killed in mid-run.

`test_ray.py` runs this where there is no network but loopback. It prints what it saw.
"""

import json
import os
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import httpx
import psutil
from websockets.sync.client import connect

from maskworld import Client
from maskworld.batches import exchange
from maskworld_envs.household import Household
from namespace import raise_loopback
from support import running_server, until
from valkey_server import Valkey

KEY = {"Authorization": "Bearer sesame"}


def attempts_to_reach_outside():
    """With no route out, the kernel counts every try."""
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, values = (line.split() for line in lines if line.startswith("Ip:"))
    return int(values[names.index("OutNoRoutes")])


def answers_beyond_loopback():
    """What the ports that Ray opens on every interface say to a caller with no token."""
    answers = set()
    for found in psutil.net_connections():
        if found.status == "LISTEN" and not found.laddr.ip.endswith("127.0.0.1"):
            with grpc.insecure_channel(f"127.0.0.1:{found.laddr.port}") as channel:
                call = channel.unary_unary("/ray.serve.ASGIService/HandleRequest").future(b"")
                answers.add(call.code().name)
    return sorted(answers)


def replicas(server, kind):
    found = []
    for child in psutil.Process(server.pid).children(recursive=True):
        try:
            found += [child] * (f"ServeReplica:maskworld:{kind}" in " ".join(child.cmdline()))
        except psutil.Error:
            continue
    return found


def steps_by_replica(url):
    found = {}
    for _ in range(40):
        text = httpx.get(f"{url}/metrics", headers=KEY, timeout=60).text
        for name, count in re.findall(r'step_seconds_count{replica="(\w+)".*} (\S+)', text):
            found[name] = float(count)
    return found


def play(url, server):
    client = Client(url, api_key="sesame", timeout=200)
    tasks = [Household().generate(seed) for seed in range(32)]
    ids = [r.episode_id for r in exchange(client, [{"op": "reset", "task": t} for t in tasks])]

    def steps(episode, task, part):
        return [client.step(episode, action) for action in task.solution[part]]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(steps, ids, tasks, [slice(2)] * 32))
        before = steps_by_replica(url)
        rest = [pool.submit(steps, *pair, slice(2, None)) for pair in zip(ids, tasks, strict=True)]
        for kind, cue in (("api", rest[2]), ("model", rest[12])):
            cue.result()
            replicas(server, kind)[0].kill()
        running = sum(not future.done() for future in rest)
        for future in rest:
            future.result()
    transcripts = [client.transcript(episode).steps for episode in ids]
    return {
        "replicas_that_stepped": len(before),
        "running_at_the_kill": running,
        "as_sent": [[s.action for s in t] for t in transcripts] == [t.solution for t in tasks],
        "reward": sum(step.reward for steps in transcripts for step in steps),
        "sources": sorted({step.info["source"] for steps in transcripts for step in steps}),
    }


def overload(url, server):
    """Keeps more requests waiting than two replicas are meant to have."""
    enough = []

    def press(_):
        client = Client(url, api_key="sesame", timeout=200)  # A shared one would merge the calls.
        episode = client.reset(seed=0, max_steps=10**6).episode_id
        while not enough:
            client.step(episode, "look")

    with ThreadPoolExecutor(96) as pool:
        pressing = pool.map(press, range(96))
        try:
            until(lambda: len(replicas(server, "api")) == 3, 150)
        finally:
            enough.append(True)
        list(pressing)
    return len(replicas(server, "api"))


def main(folder):
    raise_loopback()
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    flags = ("--ray", "--api-replicas", "2-3", "--model-replicas", 1, "--api-key", "sesame")
    with (
        Valkey(folder) as valkey,
        running_server(*flags, "--store", valkey.url, env=os.environ) as (url, server),
    ):
        report = play(url, server) | {"replicas_under_load": overload(url, server)}
        report["without_a_key"] = httpx.get(f"{url}/v1/worlds", timeout=60).status_code
        report["ready"] = httpx.get(f"{url}/ready", timeout=60).status_code
        with connect(f"ws{url[4:]}/ws", additional_headers=KEY) as ws:
            ws.send('{"type": "reset"}')
            report["websocket"] = json.loads(ws.recv())["type"]
        report["ports_beyond_loopback"] = answers_beyond_loopback()
        server.terminate()
        report["exit"] = server.wait(120)
    print(json.dumps(report | {"attempts_to_reach_outside": attempts_to_reach_outside()}))


if __name__ == "__main__":
    main(sys.argv[1])
