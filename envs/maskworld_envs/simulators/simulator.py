"""Defines what recording and replay need from a simulator, which is a real environment."""

import importlib.util
import itertools
import random
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.traces.trace import Transition

Scenario = dict[str, Any]
_TRIES_FOR_A_VERB = 20


class Simulator(ABC):
    """A real environment that plays one episode at a time."""

    name: str
    default_max_steps = 100

    @abstractmethod
    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        """Yield the split's scenarios in a seeded order. `only` names task families."""

    @abstractmethod
    def start(self, scenario: Scenario) -> dict[str, Any]:
        """Start an episode, and return the fields of its `Trace` that are known before any step."""

    @abstractmethod
    def step(self, action: str) -> Transition:
        """Take one action. A step wins if it ends the episode with a positive reward."""

    @abstractmethod
    def random_action(self, rng: random.Random) -> str:
        """Return a random action that makes sense in the current state."""

    def similar_action(self, action: str, rng: random.Random) -> str:
        """Return a random action in place of `action`, with the same verb if one turns up."""
        verb = action.partition(" ")[0]
        for _ in range(_TRIES_FOR_A_VERB):
            other = self.random_action(rng)
            if other != action and other.partition(" ")[0] == verb:
                break
        return other

    def expert_action(self) -> str | None:
        """Return an expert's next action, for a stochastic game that has no fixed solution."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release the simulator's resources. Most simulators hold none."""

    def wins(self, scenario: Scenario, actions: Sequence[str]) -> bool:
        """Play the actions from the scenario's start, and return whether they win."""
        self.start(scenario)
        steps = map(self.step, actions)
        return next((step.reward > 0 for step in steps if step.done), False)


def require(module: str, remedy: str) -> None:
    """Raise an error that gives the remedy, unless the module is installed."""
    if importlib.util.find_spec(module) is None:
        raise InvalidRequestError(f"this needs the real simulator: {remedy}")


def seeded_scenarios(split: Split, seed: int) -> Iterator[Scenario]:
    """Yield endless scenarios that are only a seed: even for training, and odd for tests."""
    first = seed * 10**6 + (1 if split == "test" else 0)
    return ({"seed": number} for number in itertools.count(first, 2))


def by_verb(actions: Iterable[str]) -> list[list[str]]:
    """Group actions by verb for stratified sampling, since some verbs have far more forms."""
    groups = defaultdict(list)
    for action in sorted(actions):
        groups[action.partition(" ")[0]].append(action)
    return list(groups.values())


def chosen(families: Sequence[str], only: Sequence[str]) -> list[str]:
    """Return the families that `only` names, ignoring case, or all of them if it is empty."""
    by_name = {family.lower(): family for family in families}
    if unknown := [name for name in only if name.lower() not in by_name]:
        raise InvalidRequestError(f"no family `{unknown[0]}`; there are: {', '.join(families)}")
    return [by_name[name.lower()] for name in only] or list(families)
