"""A croft turns sheep into knitwear. Shearing, spinning and knitting are tied to certain places,
shearing needs the shears and knitting the needles, and the conversion rates are the same in every
game but never stated. The flock is small and knitting cannot be undone. The game is won the moment
the wanted garments are in the chest."""

import random
import re

PLACES = ["cottage", "pasture", "mill", "shed"]
FLEECE_PER_SHEEP, YARN_PER_FLEECE = 2, 3
YARN_FOR = {"hat": 2, "scarf": 3, "shawl": 5, "jumper": 8}


def tally(items):
    return "[" + "; ".join(f"{name} x{n}" for name, n in items.items() if n) + "]"


def batches(amount, size):
    return max(0, -(-amount // size))


class Game:
    def __init__(self, seed: int):
        rng = random.Random(seed)
        self.goal = {g: rng.randint(1, 3) for g in rng.sample(list(YARN_FOR), rng.randint(1, 2))}
        self.tools = {
            "shears": rng.choice(["shed", "mill", "cottage"]),
            "needles": rng.choice(["shed", "cottage", "mill"]),
        }
        self.bag = {"fleece": 0, "yarn": 0, "shears": 0, "needles": 0}
        self.chest = dict.fromkeys(YARN_FOR, 0)
        self.bag["yarn"] = rng.randrange(sum(YARN_FOR[g] for g in self.goal))
        self.sheep = self.shortfall()[0]
        self.at, self.won = rng.choice(PLACES), False
        self.instruction = f"Fill the winter chest with {tally(self.goal)}."
        self.opening = "\n".join(
            [
                "== The Croft ==",
                f"Goal - {self.instruction}",
                f"Places - {' / '.join(PLACES)} (you: {self.at})",
                f"Pasture - woolly sheep x{self.sheep}",
                "Tools - " + " / ".join(f"{tool} in {place}" for tool, place in self.tools.items()),
                f"Bag - {tally(self.bag)}",
                "Actions - goto:<place> / grab:<tool> / shear:sheep x<n> / spin:fleece x<n> / "
                f"knit:<{'|'.join(YARN_FOR)}> x<n> / info",
            ]
        )

    def shortfall(self):
        """How many sheep are still to be shorn, and how much fleece is still to be spun."""
        yarn = sum(YARN_FOR[g] * max(0, n - self.chest[g]) for g, n in self.goal.items())
        fleece = batches(yarn - self.bag["yarn"], YARN_PER_FLEECE)
        return batches(fleece - self.bag["fleece"], FLEECE_PER_SHEEP), fleece

    def step(self, action: str) -> tuple[str, bool]:
        if self.won:
            return "Winter has come. Rest now.", True
        reply = self.reply(" ".join(action.lower().split()))
        self.won = all(self.chest[g] >= n for g, n in self.goal.items())
        return reply + " The chest is ready for winter!" * self.won, self.won

    def reply(self, text):
        if text == "info":
            return (
                f"At {self.at} / bag {tally(self.bag)} / chest {tally(self.chest)} / "
                f"woolly sheep x{self.sheep}"
            )
        if not (match := re.fullmatch(r"(\w+): ?(\w+)(?: x([1-9][0-9]?))?", text)):
            return "Unrecognised action."
        verb, thing, n = match[1], match[2], int(match[3] or 1)
        if verb == "goto" and not match[3]:
            if thing not in PLACES or thing == self.at:
                return "No path leads there from here."
            self.at = thing
            return f"Now at {thing}."
        if verb == "grab" and not match[3]:
            if self.tools.get(thing) != self.at:
                return f"Can't find {thing} around here."
            del self.tools[thing]
            self.bag[thing] = 1
            return f"(+1 {thing})"
        if (verb, thing) == ("shear", "sheep"):
            if self.at != "pasture":
                return "Not a sheep in sight."
            if not self.bag["shears"]:
                return "With your bare hands? No."
            if n > self.sheep:
                return "Too few sheep still have their wool."
            self.sheep -= n
            self.bag["fleece"] += n * FLEECE_PER_SHEEP
            return f"Clip clip. (+{n * FLEECE_PER_SHEEP} fleece)"
        if (verb, thing) == ("spin", "fleece"):
            if self.at != "mill":
                return "The wheel is at the mill."
            if n > self.bag["fleece"]:
                return "Not enough fleece."
            self.bag["fleece"] -= n
            self.bag["yarn"] += n * YARN_PER_FLEECE
            return f"The wheel hums. (-{n} fleece) (+{n * YARN_PER_FLEECE} yarn)"
        if verb == "knit" and thing in YARN_FOR:
            if self.at not in ("cottage", "mill"):
                return "Fingers too cold. Try the cottage or the mill."
            if not self.bag["needles"]:
                return "Missing tool: needles."
            if (used := n * YARN_FOR[thing]) > self.bag["yarn"]:
                return "The yarn won't stretch that far."
            self.bag["yarn"] -= used
            self.chest[thing] += n
            return f"Knitted and put in the chest. (-{used} yarn) (+{n} {thing})"
        return "That can't be done."

    def next_action(self) -> str:
        sheep, fleece = self.shortfall()
        if self.won or sheep > self.sheep:
            return "info"
        for tool, place in self.tools.items():
            if place == self.at and (tool == "needles" or sheep):
                return f"grab:{tool}"
        if sheep and "shears" in self.tools:
            return f"goto:{self.tools['shears']}"
        if sheep:
            return f"shear:sheep x{sheep}" if self.at == "pasture" else "goto:pasture"
        if fleece:
            return f"spin:fleece x{fleece}" if self.at == "mill" else "goto:mill"
        if "needles" in self.tools:
            return f"goto:{self.tools['needles']}"
        garment = next(g for g, n in self.goal.items() if self.chest[g] < n)
        n = self.goal[garment] - self.chest[garment]
        return f"knit:{garment} x{n}" if self.at in ("cottage", "mill") else "goto:cottage"

    def any_action(self, rng: random.Random) -> str:
        garment = rng.choice(
            [g for g in YARN_FOR if YARN_FOR[g] <= self.bag["yarn"]] or list(YARN_FOR)
        )
        return rng.choices(
            [
                f"goto:{rng.choice(PLACES)}",
                f"grab:{rng.choice(['shears', 'needles'])}",
                f"shear:sheep x{rng.randint(1, 5)}",
                f"spin:fleece x{rng.randint(1, 6)}",
                f"knit:{garment} x{rng.randint(1, 2)}",
                "info",
                rng.choice(["pet:sheep", "goto:village", "spin:yarn x2", "baa", "grab:crook"]),
            ],
            [3, 2, 3, 3, 20 if self.bag["yarn"] > 1 else 2, 1, 1],
        )[0]
