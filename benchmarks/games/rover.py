"""A Mars rover ferries samples to its lander. Driving drains a battery that can be charged only
at the lander, the sample bin is small, and the return rocket launches only once the lander holds
what was asked for. A rover that strays too far on a low battery is stranded for good."""

import random
import re
from collections import deque

SITES = ["crater", "ridge", "dunes", "delta", "mesa", "canyon"]
SAMPLES = ["basalt", "ice", "clay", "gypsum", "olivine"]


def table(items):
    return " ".join(f"{name}={n}" for name, n in items.items() if n) or "none"


class Game:
    def __init__(self, seed: int):
        rng = random.Random(seed)
        sites, self.kinds = rng.sample(SITES, 3), rng.sample(SAMPLES, 3)
        self.km = {
            "lander": 0,
            **dict(zip(sites, rng.sample([-5, -4, -3, -2, 2, 3, 4, 5], 3), strict=False)),
        }
        self.capacity = rng.randint(5, 9)
        self.need = {kind: rng.randint(2, 5) for kind in self.kinds[:2]}
        self.stock = {site: dict.fromkeys(self.kinds, 0) for site in self.km}
        self.source = dict(zip(self.kinds, sites, strict=False))
        for kind, site in self.source.items():
            self.stock[site][kind] = self.need.get(kind, 3) + rng.randint(0, 4)
        self.full = self.battery = rng.choice([65, 70, 75, 80])
        self.at, self.bin, self.won = "lander", dict.fromkeys(self.kinds, 0), False
        wanted = " and ".join(f"{n} kg {kind}" for kind, n in self.need.items())
        self.instruction = f"Get at least {wanted} into the lander, then launch."
        survey = [f"  {s} @ km {self.km[s] + 5}: {table(self.stock[s])}" for s in sorted(self.km)]
        self.opening = "\n".join(
            [
                f"ROVER LINK UP. pos=lander battery={self.full}Wh bin=0/{self.capacity}kg",
                "SURVEY (one track, driving costs 5Wh per km):",
                *survey,
                "CMDS: drive SITE | load KG SAMPLE | unload KG SAMPLE | charge | status | launch",
                f"MISSION: {self.instruction}",
            ]
        )

    def cost(self, a, b):
        return 5 * abs(self.km[a] - self.km[b])

    def step(self, action: str) -> tuple[str, bool]:
        return ("LINK CLOSED." if self.won else self.reply(action)), self.won

    def reply(self, action):
        text = " ".join(action.lower().split())
        if text == "status":
            return (
                f"pos={self.at} battery={self.battery}Wh bin[{table(self.bin)}] "
                f"here[{table(self.stock[self.at])}]"
            )
        if text in ("charge", "launch") and self.at != "lander":
            return "ERR 12: lander umbilical not connected"
        if text == "charge":
            if self.battery == self.full:
                return "NOP: battery already full"
            self.battery = self.full
            return f"OK charged. battery={self.battery}Wh"
        if text == "launch":
            self.won = all(self.stock["lander"][k] >= n for k, n in self.need.items())
            return "LIFTOFF. Samples are Earthbound." if self.won else "HOLD: payload incomplete"
        if match := re.fullmatch(r"drive (\w+)", text):
            site = match[1]
            if site not in self.km:
                return "ERR 20: waypoint unknown"
            if site == self.at:
                return "NOP: already at waypoint"
            if (cost := self.cost(self.at, site)) > self.battery:
                return f"ERR 21: route needs {cost}Wh, have {self.battery}Wh"
            self.at, self.battery = site, self.battery - cost
            return f"OK pos={site} battery={self.battery}Wh"
        if match := re.fullmatch(r"(load|unload) ([1-9][0-9]{0,2}) (\w+)", text):
            verb, n, kind = match[1], int(match[2]), match[3]
            here = self.stock[self.at]
            giver, taker = (here, self.bin) if verb == "load" else (self.bin, here)
            if giver.get(kind, 0) < n:
                return f"ERR 30: insufficient {kind} " + ("on site" if giver is here else "in bin")
            if verb == "load" and sum(self.bin.values()) + n > self.capacity:
                return f"ERR 31: bin limit {self.capacity}kg exceeded"
            giver[kind] -= n
            taker[kind] += n
            return f"OK {verb}ed {n}kg {kind}. bin={sum(self.bin.values())}/{self.capacity}kg"
        return "ERR 01: bad command"

    def next_action(self) -> str:
        """Search breadth first over (place, battery, bin, what each place holds)."""
        places = list(self.km)
        ground = tuple(self.stock[p][k] for p in places for k in self.kinds)
        queue = deque([((self.at, self.battery, tuple(self.bin.values()), ground), None)])
        need, seen = [self.need.get(k, 0) for k in self.kinds], set()
        while queue:
            (at, battery, held, ground), first = queue.popleft()
            if at == "lander" and all(have >= n for have, n in zip(ground, need, strict=False)):
                return first or "launch"
            moves = [
                (f"drive {p}", (p, battery - self.cost(at, p), held, ground))
                for p in places
                if p != at and self.cost(at, p) + self.cost(p, "lander") <= battery
            ]
            if at == "lander":
                moves.append(("charge", (at, self.full, held, ground)))
            for i, kind in enumerate(self.kinds):
                j, short = 3 * places.index(at) + i, max(0, need[i] - ground[i])
                if at == "lander" or held[i] > short:
                    n = -held[i] if at == "lander" else short - held[i]
                else:
                    n = min(short - held[i], ground[j], self.capacity - sum(held))
                if n:
                    after = (
                        at,
                        battery,
                        (*held[:i], held[i] + n, *held[i + 1 :]),
                        (*ground[:j], ground[j] - n, *ground[j + 1 :]),
                    )
                    moves.append((f"{'load' if n > 0 else 'unload'} {abs(n)} {kind}", after))
            for command, state in moves:
                if state not in seen:
                    seen.add(state)
                    queue.append((state, first or command))
        return "status"

    def any_action(self, rng: random.Random) -> str:
        local = [k for k, n in self.stock[self.at].items() if n]
        kind = rng.choice(local if local and rng.random() < 0.6 else self.kinds)
        drive = f"drive {rng.choice(list(self.km))}"
        return rng.choices(
            [
                drive,
                f"load {rng.randint(1, 8)} {kind}",
                f"unload {rng.randint(1, 5)} {kind}",
                "charge",
                "launch",
                "status",
                f"drive {rng.choice(SITES)}",
                rng.choice(["ping", "load all", "take selfie", f"drill {kind}"]),
            ],
            [8, 5, 3, 1, 1, 2, 1, 1],
        )[0]
