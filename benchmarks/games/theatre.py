"""A stagehand must set the stage before the curtain goes up. Props lie in backstage rooms whose
contents are seen only on entering; one room is locked and its key lies in another. Only so many
props can be carried at once, each room off stage takes a match to light, and the matches can run
out. All numbers are written out in words, as in a parser game."""

import random
import re

WORDS = [
    *("no", "one", "two", "three", "four", "five", "six"),
    *("seven", "eight", "nine", "ten", "eleven", "twelve"),
]
PROPS = ["lantern", "goblet", "sword", "mask", "cushion", "scroll"]
ROOMS = ["wardrobe", "green room", "workshop", "loft", "cellar"]


def count(n, prop):
    return "the key" if prop == "key" else f"{WORDS[n]} {prop}{'s' * (n != 1)}"


def prose(items):
    parts = [count(n, prop) for prop, n in items.items() if n] or ["nothing"]
    return parts[0] if len(parts) == 1 else ", ".join(parts[:-1]) + " and " + parts[-1]


class Game:
    def __init__(self, seed: int):
        rng = random.Random(seed)
        rooms, self.props = rng.sample(ROOMS, 3), rng.sample(PROPS, 3)
        self.arms = rng.randint(4, 7)
        self.need = {prop: rng.randint(1, 4) for prop in self.props[:2]}
        self.held = dict.fromkeys([*sorted(self.props), "key"], 0)
        self.rooms = {room: dict(self.held) for room in ["stage", *sorted(rooms)]}
        for prop in self.props:
            self.rooms[rng.choice(rooms)][prop] = self.need.get(prop, 2) + rng.randint(0, 3)
        self.locked = rooms[0]
        self.rooms[rng.choice(rooms[1:])]["key"] = 1
        self.at, self.won = "stage", False
        visits = {r for r in rooms if any(self.rooms[r][p] for p in self.need)}
        self.matches = len(visits) + (self.locked in visits) + 1
        self.instruction = f"Leave exactly {prose(self.need)} on the stage, and raise the curtain."
        a, b, c = sorted(rooms)
        self.opening = (
            f"The house is filling and you stand on a bare stage. Passages join it to the {a}, the "
            f"{b} and the {c}; the {self.locked} is kept locked. You can manage {WORDS[self.arms]} "
            f"props at a time. Entering any room but the stage uses up a match, and you have "
            f"{WORDS[self.matches]}. {self.instruction} Other kinds of prop will not be noticed. "
            "(Try ENTER, PICK UP, SET DOWN, UNLOCK, LOOK, INVENTORY or RAISE CURTAIN.)"
        )

    def step(self, action: str) -> tuple[str, bool]:
        return ("The play has begun." if self.won else self.reply(action)), self.won

    def reply(self, action):
        text = " ".join(word for word in action.lower().split() if word != "the")
        here, left = self.rooms[self.at], WORDS[self.matches] if self.matches else "none"
        if text == "look":
            return f"Looking about the {self.at}, you find {prose(here)}."
        if text == "inventory":
            return f"You are carrying {prose(self.held)}. Of matches you have {left}."
        if text == "raise curtain":
            if self.at != "stage":
                return "The rope is out of reach from here."
            self.won = all(here[prop] == n for prop, n in self.need.items())
            return (
                "The curtain rises, and the audience falls silent."
                if self.won
                else "The stage manager catches your arm and shakes her head at the set."
            )
        if match := re.fullmatch(r"(enter|unlock) (.+)", text):
            verb, room = match.groups()
            if room not in self.rooms:
                return "This theatre has no such room."
            if verb == "unlock":
                if room != self.locked:
                    return "It is not locked."
                if not self.held["key"]:
                    return "You have nothing to unlock it with."
                self.locked = None
                return f"The key grates, and the way to the {room} stands open."
            if room in (self.at, self.locked):
                return "You are there already." if room == self.at else "The door will not budge."
            if room != "stage" and not self.matches:
                return "Without a match you dare not go in."
            self.at, self.matches = room, self.matches - (room != "stage")
            return f"You slip through to the {room}. There you find {prose(self.rooms[room])}."
        if match := re.fullmatch(r"(pick up|set down) (?:(\w+) )?(\w+?)s?", text):
            verb, word, prop = match[1], match[2] or "one", match[3]
            if word not in WORDS[1:]:
                return "Say how many, in words."
            n, taking = WORDS.index(word), verb == "pick up"
            giver, taker = (here, self.held) if taking else (self.held, here)
            if not giver.get(prop):
                return "You see no such thing." if taking else "You are not holding any."
            if giver[prop] < n:
                return "There are not so many as that."
            if taking and prop != "key" and n + sum(self.held[p] for p in self.props) > self.arms:
                return "Your arms would never hold it all."
            giver[prop] -= n
            taker[prop] += n
            return f"You {'gather up' if taking else 'carefully lay down'} {count(n, prop)}."
        return "That is not in the script."

    def next_action(self) -> str:
        here, free = self.rooms[self.at], self.arms - sum(self.held[p] for p in self.props)
        gap = {p: self.need.get(p, 0) - self.rooms["stage"][p] for p in self.props}
        fetch = {p: gap[p] - self.held[p] for p in self.need if gap[p] > self.held[p]}
        ready = [p for p in self.need if gap[p] > 0 and self.held[p]]
        excess = [p for p in self.need if gap[p] < 0]
        if self.at == "stage":
            for p in ready:
                return f"set down {count(min(gap[p], self.held[p]), p)}"
            if excess and free:
                return f"pick up {count(min(free, -gap[excess[0]]), excess[0])}"
        if not (fetch or ready or excess):
            return "raise curtain" if self.at == "stage" else "enter stage"
        for p in self.props:
            spare = self.held[p] - (max(0, gap[p]) if p in self.need else 0)
            if spare > 0 and free < sum(fetch.values()) - sum(gap[q] for q in excess):
                if self.at != "stage" or p not in self.need:
                    return f"set down {count(spare, p)}"
                if not fetch:
                    return f"enter {next(r for r in self.rooms if r not in ('stage', self.locked))}"
        barred = self.locked and any(self.rooms[self.locked][p] for p in fetch)
        if barred and self.held["key"]:
            return f"unlock {self.locked}"
        if barred and here["key"]:
            return "pick up the key"
        fits = [p for p in fetch if fetch[p] <= free or not ready]
        for p in fits:
            if self.at != "stage" and here[p] and free:
                return f"pick up {count(min(fetch[p], here[p], free), p)}"
        if barred and fits:
            return f"enter {next(r for r in self.rooms if self.rooms[r]['key'])}"
        for room in list(self.rooms)[1:]:
            if any(self.rooms[room][p] for p in fits):
                return f"enter {room}"
        return "enter stage"

    def any_action(self, rng: random.Random) -> str:
        def some(items):
            known = [p for p, n in items.items() if n and rng.random() < 0.8]
            return count(rng.randint(1, 4), rng.choice(known or [*self.props, "key"]))

        room = rng.choice(list(self.rooms))
        return rng.choices(
            [
                f"enter {room}",
                f"pick up {some(self.rooms[self.at])}",
                f"set down {some(self.held)}",
                f"unlock {room}",
                "look",
                "inventory",
                "raise curtain",
                rng.choice(["xyzzy", "take a bow", "enter foyer", "pick up 2 masks"]),
            ],
            [14, 5, 3, 1, 2, 1, 1, 1],
        )[0]
