"""Runs the experiment on five of ScienceWorld's short tasks, over their official splits."""

import itertools
import random
from functools import cached_property, partial

from maskworld_envs.simulators import scienceworld
from maskworld_envs.simulators.simulator import Scenario, Simulator
from playing import Environment, Real
from testbed import Agent, Testbed

FAMILIES = (
    "find-plant",
    "find-animal",
    "find-non-living-thing",
    "lifespan-longest-lived",
    "lifespan-shortest-lived",
)
JAVA_PROCESSES = 2
DETOUR_SHARE = 0.3
MISTAKE_SHARE = 0.15
"""This share of the solution's steps is replaced by a similar action, and never made good."""


class ScienceWorld(Testbed):
    name, simulator, max_steps = "scienceworld", "scienceworld", 30

    def open(self) -> Simulator:
        return scienceworld.ScienceWorld()

    @cached_property
    def true_environment(self) -> Environment:
        return Real(partial(scienceworld.ScienceWorld, solves=False), JAVA_PROCESSES)

    def scenarios(self, split: str, count: int) -> list[Scenario]:
        official = "dev" if split == "validation" else split
        return list(itertools.islice(self.engine.scenarios(official, FAMILIES, seed=0), count))

    def weak_agent(self, start: dict, rng: random.Random) -> Agent:
        for action in start["solution"]:
            while rng.random() < DETOUR_SHARE:
                yield self.engine.random_action(rng)
            is_mistake = rng.random() < MISTAKE_SHARE
            yield self.engine.similar_action(action, rng) if is_mistake else action
        while True:
            yield self.engine.random_action(rng)
