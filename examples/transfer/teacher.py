"""Writes demonstrations with a scripted agent that has to search the room for objects."""

import random

from maskworld import Steering
from maskworld_envs import Conditions
from maskworld_envs.household import Household
from maskworld_envs.household.document import kind_of
from maskworld_envs.household.rules import TREATMENTS
from scoring import MAX_STEPS

Demonstration = list[tuple[str, list[str], str]]
"""A demonstration lists each step's observation, admissible commands and action."""

WORLD = Household()
DIFFICULTY = 0.7
"""All training tasks have this difficulty. It is above the default, so long searches are common."""


def demonstrate(seed: int, steering: Steering) -> Demonstration:
    teacher = Teacher(seed, steering)
    teacher.solve()
    return teacher.steps


class Teacher:
    """The teacher knows which kinds of place can hold an object, and tries those at random."""

    def __init__(self, seed: int, steering: Steering) -> None:
        task = WORLD.generate(seed, difficulty=DIFFICULTY)
        self.seed, self.steering, self.rng = seed, steering, random.Random(seed)
        self.goal, self.accepts = task.goal, task.state["accepts"]
        self.places = [place["name"] for place in task.state["receptacles"]]
        self.state = WORLD.start(task)
        self.observation = WORLD.opening(self.state)
        self.commands = WORLD.hints(self.state, opening=False)["admissible_commands"]
        self.steps: Demonstration = []
        self.searched: dict[str, list[str]] = {}  # This maps each place to the commands it offered.

    def solve(self) -> None:
        goal, target = self.goal, None
        for _ in range(2 if goal["type"] == "place_two" else 1):
            if not (take := self.find(f"take {goal['object']} ", goal["object"], but_not=target)):
                return
            thing = take.removeprefix("take ").partition(" from ")[0]
            if goal["type"] == "examine":
                self.find(f"use {goal['target']} ", goal["target"])
                return
            if goal["type"] in TREATMENTS:
                appliance = self.first(TREATMENTS[goal["type"]][1])
                self.do(f"go to {appliance}")
                self.do(f"{goal['type']} {thing} with {appliance}")
            self.enter(target := self.first(goal["target"]))
            self.do(f"move {thing} to {target}")

    def find(self, start: str, kind: str, but_not: str | None = None) -> str | None:
        """Search until a command that begins with `start` is admissible, and carry it out."""
        while True:
            for place, offered in self.searched.items():
                if place != but_not and (found := [c for c in offered if c.startswith(start)]):
                    offered.remove(found[0])
                    self.do(f"go to {place}")
                    self.do(found[0])
                    return found[0]
            left = [place for place in self.places if place not in (*self.searched, but_not)]
            if not left:
                return None
            likely = [place for place in left if kind in self.accepts[kind_of(place)]]
            self.enter(place := self.rng.choice(likely or left))
            self.searched[place] = list(self.commands)

    def enter(self, place: str) -> None:
        self.do(f"go to {place}")
        self.do(f"open {place}")

    def do(self, action: str) -> None:
        """Take the action, unless it is inadmissible (like opening a table) or the game is over."""
        number = len(self.steps) + 1
        if action not in self.commands or number > MAX_STEPS or WORLD.success(self.state):
            return
        self.steps.append((self.observation, self.commands, action))
        turn = WORLD.prepare(self.state, action, Conditions(self.seed, number, self.steering))
        self.state, self.observation = turn.after, turn.rules_text
        self.commands = WORLD.hints(self.state, opening=False)["admissible_commands"]

    def first(self, kind: str) -> str:
        return min(place for place in self.places if kind_of(place) == kind)
