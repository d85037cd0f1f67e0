"""Wraps a maskworld world that has rules as a simulator, so that it can be recorded."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.world import World
from maskworld_envs.simulators.simulator import Scenario, Simulator, by_verb
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.exploring import guess_call
from maskworld_envs.traces.trace import Transition


class OwnWorld(Simulator):
    def __init__(self, world: World[Any]) -> None:
        if not world.has_rules:
            raise InvalidRequestError(
                f"`{world.name}` has no rules to record; play it, then use `record episodes`"
            )
        self.name, self._world = world.name, world

    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        return ({"seed": number, "split": split} for number in itertools.count(seed * 10**6))

    def start(self, scenario: Scenario) -> dict[str, Any]:
        self._task = task = self._world.generate(scenario["seed"], split=scenario["split"])
        self._state, self._steps = self._world.start(task), 0
        return {
            "group": f"{self.name}/{task.id}",
            "instruction": task.instruction,
            "observation": self._world.opening(self._state),
            "tools": self._world.hints(self._state, opening=True).get("tools", []),
            "solution": task.solution,
            "task": task,
        }

    def step(self, action: str) -> Transition:
        world, self._steps = self._world, self._steps + 1
        turn = world.prepare(self._state, action, Conditions(step=self._steps))
        outcome = world.resolve(turn, turn.rules_text)
        self._state = outcome.state
        return Transition(
            action=action,
            observation=outcome.observation,
            valid=outcome.valid,
            reward=float(world.success(self._state)),
            done=world.finished(self._state),
        )

    def random_action(self, rng: random.Random) -> str:
        world = self._world
        if isinstance(world, ToolWorld):
            return str(guess_call(world, self._state, rng.choice(sorted(world.signatures)), rng))
        commands = world.hints(self._state, opening=False).get("admissible_commands")
        return rng.choice(rng.choice(by_verb(commands or self._task.solution or [""])))
