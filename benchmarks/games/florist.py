"""A florist has an order to fill and a thin purse. Two sellers ask different prices for stems,
the opening says what goes into each arrangement, arranging is done at the shop, and the order
must be handed over at the customer's door. Nothing is refunded, so waste can sink the order."""

import random
import re
from itertools import product

FLOWERS = ["roses", "tulips", "irises", "daisies", "peonies", "ferns"]
PIECES = {"bouquet": "bouquets", "wreath": "wreaths", "garland": "garlands", "posy": "posies"}
SELLERS = ["market", "nursery"]


def money(pence):
    return f"£{pence // 100}.{pence % 100:02d}"


def named(n, thing):
    one = {"irises": "iris", "daisies": "daisy", "peonies": "peony"}.get(thing, thing[:-1])
    if thing in PIECES:
        return f"{n} {thing if n == 1 else PIECES[thing]}"
    return f"{n} {one if n == 1 else thing}"


class Game:
    def __init__(self, seed: int):
        rng = random.Random(seed)
        self.flowers, pieces = rng.sample(FLOWERS, 3), rng.sample(list(PIECES), 2)
        self.recipes = {
            p: {f: rng.randint(2, 4) for f in rng.sample(self.flowers, 2)} for p in pieces
        }
        self.order = {p: rng.randint(1, 3) for p in pieces[: rng.randint(1, 2)]}
        self.prices = {s: {f: 10 * rng.randint(4, 19) for f in self.flowers} for s in SELLERS}
        self.venue = rng.choice(["chapel", "hotel", "theatre", "town hall"])
        self.places = ["shop", *SELLERS, self.venue]
        self.at, self.have, self.won = "shop", dict.fromkeys(self.flowers + pieces, 0), False
        least = sum(n * min(self.prices[s][f] for s in SELLERS) for f, n in self.short().items())
        self.purse = least + 20 * rng.randint(1, 6)
        wanted = " and ".join(named(n, p) for p, n in self.order.items())
        self.instruction = f"Deliver {wanted} to the {self.venue}."
        lines = [f"Morning! You're in your flower shop with {money(self.purse)} and no stems."]
        for piece, parts in self.recipes.items():
            lines.append(f"* A {piece} takes {' + '.join(named(n, f) for f, n in parts.items())}")
        lines += [f"* {self.board(s)}" for s in SELLERS]
        self.opening = "\n".join(
            [
                *lines,
                self.instruction,
                "You can say: walk to the <place>, buy <n> <flowers>, "
                "arrange <n> <pieces> (in the shop), check basket, ask prices, deliver the order.",
            ]
        )

    def board(self, seller):
        prices = ", ".join(f"{f} {money(p)}" for f, p in self.prices[seller].items())
        return f"Per stem at the {seller}: {prices}"

    def unmade(self):
        return {p: n - self.have[p] for p, n in self.order.items() if n > self.have[p]}

    def short(self):
        gaps = {
            f: sum(n * self.recipes[p].get(f, 0) for p, n in self.unmade().items()) - self.have[f]
            for f in self.flowers
        }
        return {f: n for f, n in gaps.items() if n > 0}

    def step(self, action: str) -> tuple[str, bool]:
        return ("You've shut for the day." if self.won else self.reply(action)), self.won

    def reply(self, action):
        text = " ".join(action.lower().split())
        if text == "check basket":
            items = ", ".join(named(n, x) for x, n in self.have.items() if n) or "nothing yet"
            return f"In your basket: {items}. In your purse: {money(self.purse)}."
        if text == "ask prices":
            return self.board(self.at) + "." if self.at in SELLERS else "Nobody's selling here."
        if text == "deliver the order":
            if self.at != self.venue:
                return "Your customer isn't here."
            self.won = not self.unmade()
            return '"Oh, how lovely! Thank you!"' if self.won else '"That\'s not all we ordered."'
        if match := re.fullmatch(r"walk to (?:the )?(.+)", text):
            if match[1] not in self.places:
                return "You don't know the way there."
            if match[1] == self.at:
                return "But that's where you are!"
            self.at = match[1]
            return f"A short stroll brings you to the {self.at}."
        if not (match := re.fullmatch(r"(buy|arrange) ([1-9][0-9]?) (\w+)", text)):
            return "Sorry, what was that?"
        n = int(match[2])
        thing = next((x for x in self.have if match[3] in (named(1, x)[2:], named(2, x)[2:])), None)
        if match[1] == "buy":
            if self.at not in SELLERS:
                return "Nobody's selling here."
            if thing not in self.flowers:
                return '"Don\'t stock those, love."'
            if (cost := n * self.prices[self.at][thing]) > self.purse:
                return f"That comes to {money(cost)}, which is more than you've got."
            self.purse -= cost
            self.have[thing] += n
            return f"You pay {money(cost)} for {named(n, thing)}, leaving {money(self.purse)}."
        if thing not in self.recipes:
            return "That's not something you're making today."
        if self.at != "shop":
            return "Your twine and workbench are back at the shop."
        for flower, each in self.recipes[thing].items():
            if self.have[flower] < n * each:
                return f"You'd run out of {flower} before you finished."
        for flower, each in self.recipes[thing].items():
            self.have[flower] -= n * each
        self.have[thing] += n
        return f"Snip, twist, tie: {named(n, thing)} ready to go."

    def next_action(self) -> str:
        if short := self.short():
            plans = [
                (len(set(plan) - {self.at}), cost, plan)
                for plan in product(SELLERS, repeat=len(short))
                if (
                    cost := sum(
                        self.prices[s][f] * short[f] for s, f in zip(plan, short, strict=False)
                    )
                )
                <= self.purse
            ]
            if not plans:
                return "check basket"
            plan = min(plans)[2]
            here = [f for s, f in zip(plan, short, strict=False) if s == self.at]
            return f"buy {named(short[here[0]], here[0])}" if here else f"walk to the {plan[0]}"
        for piece, n in self.unmade().items():
            return f"arrange {named(n, piece)}" if self.at == "shop" else "walk to the shop"
        return "deliver the order" if self.at == self.venue else f"walk to the {self.venue}"

    def any_action(self, rng: random.Random) -> str:
        return rng.choices(
            [
                f"walk to the {rng.choice(self.places)}",
                f"buy {named(rng.randint(1, 9), rng.choice(self.flowers * 3 + FLOWERS))}",
                f"arrange {named(rng.randint(1, 3), rng.choice(list(self.recipes)))}",
                "deliver the order",
                "check basket",
                "ask prices",
                rng.choice(["haggle", "smell the roses", "walk to the pub", "buy some flowers"]),
            ],
            [4, 12, 3, 1, 2, 1, 1],
        )[0]
