"""Measures the CPU time of the costliest tool calls that fit in 100,000 characters.

    python benchmarks/costly_calls.py

It fails if one takes more than 0.2 s.
"""

import json
import sys
import time
from functools import partial
from pathlib import Path

from maskworld import Task
from maskworld_envs import Conditions
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.spec.models import Spec

MAX_SECONDS = 0.2
RETAIL = Path(__file__).parent.parent / "examples" / "retail.yaml"


def case(world: ToolWorld, records: dict, tool: str, arguments: dict) -> tuple:
    task = Task(id="t", world=world.name, instruction="", state={"records": records}, goal={})
    action = json.dumps({"name": tool, "arguments": arguments}, separators=(",", ":"))
    return world, world.start(task), action


def retail(ids: list[str]) -> tuple:
    order = {"order_id": "o", "status": "pending", "items": [{"item_id": "1"}]}
    arguments = {"order_id": "o", "item_ids": ids, "new_item_ids": [], "payment_method_id": "c"}
    world = ToolWorld.load(RETAIL)
    return case(world, {"orders": [order]}, "modify_pending_order_items", arguments)


def made_up(tool: dict, **arguments: object) -> tuple:
    tools = {"t": {"input": {name: {} for name in arguments}} | tool}
    spec = {"version": 2, "name": "w", "collections": {"things": {}}, "tools": tools}
    things = [{"id": number, "title": "abc"} for number in range(50)]
    return case(ToolWorld(Spec.model_validate(spec)), {"things": things}, "t", arguments)


def repeating_expression(expression: str) -> tuple:
    reply = f"len([{expression} for y in args.xs for x in args.xs])"
    return made_up({"reply": reply}, xs=list(range(4000)), text="a" * 40_000)


def repeating_step(step: dict) -> tuple:
    return made_up({"steps": [step | {"each": "args.xs"}]}, xs=list(range(18_000)))


def validating(schema: dict, value: object) -> tuple:
    return made_up({"input": {"value": schema}}, value=value)


def echoing(items: dict, values: list) -> tuple:
    return made_up({"reply": "args.xs", "output": {"type": "array", "items": items}}, xs=values)


NEEDLE = "args.text[:600] + 'b' + args.text[:600 + x % 2]"
EXPRESSIONS = {
    "arithmetic": "x * 2 + x / 3",
    "membership": "x in args.xs",
    "substring": f"{NEEDLE} in args.text[:2400]",
    "f-string": "f'{x}'",
    "calculate": "calculate('1 + 2 * ' + str(x))",
    "count": f"count(args.text[:2400], {NEEDLE})",
    "replace": "replace(args.text[x:], 'a', 'b')",
    "zip": "zip(args.xs[x:], args.xs)",
    "range": "range(x)",
    **{name: f"{name}(args.xs[x:])" for name in ("join", "max", "sorted", "str", "sum", "unique")},
}
STEPS = {
    "get": {"get": "things", "key": "item % 50"},
    "find": {"find": "things", "query": "'abc'", "sort": "title"},
    "require": {"require": "item >= 0", "error": "{item}"},
    "create": {"create": "things"},
    "update": {"update": "things[0]", "set": {"field_{item}": "item"}},
    "login": {"login": "things", "where": "true"},
    "doubling": {"let": {"args": "[args, args]"}},
}
CASES = {
    "retail": partial(retail, ["1"] * 18_000),
    **{name: partial(repeating_expression, source) for name, source in EXPRESSIONS.items()},
    **{name: partial(repeating_step, step) for name, step in STEPS.items()},
    "exponential pattern": partial(validating, {"pattern": "^(a|aa)+$"}, "a" * 60 + "!"),
    "quadratic pattern": partial(validating, {"pattern": r"\w+@\w+\.x"}, "a" * 90_000 + "@"),
    "union": partial(validating, {"items": {"anyOf": ["null", "string", "integer"]}}, [1] * 5000),
    "enum": partial(validating, {"items": {"enum": list(range(300))}}, [299] * 9000),
    "long reply": partial(echoing, {"type": "integer"}, [1] * 20_000),
    "invented fields": partial(echoing, {"properties": {"name": "string"}}, [{}] * 3000),
}

if __name__ == "__main__":
    slowest = 0.0
    for name, build in CASES.items():
        world, state, action = build()
        start = time.process_time()
        world.prepare(state, action, Conditions())
        seconds = time.process_time() - start
        slowest = max(slowest, seconds)
        print(f"{name:20} {seconds:.3f} s")
    sys.exit(slowest > MAX_SECONDS)
