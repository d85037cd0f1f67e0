"""Defines a scripted household agent that recovers from any mistake that is forced on it."""

import random
import re

from maskworld_envs.household import catalog
from maskworld_envs.household.document import kind_of
from maskworld_envs.household.rules import TREATMENTS

NAME = r"[a-z]+ \d+"


class Searcher:
    """This agent knows which kinds of place can hold an object, and reads only the observations."""

    def __init__(self, goal: dict, opening: str, rng: random.Random) -> None:
        self._goal, self._places = goal, re.findall(NAME, opening)
        rng.shuffle(self._places)
        self._target = self._first(goal["target"])
        self._contents: dict[str, list[str]] = {}
        self._closed, self._treated = set(), set()
        self._here = self._held = None

    @property
    def names(self) -> list[str]:
        return [*self._places, *(item for items in self._contents.values() for item in items)]

    def next_action(self) -> str:
        goal, held = self._goal, self._held
        if not held:
            return self._find(goal["object"], "take {item} from {place}")
        if kind_of(held) != goal["object"]:
            fits = (p for p in (self._here, *self._places) if self._fits(kind_of(held), p))
            return self._inside(place := next(fits, self._here), f"move {held} to {place}")
        if goal["type"] == "examine":
            return self._find(goal["target"], "use {item}")
        if goal["type"] in TREATMENTS and held not in self._treated:
            place = self._first(TREATMENTS[goal["type"]][1])
            return (
                f"{goal['type']} {held} with {place}" if place == self._here else f"go to {place}"
            )
        return self._inside(self._target, f"move {held} to {self._target}")

    def observe(self, action: str, observation: str) -> None:
        verb, names = action.split()[0], re.findall(NAME, action)
        if observation == "Nothing happens." or not names:
            return
        if verb == "go":
            self._here = names[0]
        if verb == "close" or "is closed" in observation:
            self._closed.add(names[0])
        elif verb in ("go", "open"):
            self._closed.discard(names[0])
            self._contents[names[0]] = re.findall(NAME, observation.partition("you see")[2])
        elif verb == "take":
            self._held = names[0]
            self._contents[names[1]] = [
                n for n in self._contents.get(names[1], []) if n != names[0]
            ]
        elif verb == "move":
            self._held = None
            self._contents.setdefault(names[1], []).append(names[0])
        elif verb == self._goal["type"]:
            self._treated.add(names[0])

    def _find(self, kind: str, action: str) -> str:
        """Search for a thing of this kind, and then do `action` to it."""
        is_delivery = self._goal["type"] == "place_two"
        for place, items in self._contents.items():
            for item in items:
                if kind_of(item) == kind and not (is_delivery and place == self._target):
                    return self._inside(place, action.format(item=item, place=place))
        left = [place for place in self._places if place not in self._contents]
        left.sort(key=lambda place: (place != self._here, not self._fits(kind, place)))
        return self._inside(left[0], "look") if left else "look"

    def _inside(self, place: str, action: str) -> str:
        """Return `action`, or else the next step towards reaching into the place."""
        if place != self._here:
            return f"go to {place}"
        return f"open {place}" if place in self._closed else action

    def _first(self, kind: str) -> str | None:
        return min((place for place in self._places if kind_of(place) == kind), default=None)

    @staticmethod
    def _fits(kind: str, place: str) -> bool:
        return kind in catalog.ACCEPTS[kind_of(place)]
