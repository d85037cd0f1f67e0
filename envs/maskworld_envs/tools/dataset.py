"""Generates the small tool model's training data, from a given world and from random tools.

The model sees every name as a placeholder, so users' worlds differ for it only in shape: the number
and kind of their conditions, and the size of their replies. The random tools vary those.
"""

import random
from collections.abc import Iterator
from typing import Any, get_args

from maskworld_envs.core.steering import training_conditions
from maskworld_envs.tools.exploring import explore
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.models import RefusalCode, Spec
from maskworld_envs.tools.turns import ToolTurn
from maskworld_envs.tools.world import ToolWorld

_VERBS = ("created", "updated", "deleted", "sent", "added", "removed")


def training_turns(world: ToolWorld, seed: int) -> Iterator[ToolTurn]:
    """Yield the turns of one exploring episode in `world`, and then a call of each random tool."""
    rng = random.Random(f"practice/{seed}")
    task = world.generate(seed, difficulty=rng.random())
    for step, (state, action) in enumerate(explore(world, task, 40, seed), start=1):
        yield world.prepare(state, action, training_conditions(seed, step))

    tools = {f"tool_{number}": _random_tool(rng) for number in range(24)}
    spec = {"version": 2, "name": "made_up", "collections": {"things": {"records": [{"id": 1}]}}}
    made_up = ToolWorld(Spec.model_validate(spec | {"tools": tools}))
    state = made_up.start(made_up.generate(seed))
    for step, name in enumerate(tools, start=100):
        yield made_up.prepare(state, str(ToolCall(name, {})), training_conditions(seed, step))


def _random_tool(rng: random.Random) -> dict[str, Any]:
    count = rng.choice((0, 0, 1, 2, 3, 4, 6, 9))
    # Most conditions hold, so that the one that fails can be anywhere.
    steps = [_condition(rng, holds=rng.random() > 0.7 / count) for _ in range(count)]
    tool: dict[str, Any] = {"steps": steps, "plain": rng.random() < 0.5}
    if rng.random() < 0.5:
        tool["summary"] = {"verb": rng.choice(_VERBS), "about": f"thing {rng.randrange(9)}"}
    if rng.random() < 0.12:
        return tool | {"reply": rng.choice(("'text'", 7, _value(rng, listed=True), [], {}))}
    size = rng.choice((0, 0, 1, 1, 2, 3, 4, 6, rng.randint(7, 20)))
    reply = {f"field_{n}": _value(rng, listed=rng.random() < 0.6 / (size + 1)) for n in range(size)}
    message = {"message": "string"} if not reply or rng.random() < 0.6 else {}
    return tool | {"reply": reply, "output": {field: {} for field in reply} | message}


def _value(rng: random.Random, *, listed: bool) -> Any:
    # Equal values share a placeholder, so the model must see some.
    spread = rng.choice((2, 1000, 1000))
    if listed:
        return [rng.randrange(spread) for _ in range(rng.choice((1, 2, 3, 5, rng.randint(6, 20))))]
    return rng.randrange(spread)


def _condition(rng: random.Random, *, holds: bool) -> dict[str, Any]:
    """Return a random step that refuses the call unless `holds`."""
    told = {"about": f"thing {rng.randrange(9)}"}
    told |= {"error": f"exact words {rng.randrange(99)}"} if rng.random() < 0.15 else {}
    roll = rng.random()
    if roll < 0.15:
        return told | {"get": "things", "key": 1 if holds else 0}
    if roll < 0.2:
        return told | {"create": "things", "values": {"id": rng.randrange(2, 9999) if holds else 1}}
    a, b = rng.sample(range(rng.choice((3, 99))), 2)
    low, high = sorted((a, b))
    true, false = rng.choice(
        (
            (f"{a} == {a}", f"{a} == {rng.choice((b, 'null'))}"),
            (f"{a} != {rng.choice((b, 'null'))}", f"{a} != {a}"),
            (f"{low} < {high}", f"{high} < {rng.choice((low, high))}"),
            (f"{low} <= {rng.choice((low, high))}", f"{high} <= {low}"),
            (f"{high} > {low}", f"{low} > {rng.choice((low, high))}"),
            (f"{high} >= {rng.choice((low, high))}", f"{low} >= {high}"),
            (f"{a} in [{a}]", f"{a} in [{b}]"),
            (f"{a} not in [{b}]", f"{a} not in [{a}]"),
            (f"[{a}]", "[]"),
            ("not []", f"not [{a}]"),
        )
    )
    return told | {"require": true if holds else false, "code": rng.choice(get_args(RefusalCode))}
