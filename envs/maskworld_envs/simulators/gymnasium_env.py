"""Wraps any Gymnasium environment whose observations are text, or hold some."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.simulators.simulator import Scenario, Simulator, by_verb, seeded_scenarios
from maskworld_envs.traces.trace import Transition


class GymnasiumEnv(Simulator):
    """A scenario is the seed of a reset.

    Random actions come from `info["admissible_commands"]`, or else from the action space.
    """

    def __init__(self, env_id: str) -> None:
        self.name = f"gym:{env_id}"
        try:
            self._env = gymnasium.make(env_id, disable_env_checker=True)
        except (gymnasium.error.Error, ImportError, ValueError) as error:
            raise InvalidRequestError(f"cannot make {env_id}: {error}") from error
        self._actions = getattr(self._env, "action_space", gymnasium.spaces.Text(20))
        self._numbered = isinstance(self._actions, gymnasium.spaces.Discrete)

    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        return seeded_scenarios(split, seed)

    def start(self, scenario: Scenario) -> dict[str, Any]:
        observation, self._info = self._env.reset(seed=scenario["seed"])
        self._actions.seed(scenario["seed"])
        return {
            "observation": self._text(observation),
            "tools": self._info.get("tools", []),
            "solution": self._info.get("solution"),
        }

    def step(self, action: str) -> Transition:
        observation, reward, terminated, truncated, self._info = self._env.step(
            int(action) if self._numbered else action
        )
        return Transition(
            action=action,
            observation=self._text(observation),
            valid=self._info.get("valid"),
            reward=float(reward),
            done=bool(terminated or truncated),
            admissible_commands=self._info.get("admissible_commands"),
        )

    def random_action(self, rng: random.Random) -> str:
        if commands := self._info.get("admissible_commands"):
            return rng.choice(rng.choice(by_verb(commands)))
        action = self._actions.sample()
        if not self._numbered and not isinstance(action, str):
            raise InvalidRequestError(f"{self.name} takes neither text nor a number as its action")
        return str(action)

    def close(self) -> None:
        self._env.close()

    def _text(self, observation: Any) -> str:
        if isinstance(observation, Mapping):
            fields = {k: v for k, v in observation.items() if not isinstance(v, np.ndarray)}
            if any(isinstance(value, str) for value in fields.values()):
                return json.dumps(fields, ensure_ascii=False, default=str)
        if not isinstance(observation, str):
            raise InvalidRequestError(f"the observations of {self.name} hold no text")
        return observation
