"""Provides an automatic curriculum: difficulty and fault rate follow the policy's success rate."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from maskworld import wire
from maskworld.errors import InvalidRequestError
from maskworld.validation import validated


class Curriculum(gymnasium.Wrapper[str, str, str, str], RecordConstructorArgs):
    """Adjusts the difficulty `level` after every `window` episodes.

    The level rises by `increment` if the success rate reached `target`, and falls if it was under
    half of `target`. Each reset asks for a difficulty of `level`, and for `faults` at a total rate
    of `level * max_fault_rate` per step, in addition to the environment's own steering.
    """

    def __init__(
        self,
        env: gymnasium.Env[str, str],
        *,
        level: float = 0.0,
        target: float = 0.7,
        window: int = 20,
        increment: float = 0.1,
        max_fault_rate: float = 0.2,
        faults: Sequence[wire.FaultKind] = ("timeout", "rate_limit", "server_error"),
    ) -> None:
        shares: dict[str, Any] = {
            "level": level,
            "target": target,
            "increment": increment,
            "max_fault_rate": max_fault_rate,
        }
        if wrong := [name for name, share in shares.items() if not 0 <= share <= 1]:
            raise InvalidRequestError(f"`{wrong[0]}` must be from 0 to 1")
        RecordConstructorArgs.__init__(self, window=window, faults=faults, **shares)
        gymnasium.Wrapper.__init__(self, env)
        self.level = level
        self._target, self._window, self._increment = target, window, increment
        self._max_fault_rate, self._faults = max_fault_rate, faults
        self._outcomes: list[bool] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, wire.Info]:
        options = options or {}
        asked = (self.env.get_wrapper_attr("settings") | options).get("steering")
        steering = validated(wire.Steering, dict(asked or {})).model_dump()
        if rate := self.level * self._max_fault_rate:
            added = ({"kind": kind, "rate": rate / len(self._faults)} for kind in self._faults)
            steering["faults"] = (*steering["faults"], *added)
        options = {"difficulty": self.level} | options | {"steering": steering}
        return self.env.reset(seed=seed, options=options)

    def step(self, action: str) -> tuple[str, SupportsFloat, bool, bool, wire.Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            self._outcomes.append(info["success"])
        if self._outcomes and len(self._outcomes) >= self._window:
            rate = sum(self._outcomes) / len(self._outcomes)
            level = self.level
            if rate >= self._target:
                level += self._increment
            elif rate < self._target / 2:
                level -= self._increment
            self.level = round(min(1.0, max(0.0, level)), 6)
            self._outcomes.clear()
        return observation, reward, terminated, truncated, info
