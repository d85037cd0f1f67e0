"""The logs that `spec_dynamics.py` learns from, and the episodes that it then plays."""

import json
import random
import string
from functools import partial
from pathlib import Path
from typing import NamedTuple

from maskworld import Task
from maskworld_envs import Conditions
from maskworld_envs.learned.spec.calls import parse_reply
from maskworld_envs.tools import ToolWorld
from maskworld_envs.traces.reading import read_logs
from maskworld_envs.traces.trace import Trace, Transition, call_text
from retail import SPEC, seed_records
from services.bank import Bank
from services.base import Service, logs_of, probes_of
from services.chores import Chores
from services.fleet import Fleet
from services.home import Home
from services.kennel import Kennel
from services.recipes import Recipes
from services.school import School
from services.weather import Weather

SERVICES = {
    s.__name__.lower(): s for s in (Kennel, Bank, Recipes, Weather, Chores, Fleet, School, Home)
}
WORKBENCH = ("calendar", "email", "crm", "projects")
AGENTDOJO = ("banking", "slack")
CHATS = 250
PROBES = 60


class Suite(NamedTuple):
    logs: list[Trace]
    checks: dict[str, list[Trace]]
    """Episodes with the real replies, each from the untouched database."""


def read(path: Path) -> list[Trace]:
    return read_logs([path], require_steps=False).traces


def published_runs(folder: Path, domain: str) -> Suite:
    """Read a domain of WorkBench or AgentDojo. Some of the files are compressed."""
    parts = {"train": "logs", "probes": "probes", "test": "held-out agents"}
    traces = {
        name: read(path)
        for part, name in parts.items()
        for path in folder.glob(f"{domain}_{part}.jsonl*")
    }
    return Suite(traces.pop("logs"), traces)


def projects(data: Path) -> Suite:
    """No probes of this domain are published, so these follow the calendar's script."""
    logs, checks = published_runs(data / "workbench", "projects")
    first_replies = (parse_reply(trace.steps[0].observation)[0] for trace in logs if trace.steps)
    rows = (row for reply in first_replies if isinstance(reply, list) for row in reply)
    tasks = list({row["task_id"]: row for row in rows if isinstance(row, dict)}.values())
    return Suite(logs, {"probes": [projects_probe(tasks, seed) for seed in range(40)], **checks})


def projects_probe(tasks: list[dict], seed: int) -> Trace:
    """The replies are worded as in WorkBench's source, which is not run."""
    rng = random.Random(seed)
    old, other = rng.sample(tasks, 2)
    new = {name: value for name, value in other.items() if name != "task_id"}
    key, field, next_id = {"task_id": old["task_id"]}, rng.choice(list(new)), "00000300"
    get, asked = "get_task_information_by_id", key | {"field": field}
    calls = [
        (get, asked, json.dumps({field: old[field]})),
        ("update_task", asked | {"new_value": new[field]}, "Task updated successfully."),
        (get, asked, json.dumps({field: new[field]})),
        ("delete_task", key, "Task deleted successfully."),
        (get, asked, "Task not found."),
        ("delete_task", key, "Task not found."),
        ("create_task", new, next_id),
        (get, asked | {"task_id": next_id}, json.dumps({field: new[field]})),
    ]
    steps = [
        Transition(action=call_text(f"project_management.{name}", arguments), observation=reply)
        for name, arguments, reply in calls
    ]
    return Trace(id=f"probe-{seed}", steps=steps)


def airline(data: Path) -> Suite:
    probes = read(data / "taubench_airline_probes.jsonl")
    return Suite(read(data / "taubench_airline_all.jsonl"), {"probes": probes})


def retail(data: Path) -> Suite:
    """The probes are answered by the hand-written `examples/retail.yaml`."""
    path = data / "taubench_retail.jsonl"
    records = seed_records([json.loads(line) for line in path.read_text().splitlines()])
    world = ToolWorld.load(SPEC)
    task = Task(id="retail", world="retail", instruction="", state={"records": records}, goal={})
    probes = []
    for seed in range(PROBES):
        state, steps = world.start(task), []
        for name, arguments in retail_calls(records, random.Random(seed)):
            turn = world.prepare(state, action := call_text(name, arguments), Conditions())
            steps.append(Transition(action=action, observation=turn.rules_text))
            state = turn.after
        probes.append(Trace(id=f"probe-{seed}", steps=steps))
    return Suite(read(path), {"probes": probes})


def retail_calls(records: dict, rng: random.Random) -> list[tuple[str, dict]]:
    """Two random writes to an order, whatever its status, with reads between them."""
    users = {user["id"]: user for user in records["users"] if "orders" in user}
    order = rng.choice([order for order in records["orders"] if order["user_id"] in users])
    line, key = rng.choice(order["items"]), {"order_id": order["order_id"]}
    product = next((p for p in records["products"] if p["product_id"] == line["product_id"]), {})
    methods = list(users[order["user_id"]]["payment_methods"])
    items = key | {"item_ids": [line["item_id"]], "payment_method_id": rng.choice(methods)}
    swap = items | {"new_item_ids": [rng.choice([*product.get("variants", ()), line["item_id"]])]}
    writes = [
        ("cancel_pending_order", key | {"reason": "no longer needed"}),
        ("modify_pending_order_address", key | rng.choice(records["orders"])["address"]),
        ("return_delivered_order_items", items),
    ]
    if "variants" in product:
        writes += [("exchange_delivered_order_items", swap), ("modify_pending_order_items", swap)]
    first, second = rng.sample(writes, 2)
    look, owner = ("get_order_details", key), ("get_user_details", {"user_id": order["user_id"]})
    return [first, look, second, look, owner]


def made_up(service: type[Service]) -> Suite:
    return Suite(logs_of(service, CHATS), {"probes": probes_of(service, PROBES)})


_LETTERS = "".join(random.Random(0).sample(string.ascii_lowercase, 26))
_CIPHER = str.maketrans(string.ascii_letters, _LETTERS + _LETTERS.upper())


def enciphered(suite: Suite) -> Suite:
    """Substitutes the letters of every name, value, description and message."""
    checks = {name: list(map(_encipher_trace, traces)) for name, traces in suite.checks.items()}
    return Suite(list(map(_encipher_trace, suite.logs)), checks)


def _encipher(value):
    if isinstance(value, dict):
        return {_encipher(key): _encipher(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_encipher, value))
    return value.translate(_CIPHER) if isinstance(value, str) else value


def _encipher_schema(schema):
    """Keeps the keywords of JSON Schema and of the tool format."""
    if not isinstance(schema, dict):
        return schema
    result = {key: _encipher_schema(inner) for key, inner in schema.items()}
    for key in {"name", "description", "required", "enum", "default"} & schema.keys():
        result[key] = _encipher(schema[key])
    if "properties" in schema:
        properties = schema["properties"].items()
        result["properties"] = {_encipher(name): _encipher_schema(s) for name, s in properties}
    return result


def _encipher_trace(trace: Trace) -> Trace:
    steps = []
    for step in trace.steps:
        call, (reply, notation) = json.loads(step.action), parse_reply(step.observation)
        text = _encipher(reply) if notation == "text" else json.dumps(_encipher(reply))
        action = call_text(_encipher(call["name"]), _encipher(call["arguments"]))
        steps.append(Transition(action=action, observation=text))
    tools = list(map(_encipher_schema, trace.tools))
    instruction = _encipher(trace.instruction)
    return Trace(id=trace.id, group=trace.group, instruction=instruction, tools=tools, steps=steps)


def suite_named(name: str, data: Path) -> Suite:
    plain = name.removesuffix("-enciphered")
    makers = {
        **{name: partial(published_runs, data / "workbench", name) for name in WORKBENCH},
        **{name: partial(published_runs, data / "agentdojo", name) for name in AGENTDOJO},
        "projects": lambda: projects(data),
        "airline": lambda: airline(data),
        "retail": lambda: retail(data),
        **{name: partial(made_up, service) for name, service in SERVICES.items()},
    }
    return makers[plain]() if plain == name else enciphered(makers[plain]())
