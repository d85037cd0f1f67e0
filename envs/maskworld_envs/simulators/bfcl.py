"""Runs BFCL's multi-turn tasks on its real API classes."""

import ast
import copy
import importlib
import inspect
import itertools
import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from importlib import resources
from typing import Any

from maskworld.wire import Split
from maskworld_envs.simulators.simulator import Scenario, Simulator, chosen, require
from maskworld_envs.tools.runtime.calls import BadCallError, read_call
from maskworld_envs.traces.tool_definitions import openai_tools
from maskworld_envs.traces.trace import Transition, call_text

_TASKS = "BFCL_v4_multi_turn_base.json"
_EVERY_NTH_IS_A_TEST = 5


class BFCL(Simulator):
    """An episode is won once it has the ground truth's final state and all of its replies."""

    name = "bfcl"

    def __init__(self) -> None:
        require("bfcl_eval", "run `pip install --no-deps bfcl-eval==2026.3.23 mpmath`")
        self._config = importlib.import_module("bfcl_eval.constants.executable_backend_config")
        self._tasks = {task["id"]: task for task in _rows(_TASKS)}
        self._ground_truth = {
            row["id"]: row["ground_truth"] for row in _rows(f"possible_answer/{_TASKS}")
        }
        self._examples: dict[str, list[str]] = defaultdict(list)

    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        """Cycle through the split's tasks in a seeded order. `only` names API classes."""
        classes = sorted({c for task in self._tasks.values() for c in task["involved_classes"]})
        families = set(chosen(classes, only))
        ids = [
            name
            for number, (name, task) in enumerate(self._tasks.items())
            if (number % _EVERY_NTH_IS_A_TEST == 0) == (split == "test")
            and families.intersection(task["involved_classes"])
        ]
        for name in ids:  # Detours borrow calls from this split alone.
            for action in self._load(name):
                self._examples[json.loads(action)["name"]].append(action)
        return ({"id": name} for name in itertools.cycle(random.Random(seed).sample(ids, len(ids))))

    def start(self, scenario: Scenario) -> dict[str, Any]:
        solution, task = self._load(scenario["id"]), self._tasks[scenario["id"]]
        self._missing_replies = [self._call(action) for action in solution]
        self._goal = self._state()
        self._load(scenario["id"])
        files = self._config.MULTI_TURN_FUNC_DOC_FILE_MAPPING
        docs = [_rows(f"multi_turn_func_doc/{files[name]}") for name in task["involved_classes"]]
        return {
            "group": scenario["id"],
            "instruction": "\n".join(said["content"] for turn in task["question"] for said in turn),
            "tools": openai_tools(docs),
            "state": self._state(),
            "solution": solution,
        }

    def step(self, action: str) -> Transition:
        reply, state = self._call(action), self._state()
        if reply in self._missing_replies:
            self._missing_replies.remove(reply)
        won = not self._missing_replies and state == self._goal
        return Transition(
            action=action, observation=reply, state=state, reward=float(won), done=won
        )

    def random_action(self, rng: random.Random) -> str:
        """Return a call from a task of the split, with some arguments taken from another call."""
        tool = rng.choice(sorted(name for name in self._methods if self._examples[name]))
        first = json.loads(rng.choice(self._examples[tool]))["arguments"]
        second = json.loads(rng.choice(self._examples[tool]))["arguments"]
        mixed = {key: second.get(key, v) if rng.random() < 0.3 else v for key, v in first.items()}
        return call_text(tool, mixed)

    def _load(self, name: str) -> list[str]:
        """Create the task's API objects afresh, and return its solution."""
        task, self._apis = self._tasks[name], {}
        self._methods: dict[str, Callable[..., Any]] = {}
        for kind in task["involved_classes"]:
            module = importlib.import_module(self._config.CLASS_FILE_PATH_MAPPING[kind])
            api = self._apis[kind] = getattr(module, kind)()
            if kind not in self._config.STATELESS_CLASSES:
                api._load_scenario(copy.deepcopy(task["initial_config"].get(kind, {})))
            methods = inspect.getmembers(api, inspect.ismethod)
            self._methods |= {name: method for name, method in methods if name[0] != "_"}
        return [self._as_json(source) for turn in self._ground_truth[name] for source in turn]

    def _as_json(self, source: str) -> str:
        """Convert a ground-truth call from Python syntax to JSON."""
        call: Any = ast.parse(source, mode="eval").body
        names = inspect.signature(self._methods[call.func.id]).parameters
        given = [*zip(names, call.args, strict=False), *((k.arg, k.value) for k in call.keywords)]
        return call_text(call.func.id, {name: ast.literal_eval(node) for name, node in given})

    def _call(self, action: str) -> str:
        try:
            name, arguments = read_call(action, strict=False)
            if name not in self._methods:
                raise BadCallError("unknown_tool", f"name '{name}' is not defined")
            result = self._methods[name](**arguments)
        except Exception as error:  # BFCL's own harness shows any failure to the agent.
            return f"Error during execution: {error}"
        try:
            return json.dumps(result) if isinstance(result, dict) else str(result)
        except TypeError:
            return str(result)

    def _state(self) -> dict[str, Any]:
        return {kind: _to_json_value(api) for kind, api in self._apis.items()}


def _rows(file: str) -> list[Any]:
    text = (resources.files("bfcl_eval") / "data" / file).read_text()
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def _to_json_value(value: Any) -> Any:
    """Convert an object's public attributes to JSON, without `name` or the cyclic `parent`."""
    match value:
        case dict():
            return {str(key): _to_json_value(inner) for key, inner in value.items()}
        case list() | tuple():
            return list(map(_to_json_value, value))
        case set():
            return sorted(map(_to_json_value, value))
        case str() | int() | float() | None:
            return value
    fields = getattr(value, "__dict__", None)
    if fields is None:
        return str(value)
    return _to_json_value(
        {k: v for k, v in fields.items() if k[0] != "_" and k not in ("parent", "name")}
    )
