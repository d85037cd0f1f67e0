"""Runs the experiment in TextCraft. No logged or trained task has the goal of a test task."""

import itertools
import random
import re
import zlib
from collections import Counter

from maskworld_envs.simulators.gymnasium_env import GymnasiumEnv
from maskworld_envs.simulators.simulator import Scenario, Simulator
from testbed import Agent, Testbed

ENVIRONMENT = "examples.textcraft_env:TextCraft-v0"
SPLITS = ["test", "test", "validation", *["train"] * 7]
"""A goal's hash picks its split from this list."""
MISTAKE_SHARE = 0.85
MAX_DEPTH = 6

Recipe = tuple[int, dict[str, int]]
"""A recipe holds how many it makes, and how many it takes of each ingredient."""


class TextCraft(Testbed):
    name, simulator, max_steps = "textcraft", f"gym:{ENVIRONMENT}", 20

    def open(self) -> Simulator:
        return GymnasiumEnv(ENVIRONMENT)

    def scenarios(self, split: str, count: int) -> list[Scenario]:
        def is_in_split(scenario: Scenario) -> bool:
            goal = goal_of(self.engine.start(scenario)["observation"])
            return SPLITS[zlib.crc32(goal.encode()) % len(SPLITS)] == split

        rng = random.Random(split)
        drawn = ({"seed": rng.randrange(10**9)} for _ in itertools.count())
        return list(itertools.islice(filter(is_in_split, drawn), count))

    def weak_agent(self, start: dict, rng: random.Random) -> Agent:
        crafter = Crafter(start["observation"])
        while True:
            action = crafter.mistake(rng) if rng.random() < MISTAKE_SHARE else crafter.next_action()
            crafter.observe(action, (yield action))


def goal_of(opening: str) -> str:
    return re.search(r"Goal: craft (.*)\.", opening)[1]


def amounts(text: str) -> dict[str, int]:
    return {name: int(count) for count, name in re.findall(r"(\d+) ([^,]+)", text)}


class Crafter:
    """This agent works backwards from the goal, through the recipes that the opening lists."""

    def __init__(self, opening: str) -> None:
        self._goal, self._held = goal_of(opening), Counter()
        self._recipes: dict[str, Recipe] = {}
        for count, item, ingredients in re.findall(r"craft (\d+) (.*) using (.*)", opening):
            self._recipes.setdefault(item, (int(count), amounts(ingredients)))

    def next_action(self) -> str:
        item, needed = self._goal, 1
        for _ in range(MAX_DEPTH):
            if item not in self._recipes:
                break
            ingredients = self._ingredients(item)
            lacking = [name for name, count in ingredients.items() if self._held[name] < count]
            if not lacking:
                return self._craft(item, ingredients)
            item, needed = lacking[0], ingredients[lacking[0]]
        return f"get {needed - self._held[item]} {item}"

    def mistake(self, rng: random.Random) -> str:
        item = rng.choice(list(self._recipes))
        ingredients = self._ingredients(item)
        name, count = rng.choice(list(ingredients.items()))
        miscounted = re.sub(r"\d+(?!.*\d)", str(rng.randint(1, 4)), self.next_action())
        return rng.choice(
            [
                "inventory",
                miscounted,
                self._craft(self._goal, self._ingredients(self._goal)),
                self._craft(item, ingredients),
                f"get {count} {name}",
                f"get 1 {rng.choice([item, self._goal])}",
            ]
        )

    def observe(self, action: str, observation: str) -> None:
        if observation.startswith(("Got", "Crafted")):
            gained, _, spent = action.partition(" using ")
            self._held.update(amounts(gained))
            self._held.subtract(amounts(spent))

    def _ingredients(self, item: str) -> dict[str, int]:
        """Return a recipe's ingredients, with a special name in place of one such as `planks`."""

        def special(name: str) -> str:
            others = (other for other in self._recipes if other.endswith(f" {name}"))
            is_general = re.search("[^s]s$", name) and name not in self._recipes
            return next(others, name) if is_general else name

        return {special(name): count for name, count in self._recipes[item][1].items()}

    def _craft(self, item: str, ingredients: dict[str, int]) -> str:
        listed = ", ".join(f"{count} {name}" for name, count in ingredients.items())
        return f"craft {self._recipes[item][0]} {item} using {listed}"
