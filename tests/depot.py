"""A small world of places with stock, a load limit, unstated recipes and many ways to refuse."""

import random
from collections import Counter

from maskworld_envs.traces.trace import Trace, Transition

GOODS = ["log", "stone", "rope", "nail", "brick", "hide"]
PLACES = ["forest", "quarry", "barn", "dock", "mill"]
RECIPES = {"crate": Counter(log=2, nail=1), "oven": Counter(brick=3, stone=1)}
MAX_LOAD = 8


def listed(stock):
    *others, last = [f"{n} {good}{'s' * (n > 1)}" for good, n in sorted((+stock).items())] or [""]
    return f"{', '.join(others)} and {last}" if others else last or "nothing"


class Depot:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.at, self.target, self.bag = rng.choice(PLACES), rng.choice(PLACES), Counter()
        self.wanted = Counter({rng.choice(GOODS): rng.randint(2, 5)})
        self.stocks = {place: Counter() for place in PLACES}
        for good in GOODS:
            for place in rng.sample([place for place in PLACES if place != self.target], 2):
                self.stocks[place][good] = rng.randint(3, 7)
        stocks = (f"The {place} holds {listed(stock)}." for place, stock in self.stocks.items())
        goal = f"Bring {listed(self.wanted)} to the {self.target}."
        self.opening = "\n".join([f"You stand in the {self.at}.", *stocks, goal])

    def step(self, action):
        valid, reply = self._answer(*action.split())
        won = self.wanted <= self.stocks[self.target]
        return Transition(action=action, observation=reply, valid=valid, reward=won, done=won)

    def _answer(self, verb, *rest):
        if verb == "bag":
            return True, f"You carry {listed(self.bag)}."
        if verb == "walk":
            if rest[-1] == self.at:
                return False, "You are there already."
            self.at = rest[-1]
            return True, f"You reach the {self.at}."
        if verb == "build":
            if not RECIPES[rest[0]] <= self.bag:
                return False, f"You lack the parts for the {rest[0]}."
            self.bag = self.bag - RECIPES[rest[0]] + Counter(rest)
            return True, f"You finish the {rest[0]}."
        return self._move(verb, Counter({rest[1]: int(rest[0])}))

    def _move(self, verb, goods):
        here = self.stocks[self.at]
        source, sink = (here, self.bag) if verb == "take" else (self.bag, here)
        if not goods <= source:
            return False, "There is less here." if verb == "take" else f"Show me {listed(goods)}!"
        if verb == "take" and (self.bag + goods).total() > MAX_LOAD:
            return False, "That is too heavy."
        source -= goods
        sink += goods
        return True, f"You {'pick up' if verb == 'take' else 'put down'} {listed(goods)}."

    def best_action(self):
        [(good, count)] = (self.wanted - self.stocks[self.target]).items()
        if self.bag[good] >= count:
            return f"drop {count} {good}" if self.at == self.target else f"walk to {self.target}"
        sources = [p for p in PLACES if p != self.target and self.stocks[p][good]] or PLACES
        if self.at not in sources:
            return f"walk to {sources[0]}"
        return f"take {max(min(count - self.bag[good], self.stocks[self.at][good]), 1)} {good}"

    def any_action(self, rng):
        good = rng.choice([*self.stocks[self.at], *self.bag, rng.choice(GOODS)])
        take, drop = (f"{verb} {rng.randint(1, 4)} {good}" for verb in ("take", "drop"))
        walk, build = f"walk to {rng.choice(PLACES)}", f"build {rng.choice(list(RECIPES))}"
        return rng.choice(["bag", "bag", take, take, take, drop, walk, build])


def depot_logs(seeds, *, flags=False):
    for seed in seeds:
        depot, rng, steps = Depot(seed), random.Random(-seed), []
        while len(steps) < 25 and not (steps and steps[-1].done):
            action = depot.any_action(rng) if rng.random() < 0.7 else depot.best_action()
            steps.append(depot.step(action))
        steps = steps if flags else [step.model_copy(update={"valid": None}) for step in steps]
        yield Trace(id=str(seed), observation=depot.opening, steps=steps)
