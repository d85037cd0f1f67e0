"""Small text games of quantities and places, on which method `transcript` is tried.

Each module has a class `Game`. Its `step` returns the reply and whether the task is won,
`next_action` is a solver's, and `any_action` is a plausible mistake. A model that had not seen the
method wrote all but the bakery. From `benchmarks/`, each is a simulator, such as `gym:games:rover`.
"""

import importlib
import random
from collections.abc import Iterator

import gymnasium

from maskworld_envs.traces.trace import Trace, Transition

NAMES = ("bakery", "rover", "florist", "theatre", "croft")
MAX_STEPS = 30


def new_game(name: str, seed: int):
    return importlib.import_module(f"games.{name}").Game(seed)


def logs_of(name: str, episodes: int) -> Iterator[Trace]:
    """Yield episodes of a solver that acts at random in a fifth to a half of its steps."""
    for seed in range(episodes):
        game, rng = new_game(name, seed), random.Random(f"noise {seed}")
        yield Trace(
            id=str(seed),
            scenario={"seed": seed},
            instruction=game.instruction,
            observation=game.opening,
            steps=play(game, rng, noise=rng.uniform(0.2, 0.5)),
        )


def play(game, rng: random.Random, noise: float) -> list[Transition]:
    steps = []
    while len(steps) < MAX_STEPS and not (steps and steps[-1].done):
        action = game.any_action(rng) if rng.random() < noise else game.next_action()
        reply, won = game.step(action)
        steps.append(Transition(action=action, observation=reply, reward=won, done=won))
    return steps


class GameEnv(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Text(10_000)

    def __init__(self, name: str) -> None:
        self._name = name

    def reset(self, *, seed=None, options=None):
        self._game = new_game(self._name, seed)
        return self._game.opening, {}

    def step(self, action):
        reply, won = self._game.step(action)
        return reply, float(won), won, False, {}


for _name in NAMES:
    gymnasium.register(_name, GameEnv, kwargs={"name": _name}, disable_env_checker=True)
