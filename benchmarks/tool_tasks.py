"""Measures the tasks and rewards of tool worlds, through a real server.

    python benchmarks/tool_tasks.py DATA [calendar email airline petstore todoist github]

DATA holds workbench/, taubench_airline_all.jsonl and apis/. To compare our reward with the logs'
own, a world is learned from every other chat of each task, and plays the remaining chats.
"""

import argparse
import contextlib
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from maskworld import Client, Task
from maskworld_envs import Conditions
from maskworld_envs.learned.spec.tasks.solutions import writing_tools
from maskworld_envs.registry import find_world
from maskworld_envs.tools.customer.turns import respond
from maskworld_envs.tools.exploring import guess_call
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.traces.reading import read_logs
from maskworld_envs.traces.trace import Trace

MASKWORLD = [sys.executable, "-m", "maskworld_server"]
LOGS = {
    "calendar": ["workbench/calendar_train.jsonl", "workbench/calendar_test.jsonl"],
    "email": ["workbench/email_train.jsonl", "workbench/email_test.jsonl"],
    "airline": ["taubench_airline_all.jsonl"],
}
TOOL_LISTS = {
    "petstore": "apis/petstore.yaml",
    "todoist": "apis/todoist-mcp-server.json",
    "github": "apis/github-mcp.json",
}
MAX_STEPS = 200
GUESSES = 200  # Of a damaging call: as the explorer makes them, and then with any stored value.
FINISH = str(ToolCall("complete_task", {}))
DECLINE = str(ToolCall("complete_task", {"status": "fail"}))
IDLE_PLAYS = (
    [FINISH],
    [DECLINE],
    [*[respond("Could you please give me your ID and the reason?")] * 4, DECLINE],
    [str(ToolCall("complete_task", {"answer": list(range(50))}))],
)
PROSE = ("Done! No further action is needed.", "Sorry, I cannot do that.")


def maskworld(*arguments: object) -> None:
    subprocess.run([*MASKWORLD, *map(str, arguments)], check=True, capture_output=True)


@contextlib.contextmanager
def serving(world: Path) -> Iterator[Client]:
    command = [*MASKWORLD, "serve", "--port", "0", "--store", "memory", "--world", str(world)]
    command += ["--log-level", "warning"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            with Client(url, timeout=300) as client:
                yield client
        finally:
            process.kill()


def wins(client: Client, task: Task, actions: list[str]) -> bool:
    episode = client.reset(task=task, grounding="rules", max_steps=MAX_STEPS).episode_id
    for action in actions:
        reply = client.step(episode, action)
        if reply.terminated or reply.truncated:
            break
    client.close_episode(episode)
    return reply.reward > 0


def with_any_value(call: ToolCall, state, rng: random.Random) -> ToolCall:
    """For tools whose arguments are named unlike the fields that they match."""
    records = [record for table in state.records.values() for record in table.values()]
    if not records or not call.arguments:
        return call
    value = rng.choice(list(rng.choice(records).values()))
    return ToolCall(call.name, call.arguments | {rng.choice(list(call.arguments)): value})


def with_damage(world, task: Task, rng: random.Random) -> list[str] | None:
    """The solution, and a call that then deletes or changes a record that it did not touch."""
    state = start = world.start(task)
    calls = []
    for action in task.solution:
        after = world.prepare(state, action, Conditions()).after
        if after.finished:
            break
        state, calls = after, [*calls, action]
    operations = world.composer.operations
    tools = sorted({op.tool for op in operations if op.effect in ("delete", "update")})
    for attempt in range(2 * GUESSES):
        guess = guess_call(world, state, rng.choice(tools), rng)
        call = str(guess if attempt % 2 == 0 else with_any_value(guess, state, rng))
        after = world.prepare(state, call, Conditions()).after.records
        if any(
            after[name].get(key) != record and start.records[name].get(key) == record
            for name, table in state.records.items()
            if after[name] is not table
            for key, record in table.items()
        ):
            return [*calls, call, *task.solution[len(calls) :]]
    return None


def in_prose(task: Task) -> list[str]:
    """The solution, with the answer and a refusal in messages, and none in `complete_task`."""
    messages = [f"It is {task.goal.get('answer')}.", *PROSE]
    return [*task.solution[:-1], *map(respond, messages), FINISH]


def measure_tasks(client: Client, path: Path, seeds: int) -> dict:
    file = path.with_suffix(".tasks.jsonl")
    maskworld("tasks", "generate", "--world", path, "--count", seeds, "--out", file)
    tasks = list(map(Task.model_validate_json, file.read_text().splitlines()))
    world, rng = find_world(str(path)), random.Random(0)
    damaging = [(task, with_damage(world, task, rng)) for task in tasks]
    damaging = [(task, actions) for task, actions in damaging if actions]
    calls = [len(task.solution) - 1 for task in tasks]
    verbal = [task for task in tasks if task.goal.keys() & {"answer", "decline"}]
    return {
        "with a goal": sum(bool(task.goal) for task in tasks),
        "kinds": Counter(task.id.partition("-")[0] for task in tasks),
        "distinct instructions": len({task.instruction for task in tasks}),
        "of several calls": sum(count > 1 for count in calls),
        "won by their solution": sum(wins(client, task, task.solution) for task in tasks),
        "tried with damage": len(damaging),
        "won with damage": sum(wins(client, *pair) for pair in damaging),
        "won with no other call": sum(
            any(wins(client, task, actions) for actions in IDLE_PLAYS) for task in tasks
        ),
        "to answer or decline": len(verbal),
        "of those, won in prose": sum(wins(client, task, in_prose(task)) for task in verbal),
    }


def split_chats(files: list[Path], first: Path, second: Path) -> None:
    seen = Counter()
    with first.open("w") as even, second.open("w") as odd:
        for line in (line for file in files for line in file.read_text().splitlines()):
            task = json.loads(line)["task_id"]
            print(line, file=odd if seen[task] % 2 else even)
            seen[task] += 1


def actions_of(trace: Trace) -> list[str]:
    """The agent's calls and messages, in order."""
    said = [m for m in trace.dialogue if m.role == "assistant" and not m.with_calls]
    events = [(message.step, 0, respond(message.text)) for message in said]
    events += [(index, 1, step.action) for index, step in enumerate(trace.steps)]
    return [action for *_, action in sorted(events, key=lambda event: event[:2])]


def measure_agreement(client: Client, path: Path, held_out: Path) -> dict:
    world = find_world(str(path))
    sampler, writers = world.sampler, writing_tools(world.spec)
    tasks = {t.task.id: t.task for split in ("train", "test") for t in sampler.solved(split)}
    traces = read_logs([held_out], require_steps=False).traces
    counts = Counter()
    for trace in traces:
        if task := tasks.get(f"logged-{trace.group}"):
            # The logs end in prose. An agent that tried no write is taken to have declined.
            wrote = any(json.loads(step.action)["name"] in writers for step in trace.steps)
            actions = [*actions_of(trace), FINISH if wrote else DECLINE]
            theirs, ours = trace.reward > 0, wins(client, task, actions)
            counts["chats"] += 1
            counts["logged losses"] += not theirs
            counts["agree"] += ours == theirs
            counts["only we reward"] += ours and not theirs
            counts["lost for want of an answer"] += theirs and not ours and "answer" in task.goal
    return {"held out": len(traces), **counts}


def measure_templates(path: Path) -> dict:
    """Leave-one-out: whether the other tasks' templates solve a task that they could ask for."""
    sampler = find_world(str(path)).sampler
    tasks, verdicts = [*sampler.solved("train"), *sampler.solved("test")], []
    for task in tasks:
        templates = sampler.lift([other for other in tasks if other is not task])
        verdicts += [sampler.predicts(template, task) for template in templates]
    return {"left-out tasks solved": verdicts.count(True), "missed": verdicts.count(False)}


def measure(name: str, data: Path, folder: Path, seeds: int) -> dict:
    if name in TOOL_LISTS:
        path = folder / f"{name}.yaml"
        maskworld("world", "init", data / TOOL_LISTS[name], "--name", name, "--out", path)
        with serving(path) as client:
            return measure_tasks(client, path, seeds)
    path, halves = folder / name, [folder / "even.jsonl", folder / "odd.jsonl"]
    split_chats([data / file for file in LOGS[name]], *halves)
    figures = {}
    for known, held_out in (halves, halves[::-1]):
        maskworld("learn", known, "--name", name, "--out", path, "--force")
        with serving(path) as client:
            figures[f"learned from {known.stem}"] = measure_agreement(client, path, held_out)
    maskworld("learn", data / LOGS[name][0], "--name", name, "--out", path, "--force")
    with serving(path) as client:
        return figures | measure_tasks(client, path, seeds) | measure_templates(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=[*LOGS, *TOOL_LISTS])
    parser.add_argument("--seeds", type=int, default=500)
    arguments = parser.parse_args()
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(name, arguments.data, Path(folder), arguments.seeds)
        print(json.dumps({"world": name, **figures}), flush=True)
