"""Measures the tasks and rewards of worlds that are drafted from tool lists, through a real server.

    python benchmarks/tool_tasks.py DATA [petstore todoist github]

DATA holds apis/.
"""

import argparse
import contextlib
import itertools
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
from maskworld_envs.audit import Play, RulesPlayer
from maskworld_envs.registry import find_world
from maskworld_envs.tools.customer.turns import respond
from maskworld_envs.tools.exploring import guess_call
from maskworld_envs.tools.runtime.calls import ToolCall

MASKWORLD = [sys.executable, "-m", "maskworld_server"]
TOOL_LISTS = {
    "petstore": "apis/petstore.yaml",
    "todoist": "apis/todoist-mcp-server.json",
    "github": "apis/github-mcp.json",
}
MAX_STEPS = 200
BLIND_POLICIES = 5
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
    command += ["--log-level", "warning", "--allow-unfit"]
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
        "share won by the best blind policy": round(best_blind_share(world, tasks), 4),
        "to answer or decline": len(verbal),
        "of those, won in prose": sum(wins(client, task, in_prose(task)) for task in verbal),
    }


def best_blind_share(world, tasks: list[Task]) -> float:
    """The share that the best of a family of policies wins, none of which reads the task.

    Each makes the solution's lookups, which is generous, and then the same writes and the same
    last call in every task. The commonest ones of the solutions are tried. Tasks to decline are
    left out.
    """
    reads = {op.tool for op in world.composer.operations if op.effect == "read"}

    def calls(task: Task, *, reading: bool) -> tuple[str, ...]:
        return tuple(a for a in task.solution if (json.loads(a)["name"] in reads) == reading)

    tasks = [task for task in tasks if not task.goal.get("decline")]
    common = Counter(calls(task, reading=False) for task in tasks).most_common(BLIND_POLICIES)
    player, won = RulesPlayer(world), Counter()
    for task, (policy, _) in itertools.product(tasks, common):
        won[policy] += player([Play(task, calls(task, reading=True) + policy)])[0].won
    return max(won.values()) / len(tasks)


def measure(name: str, data: Path, folder: Path, seeds: int) -> dict:
    path = folder / f"{name}.yaml"
    maskworld("world", "init", data / TOOL_LISTS[name], "--name", name, "--out", path)
    with serving(path) as client:
        return measure_tasks(client, path, seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(TOOL_LISTS))
    parser.add_argument("--seeds", type=int, default=500)
    arguments = parser.parse_args()
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(name, arguments.data, Path(folder), arguments.seeds)
        print(json.dumps({"world": name, **figures}), flush=True)
