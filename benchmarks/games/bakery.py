"""A baker's ingredients lie in rooms along a corridor. A batch of pastries takes several of them,
and wood for the oven. The task is to have enough pastries on one of two numbered shelves."""

import math
import random
from collections import Counter

ROOMS = ["cellar", "pantry", "kitchen", "shop"]
INGREDIENTS = ["rye flour", "wheat flour", "butter", "sugar", "yeast"]
PASTRIES = ["bagel", "scone", "brioche", "honey cake"]


def listed(stock: Counter) -> str:
    return "; ".join(f"{name} ({count})" for name, count in (+stock).items()) or "empty"


class Game:
    def __init__(self, seed: int) -> None:
        rng = random.Random(seed)
        self.room, self.fire, self.basket = rng.choice(ROOMS), 0, Counter()
        self.stores = {"cellar": Counter(wood=rng.randint(4, 7)), "pantry": Counter()}
        for name in rng.sample(INGREDIENTS, len(INGREDIENTS)):
            self.stores[rng.choice(ROOMS[:2])][name] = rng.randint(6, 9)
        self.recipes = {
            pastry: Counter({name: rng.randint(1, 3) for name in rng.sample(INGREDIENTS, 2)})
            for pastry in rng.sample(PASTRIES, 2)
        }
        self.shelves = {"shelf 1": Counter(), "shelf 2": Counter()}
        self.pastry, self.count = rng.choice(list(self.recipes)), rng.randint(2, 6)
        self.shelf = rng.choice(list(self.shelves))
        self.instruction = f"Stock {self.shelf} with {self.count} {self.pastry}."
        lines = [f"In the {room}: {listed(stock)}" for room, stock in self.stores.items()]
        for pastry, parts in self.recipes.items():
            needs = " + ".join(f"{count} {name}" for name, count in parts.items())
            lines.append(f"Recipe for {pastry} = {needs}")
        self.opening = "\n".join([*lines, f"Location: {self.room}"])

    def step(self, action: str) -> tuple[str, bool]:
        reply = self._answer(*action.partition(" ")[::2])
        return reply, self.shelves[self.shelf][self.pastry] >= self.count

    def _answer(self, verb: str, rest: str) -> str:
        number, _, name = rest.partition(" ")
        if verb in ("east", "west"):
            index = ROOMS.index(self.room) + (1 if verb == "east" else -1)
            if not 0 <= index < len(ROOMS):
                return "A wall is in the way."
            self.room = ROOMS[index]
            return f"Location: {self.room}"
        if verb == "basket":
            return f"Basket: {listed(self.basket)}"
        if verb == "survey":
            return f"In the {self.room}: {listed(self.stores.get(self.room, Counter()))}"
        if verb == "bake" and rest in self.recipes:
            return self._bake(rest)
        if verb in ("fetch", "burn", "shelve") and number.isdecimal() and int(number):
            return getattr(self, f"_{verb}")(int(number), name)
        return "Huh?"

    def _fetch(self, count: int, name: str) -> str:
        store = self.stores.get(self.room, Counter())
        if store[name] < count:
            return f"Sorry, the {self.room} has only {store[name]} {name}."
        store[name] -= count
        self.basket[name] += count
        return f"Fetched. Now in basket: {name} ({self.basket[name]})"

    def _burn(self, count: int, name: str) -> str:
        if self.room != "kitchen":
            return "The oven is elsewhere."
        if name != "wood" or self.basket[name] < count:
            return "Nothing like that to feed the fire with."
        self.basket[name] -= count
        self.fire += count
        return f"The fire is at {self.fire}."

    def _bake(self, pastry: str) -> str:
        if self.room != "kitchen":
            return "The oven is elsewhere."
        if not self.fire:
            return "The oven is cold."
        if missing := self.recipes[pastry] - self.basket:
            return f"More {next(iter(missing))} is needed."
        self.basket = self.basket - self.recipes[pastry] + Counter({pastry: 3})
        self.fire -= 1
        return f"Out come 3 {pastry}."

    def _shelve(self, count: int, rest: str) -> str:
        name, _, shelf = rest.partition(" on ")
        if self.room != "shop" or shelf not in self.shelves:
            return "No such shelf is near."
        if self.basket[name] < count:
            return f"The basket lacks {name}."
        self.basket[name] -= count
        self.shelves[shelf][name] += count
        return f"Arranged {count} {name} on {shelf}."

    def next_action(self) -> str:
        """Return the next step of a solution from here."""
        wanted = self.count - self.shelves[self.shelf][self.pastry]
        batches = math.ceil(max(wanted - self.basket[self.pastry], 0) / 3)
        needs = Counter({name: n * batches for name, n in self.recipes[self.pastry].items()})
        needs["wood"] = max(batches - self.fire, 0)
        errands = [
            (room, f"fetch {count} {name}")
            for name, count in (needs - self.basket).items()
            for room, store in self.stores.items()
            if name in store
        ]
        if errands:
            room, action = min(errands, key=lambda errand: ROOMS.index(errand[0]))
        elif batches:
            room = "kitchen"
            action = f"burn {needs['wood']} wood" if needs["wood"] else f"bake {self.pastry}"
        else:
            room, action = "shop", f"shelve {wanted} {self.pastry} on {self.shelf}"
        way = ROOMS.index(room) - ROOMS.index(self.room)
        return action if not way else "east" if way > 0 else "west"

    def any_action(self, rng: random.Random) -> str:
        name, count = rng.choice([*INGREDIENTS, "wood"]), rng.randint(1, 7)
        pastry, shelf = rng.choice(list(self.recipes)), rng.choice(list(self.shelves))
        planned = self.next_action()
        fewer = " ".join(
            "1" if n == 1 and w.isdecimal() else w for n, w in enumerate(planned.split())
        )
        others = [f"fetch {count} {name}", f"burn {rng.randint(1, 3)} wood", f"bake {pastry}"]
        others += [f"shelve {rng.randint(1, 4)} {pastry} on {shelf}", fewer]
        return rng.choice([*others, "east", "west", "basket", "survey", rng.choice(["hum", "nap"])])
