"""Measures two induced worlds before and after the `tools.py` of `examples/mending` is added.

    python benchmarks/mending.py DATA [airline slack]
    python benchmarks/mending.py --step-cost

DATA is as for `spec_dynamics.py`. `--step-cost` times one write among more and more records.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from maskworld import Task
from maskworld_envs import Conditions
from maskworld_envs.learned.spec.files import Logged
from maskworld_envs.learned.spec.python.functions import PythonTools
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.traces.trace import call_text
from spec_dynamics import play
from spec_suites import Suite, suite_named
from tool_tasks import MASKWORLD, maskworld, serving

EXAMPLES = Path(__file__).parent.parent / "examples" / "mending"
RENEW = "def renew(state, id):\n    state['loans'][id]['days'] += 1\n    return state['loans'][id]"
RENEW_STEPS = [
    {"get": "loans", "key": "args.id", "as": "loan"},
    {"update": "loan", "set": {"days": "it.days + 1"}},
]
CALLS = 300


def figures_of(world: Path, suite: Suite) -> dict:
    command = [*MASKWORLD, "world", "verify", str(world), "--json"]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)

    def kept_back(scores: list[dict]) -> str:
        right, calls = (sum(s["kept_back"][key] for s in scores) for key in ("right", "calls"))
        return f"{right}/{calls}"

    scores = list(found["scores"].values())
    figures = {
        "held-out writes": kept_back([score for score in scores if score["writes"]]),
        "held-out calls": kept_back(scores),
        "logged tasks served": f"{found['tasks']['with_reward']}/{found['tasks']['logged']}",
        "fit": found["fit_to_train_on"],
    }
    with serving(world) as client:
        return figures | {key: play(client, suite.logs, each) for key, each in suite.checks.items()}


def measure(name: str, data: Path, folder: Path) -> Iterator[dict]:
    suite, logs, world = suite_named(name, data), folder / "logs.jsonl", folder / "world"
    logs.write_text("".join(f"{trace.model_dump_json()}\n" for trace in suite.logs))
    maskworld("learn", logs, "--name", "learned", "--out", world)
    yield {"world": name, "lines": 0, **figures_of(world, suite)}
    source = shutil.copy(EXAMPLES / f"{name}.py", world / "tools.py").read_text()
    yield {"world": name, "lines": len(source.splitlines()), **figures_of(world, suite)}


def step_cost(records: int, *, in_python: bool) -> float:
    """Return the CPU milliseconds of a call that changes one record."""
    loans = [{"id": number, "days": 14} for number in range(records)]
    tool = {"input": {"id": {"type": "integer"}}, "steps": RENEW_STEPS, "reply": "loan"}
    sections = {"collections": {"loans": {"records": loans}}, "tools": {"renew": tool}}
    spec = Spec.model_validate({"version": 2, "name": "loans", **sections})
    world = SpecWorld(spec, Logged(), {}, python=PythonTools(RENEW, spec) if in_python else None)
    state = world.start(Task(id="", world="loans", instruction="", state={}, goal={}))
    started = time.process_time()
    for number in range(CALLS):  # No call repeats another, so each one runs.
        turn = world.prepare(state, call_text("renew", {"id": number}), Conditions())
        assert turn.reason is None
    return round(1000 * (time.process_time() - started) / CALLS, 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--step-cost", action="store_true")
    arguments = parser.parse_args()
    os.environ["MASKWORLD_ALLOW_UNFIT"] = "1"  # The unmended airline is served too.
    for count in (1000, 10_000, 100_000) if arguments.step_cost else ():
        costs = {
            "python": step_cost(count, in_python=True),
            "spec": step_cost(count, in_python=False),
        }
        print(json.dumps({"records": count, "CPU ms": costs}), flush=True)
    for name in (arguments.names or ["airline", "slack"]) if arguments.data else ():
        with tempfile.TemporaryDirectory() as folder:
            for row in measure(name, arguments.data, Path(folder)):
                print(json.dumps(row), flush=True)
