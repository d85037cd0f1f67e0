"""Defines what the experiment needs from each real environment, and records the weak agent."""

import random
from abc import ABC, abstractmethod
from collections.abc import Generator
from functools import cached_property

from maskworld_envs.simulators.simulator import Scenario, Simulator
from maskworld_envs.traces.trace import Trace, Transition
from playing import Environment, Episode, Real, opening_in

SIMULATORS_AT_ONCE = 64

Agent = Generator[str, str, None]
"""An agent yields an action, and is sent its observation."""


class Testbed(ABC):
    name: str
    simulator: str
    """This is the value of `learn --simulator`."""
    max_steps: int

    @abstractmethod
    def open(self) -> Simulator: ...

    @abstractmethod
    def scenarios(self, split: str, count: int) -> list[Scenario]:
        """Return tasks of the split `train`, `validation` or `test`. No two splits share one."""

    @abstractmethod
    def weak_agent(self, start: dict, rng: random.Random) -> Agent:
        """Play in `engine`, with enough mistakes to win 20 to 40% of the tasks."""

    @cached_property
    def engine(self) -> Simulator:
        return self.open()

    @cached_property
    def true_environment(self) -> Environment:
        return Real(self.open, SIMULATORS_AT_ONCE)

    @property
    def test_environment(self) -> Environment:
        return self.true_environment

    def is_real_win(self, episode: Episode, scenario: Scenario) -> bool:
        """Return whether the real environment pays for what won in the learned one."""
        return self.engine.wins(scenario, [action for action, _ in episode.exchanges])

    def record(self, scenario: Scenario, number: int) -> Trace:
        """Log one episode of the weak agent, with nothing but its text and its reward."""
        start, steps = self.engine.start(scenario), []
        agent, observation = self.weak_agent(start, random.Random(number)), None
        while len(steps) < self.max_steps and not (steps and steps[-1].done):
            step = self.engine.step(agent.send(observation))
            observation = step.observation
            steps.append(
                Transition(
                    action=step.action, observation=observation, reward=step.reward, done=step.done
                )
            )
        return Trace(
            id=f"{self.name}-{number}",
            group=start.get("group"),
            scenario=scenario,
            instruction=start.get("instruction", ""),
            observation=opening_in(start),
            steps=steps,
        )
