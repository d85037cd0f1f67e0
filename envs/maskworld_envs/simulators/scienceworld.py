"""Runs the real ScienceWorld, which needs Java."""

import itertools
import os
import random
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.simulators.simulator import Scenario, Simulator, by_verb, chosen, require
from maskworld_envs.traces.trace import Transition

# Taken at random, these end the task, or leave the rest of its solution with nothing to act on.
_DERAILING = ("focus on", "reset", "go ", "teleport")


class ScienceWorld(Simulator):
    name = "scienceworld"

    def __init__(self) -> None:
        require("scienceworld", "install maskworld's `scienceworld` extra")
        if not shutil.which("java"):
            raise InvalidRequestError("ScienceWorld needs Java, and `java` is not on the path")
        from scienceworld import ScienceWorldEnv

        os.environ.setdefault("JAVA_TOOL_OPTIONS", "-Xmx512m")  # The JVM would take gigabytes.
        self._env = ScienceWorldEnv()
        self._options: dict[str, list[list[str]]] = {}

    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        """Take the task families in turn, each over its official split of variations."""
        rounds = []
        for family in chosen(self._env.get_task_names(), only):
            self._env.load(family)
            variations = list(getattr(self._env, f"get_variations_{split}")())
            random.Random(seed).shuffle(variations)
            rounds.append(zip(itertools.repeat(family), itertools.cycle(variations)))
        for turns in itertools.cycle(rounds):
            family, variation = next(turns)
            yield {"task": family, "variation": variation, "simplifications": ""}

    def start(self, scenario: Scenario) -> dict[str, Any]:
        family, variation = scenario["task"], scenario["variation"]
        self._env.load(family, variation, scenario["simplifications"], generateGoldPath=True)
        self._options.clear()
        opening = self.step("look around")
        return {
            "group": f"{family}/{variation}",
            "instruction": self._env.get_task_description(),
            "observation": opening.observation,
            "state": opening.state,
            "solution": list(self._env.get_gold_action_sequence()),
        }

    def step(self, action: str) -> Transition:
        # ScienceWorld's own `step` also lists every valid action, which takes most of the time.
        server = self._env.server
        observation, score = server.step(action), server.getScore()
        return Transition(
            action=action,
            observation=observation,
            state={"look": self._env.look(), "inventory": self._env.inventory()},
            reward=float(score >= 1),
            done=server.getCompleted() or not 0 <= score < 1,
        )

    def random_action(self, rng: random.Random) -> str:
        room = self._env.look().partition("\n")[0]
        if room not in self._options:
            valid = self._env.get_valid_action_object_combinations()
            harmless = [action for action in valid if not action.startswith(_DERAILING)]
            self._options[room] = by_verb(harmless or ["look around"])
        return rng.choice(rng.choice(self._options[room]))

    def close(self) -> None:
        self._env.close()
        self._env.close = lambda: None  # Its destructor would close it again, and fail.
