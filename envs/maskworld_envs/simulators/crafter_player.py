"""Plays Crafter for demonstrations. It sees the whole map, and knows the game's recipes."""

import random
from collections.abc import Collection
from typing import Any

from maskworld_envs.simulators.crafter_map import MOVES, Map

_ORES = ("stone", "coal", "iron", "diamond")
_FOES = ("zombie", "skeleton")
_REMEDIES = {"drink": "water", "food": "cow"}
_STOCK = {"tree": ("wood", 7), "stone": ("stone", 7), "coal": ("coal", 2), "iron": ("iron", 2)}
_STOCK_UP_WITHIN = 2
_CURIOUS_WITHIN = 6
_DUSK = 0.5


class Player:
    """A scripted expert. Its private methods return None if they have no action to offer."""

    def __init__(self, world: Any, body: Any, rng: random.Random) -> None:
        from crafter import constants

        self.map = Map(world, body)
        self._world, self._body, self._rng, self._game = world, body, rng, constants
        self._tried: set[tuple[str, int]] = set()
        self._urgent_need: str | None = None
        wishes = [f"make_{tool}" for tool in constants.make] + ["place_stone", "place_plant"]
        tiers = {"wood": 0, "plant": 2.5, "stone": 1, "iron": 2}
        self._achievement_order = sorted(
            wishes, key=lambda w: tiers[w.split("_")[1]] + 1.3 * rng.random()
        )

    def next_action(self) -> str:
        """Deal with danger, hunger, curiosity, supplies or achievements, in that order."""
        done = self._body.achievements
        wish = next((wish for wish in self._achievement_order if not done[wish]), None)
        action = self._escape() or self._feed() or self._try_hard_ores() or self._stock_up()
        action = action or (self._perform(wish) if wish else self._get("diamond"))
        return action or self.wander(self._rng)

    def experiment(self, rng: random.Random) -> str:
        """Return a random action, possible or not, or the expert's action if in danger.

        Near a table or a furnace, the random action is mostly a recipe.
        """
        is_frail = min(self._body.inventory[need] for need in ("health", *_REMEDIES)) <= 3
        if urgent := self.next_action() if is_frail else self._escape():
            return urgent
        actions = [a for a in self._game.actions if a not in MOVES and a != "sleep"]
        recipes = [action for action in actions if action.startswith("make")]
        at_bench = {"table", "furnace"} & set(self.map.nearby) and rng.random() < 0.8
        action = rng.choice(recipes if at_bench else actions)
        return "noop" if self._would_waste(action) and rng.random() < 0.85 else action

    def wander(self, rng: random.Random) -> str:
        return rng.choice(self.map.safe_moves() or ["noop"])

    def _escape(self) -> str | None:
        """Fight an adjacent enemy, or take shelter at night or when tired."""
        stock = self._body.inventory
        if fight := self._strike(_FOES, 1):
            return fight
        wants_shelter = self._world.daylight < _DUSK or stock["energy"] <= 1
        if wants_shelter and stock["wood_pickaxe"]:
            action = self.map.into_shelter(self._clearable())
            if action != "place_stone" or stock["stone"]:
                return "sleep" if action == "noop" and stock["energy"] < 9 else action
        return None

    def _feed(self) -> str | None:
        """Eat or drink what is near, and go looking for more when a level is low."""
        stock = self._body.inventory
        if snack := self._strike([cure for need, cure in _REMEDIES.items() if stock[need] < 7], 3):
            return snack
        if self._urgent_need is None or stock[self._urgent_need] >= 8:
            self._urgent_need = next((need for need in _REMEDIES if stock[need] <= 3), None)
        return self._strike([_REMEDIES[self._urgent_need]]) if self._urgent_need else None

    def _try_hard_ores(self) -> str | None:
        """Try nearby ores that are too hard, once per new tool, so that logs show refusals."""
        tools = sum(n > 0 for item, n in self._body.inventory.items() if item in self._game.make)
        hard = (ore for ore in _ORES if not self._can_collect(ore))
        untried = [ore for ore in hard if (ore, tools) not in self._tried]
        if self.map.facing in untried:
            self._tried.add((self.map.facing, tools))
        return self._strike(untried, _CURIOUS_WITHIN)

    def _stock_up(self) -> str | None:
        """Collect a material that is short and close at hand."""
        short = (s for s, (item, n) in _STOCK.items() if self._body.inventory[item] < n)
        return self._strike(
            [source for source in short if self._can_collect(source)], _STOCK_UP_WITHIN
        )

    def _get(self, item: str) -> str | None:
        """Return the next action towards having an item, making any tool that it needs first."""
        if item in self._game.make:
            return self._perform(f"make_{item}")
        source, rule = next((s, r) for s, r in self._game.collect.items() if item in r["receive"])
        tool = self._lacking(rule["require"])
        return self._get(tool) if tool else self._strike([source])

    def _perform(self, action: str) -> str | None:
        """Return the next action towards a `make_` or `place_` action, meeting its needs first."""
        verb, _, name = action.partition("_")
        rule = getattr(self._game, verb)[name]
        benches = [bench for bench in rule.get("nearby", ()) if bench not in self.map.nearby]
        amounts = dict(rule["uses"])
        for bench in benches:
            for item, count in self._game.place[bench]["uses"].items():
                amounts[item] = amounts.get(item, 0) + count
        if item := self._lacking(amounts):
            return self._get(item)
        if benches:
            return self._perform(f"place_{benches[0]}")
        if verb == "make" or self.map.facing in rule["where"]:
            return action
        return self.wander(self._rng) if self._rng.random() < 0.5 else self._towards(rule["where"])

    def _would_waste(self, action: str) -> bool:
        """Return whether the action would spend materials on something that is already achieved."""
        verb, _, name = action.partition("_")
        if verb not in ("place", "make") or not self._body.achievements[action]:
            return False
        rule, facing = getattr(self._game, verb)[name], self.map.facing
        return not self._lacking(rule["uses"]) and facing in rule.get("where", [facing])

    def _strike(self, kinds: Collection[str], within: int = 10**6) -> str | None:
        """Use `do` on a thing of these kinds if the player faces one, or else move towards one."""
        return "do" if self.map.facing in kinds else self._towards(kinds, within) if kinds else None

    def _towards(self, kinds: Collection[str], within: int = 10**6) -> str | None:
        return self.map.towards(
            lambda place: self.map.seen(place) in kinds, within, self._clearable()
        )

    def _clearable(self) -> list[str]:
        return [source for source in _STOCK if self._can_collect(source)]

    def _can_collect(self, source: str) -> bool:
        return not self._lacking(self._game.collect[source]["require"])

    def _lacking(self, amounts: dict[str, int]) -> str | None:
        """Return the first item of which the player has less than this amount."""
        return next((item for item, n in amounts.items() if self._body.inventory[item] < n), None)
