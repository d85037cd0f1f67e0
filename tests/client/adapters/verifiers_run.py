"""Runs the package `maskworld-tasks`, from its wheel, through verifiers' evaluation command.

A real vLLM serves the random policy, to the evaluation client and to the training client. That
policy cannot win, so a scripted chat server plays the solutions.
"""

import asyncio
import contextlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import renderers.client
import verifiers.v1 as vf
from verifiers.v1.cli.eval.main import main as vf_eval
from verifiers.v1.utils.trace_store import read_episodes

from flaky_server import flaky_server
from maskworld_envs.registry import find_world
from support import EXAMPLES, live_episodes

folder, policy, vllm = sys.argv[1:]
sys.path += map(str, Path(folder).glob("*.whl"))
sampled, generate = [], renderers.client.generate
parse_response = renderers.client.parse_generate_response


async def watched_generate(**request):
    result = await generate(**request)
    sampled.extend(result["completion_ids"])
    return result


def parse_newer_response(raw):
    """vLLM 0.32 names a log-probability's token by `token_id`, and verifiers expects `token`."""
    response = parse_response(raw)
    for entry in response["choices"][0]["logprobs"]["content"]:
        entry["token"] = f"token_id:{entry['token_id']}"
    return response


@contextlib.contextmanager
def scripted_model(replies):
    """Yield the URL of a chat server that gives each turn's reply. After the last, it is full."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            turn = sum(message["role"] == "assistant" for message in request["messages"])
            status, body = 400, {"error": {"message": "over the maximum context length"}}
            if turn < len(replies):
                message = {"role": "assistant", **replies[turn]}
                choice = {"index": 0, "message": message, "finish_reason": "stop"}
                head = {"id": "1", "object": "chat.completion", "created": 0, "model": policy}
                status, body = 200, head | {"choices": [choice]}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def as_call(action):
    call = json.loads(action)
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return {"tool_calls": [{"id": "call", "type": "function", "function": function}]}


def evaluate(name, url, settings, *flags, tasks=1):
    vf_eval(
        [
            *("maskworld-tasks", "-n", str(tasks), "--no-push", "--no-rich", "--run.name", name),
            *("--env.taskset.settings", json.dumps(settings), "--sampling.max-tokens", "8"),
            *("--model", policy, "--client.base-url", f"{url}/v1", "--client.api-key-var", "KEY"),
            *flags,
        ]
    )
    episodes = read_episodes(Path("outputs", name), vf.WireTrace)
    return [trace for episode in episodes for trace in episode.traces]


def summary(traces):
    return [
        {
            "ok": trace.ok,
            "rewards": [reward.value for reward in trace.rewards.values()],
            "stop": trace.stop_condition,
            "errors": [error.message for error in trace.errors],
            "roles": [node.message.role for node in trace.nodes],
            "opening": trace.nodes[1].message.content if trace.nodes else None,
            "tools": [tool.name for tool in trace.tools or ()],
            **trace.metrics,
        }
        for trace in traces
    ]


def scripted(name, replies, settings, *flags):
    with scripted_model(replies) as url:
        [trace] = summary(evaluate(name, url, settings, *flags))
    return trace


async def training_traces():
    """Play as a trainer does. A saved trace has no token ids, so this does not use the command."""
    taskset = {"id": "maskworld-tasks", "settings": {"max_steps": 3}}
    env = vf.load_environment(vf.resolve_env_config({"taskset": taskset}))
    renderer = {"name": "qwen3", "enable_thinking": False}
    client = vf.TrainClientConfig(base_url=f"{vllm}/v1", api_key_var="KEY", renderer=renderer)
    context = vf.ModelContext(policy, client, vf.SamplingConfig(max_tokens=8, temperature=1))
    async with env.serving():
        episodes = [await env.run_episode(task, context) for task in env.taskset.take(6)]
    assert all(episode.ok for episode in episodes), [e.traces[0].errors for e in episodes]
    return [trace for episode in episodes for trace in episode.traces]


os.chdir(folder)
renderers.client.generate = watched_generate
renderers.client.parse_generate_response = parse_newer_response
commands = [{"content": action} for action in find_world("household").generate(0).solution]
calls = list(map(as_call, find_world(str(EXAMPLES / "library.yaml")).generate(0).solution))
with flaky_server() as server:
    os.environ["MASKWORLD_URL"] = server.url
    report = {
        "text": summary(evaluate("text", vllm, {"max_steps": 2}, "-r", "2", tasks=2)),
        "tools": summary(evaluate("tools", vllm, {"world": "library", "max_steps": 2})),
        "won_by_text": scripted("won_by_text", commands, {"shaping": 0.5}),
        "won_by_calls": scripted("won_by_calls", calls, {"world": "library"}),
        "full": scripted("full", commands[:-1], {"shaping": 0.5}),
        "limited": scripted("limited", commands, {}, "--env.agent.max-turns", "1"),
        "overlong": scripted("overlong", [], {}),
    }
    server.outages = 1
    report["outage"] = scripted("outage", commands, {})
    report["trained"] = [
        {"tokens": branch.token_ids, "mask": branch.sampled_mask, "logprobs": branch.logprobs}
        for trace in asyncio.run(training_traces())
        for branch in trace.branches
    ]
    report |= {"sampled": sampled, "live_episodes": live_episodes(server.url)}
Path("report.json").write_text(json.dumps(report))
