"""Explores a world, by mixing a task's solution with repeated and random calls."""

import json
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from maskworld.wire import Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.tools.naming import singular
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.schemas.invention import invent
from maskworld_envs.tools.schemas.normalising import Schema
from maskworld_envs.tools.spec.models import Authenticate, Finish, Login
from maskworld_envs.tools.state import ToolState
from maskworld_envs.tools.turns import ToolTurn
from maskworld_envs.tools.world import ToolWorld

_SOLUTION_RATE = 0.35
_REPEAT_RATE = 0.08
_LOGIN_FIRST_RATE = 0.9
_TOKEN_REUSE_RATE = 0.96
_VALUE_REUSE_RATE = 0.85


def explore(world: ToolWorld, task: Task, steps: int, seed: int) -> Iterator[tuple[ToolState, str]]:
    """Yield each state with the action to take in it. Only the last one can end the episode."""
    return ((state, action) for state, action, _ in explored_turns(world, task, steps, seed))


def explored_turns(
    world: ToolWorld, task: Task, steps: int, seed: int
) -> Iterator[tuple[ToolState, str, ToolTurn]]:
    """Yield what `explore` does, together with each action's turn under the rules."""
    rng, state = random.Random(f"explore/{seed}"), world.start(task)
    tools = world.spec.tools
    finishing = {
        name for name, tool in tools.items() if any(isinstance(s, Finish) for s in tool.steps)
    }
    solution = [ToolCall(**json.loads(action)) for action in task.solution or []]
    plan = [call for call in solution if call.name in tools.keys() - finishing]
    last = None
    for remaining in reversed(range(steps)):
        roll = rng.random()
        if remaining == 0 and solution:
            call = solution[-1]
        elif plan and roll < _SOLUTION_RATE:
            call = plan.pop(0)
        elif last and roll > 1 - _REPEAT_RATE:
            call = last  # A repeat is the commonest cause of `duplicate` and `wrong_state`.
        else:
            call = guess_call(
                world, state, rng.choice(sorted(set(tools) - finishing or finishing)), rng
            )
        turn = world.prepare(state, str(call), Conditions())
        yield state, str(call), turn
        state, last = turn.after, call


def guess_call(world: ToolWorld, state: ToolState, name: str, rng: random.Random) -> ToolCall:
    """Return a random call of the tool `name`. Most arguments are values that the state holds."""
    steps = world.spec.tools[name].steps
    realms = [step.realm for step in steps if isinstance(step, Authenticate)]
    tokens = [token for token, (realm, *_) in state.sessions.items() if realm in realms]
    if realms and not tokens and rng.random() < _LOGIN_FIRST_RATE:
        for other, tool in world.spec.tools.items():
            if any(isinstance(step, Login) and step.realm in realms for step in tool.steps):
                return guess_call(world, state, other, rng)

    schema = world.signatures[name].input
    names = {*schema["properties"], *(field.rpartition("_")[2] for field in schema["properties"])}
    known = _values_by_name(state, names | {"title", "name"})
    known["token"] = tokens + known["token"]
    for step in steps:
        if isinstance(step, Login) and (accounts := list(state.records[step.login].values())):
            fitting = [account for account in accounts if step.realm in account.values()]
            known |= {field: [value] for field, value in rng.choice(fitting or accounts).items()}
    known["query"] = [str(text).split(" ")[0] for text in known["title"] + known["name"]]

    def argument(field: str, schema: Schema) -> Any:
        pool = known[field] or known[field.rpartition("_")[2]]
        reuse_rate = _TOKEN_REUSE_RATE if field == "token" else _VALUE_REUSE_RATE
        if pool and "enum" not in schema and rng.random() < reuse_rate:
            return rng.choice(pool)
        value = invent(schema, field, rng)
        if schema.get("type") in ("integer", "number"):
            return value * rng.choice((1, 4))  # Large amounts reach limits and balances.
        return value

    wanted = [
        f for f in schema["properties"] if f in schema.get("required", []) or rng.random() < 0.5
    ]
    return ToolCall(name, {field: argument(field, schema["properties"][field]) for field in wanted})


def _values_by_name(state: ToolState, names: set[str]) -> defaultdict[str, list[Any]]:
    """Collect the records' values under those names. A song's `id` is also a `song_id`."""
    found: defaultdict[str, list[Any]] = defaultdict(list)
    for collection, records in state.records.items():
        prefix = f"{singular(collection)}_"
        prefixed = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
        for record in records.values():
            for field, value in record.items():
                if field in names:
                    found[field].append(value)
                if field in prefixed:
                    found[prefix + field].append(value)
    return found
