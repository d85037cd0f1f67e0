"""Runs the experiment in ALFWorld.

The real engine takes ten steps a second. So the logs and RL in the true environment use the
household's rules, which give the same text but for `help`. Only the final test uses the engine.
"""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from maskworld_envs import Conditions
from maskworld_envs.household import Household, catalog
from maskworld_envs.household.document import kind_of
from maskworld_envs.household.importer import find_games, import_game
from maskworld_envs.household.templates import HELP
from maskworld_envs.simulators import alfworld
from maskworld_envs.simulators.own_world import OwnWorld
from maskworld_envs.simulators.simulator import Scenario, Simulator
from maskworld_envs.traces.trace import Transition
from playing import Environment, Episode, Real, Reply
from searcher import NAME, Searcher
from testbed import Agent, Testbed

WORLD = Household()
GAMES_AT_ONCE = 28
STRICT = Conditions(strict=True, has_model=False)
RANDOM_SHARE = 0.7
"""This share of the weak agent's actions are random ones, which the rules accept."""
SLIP_SHARE = 0.15
"""This share name a wrong thing, and are mostly refused."""


class ALFWorld(Testbed):
    name, simulator, max_steps = "alfworld", "household", 50

    def __init__(self, games: Path, use_engine: bool) -> None:
        self._games, self._use_engine = games, use_engine
        if use_engine:
            alfworld.require_alfworld()

    def open(self) -> Simulator:
        return OwnWorld(WORLD)

    @property
    def test_environment(self) -> Environment:
        return Real(EngineWithLoggedHelp, GAMES_AT_ONCE) if self._use_engine else GamesUnderRules()

    def scenarios(self, split: str, count: int) -> list[Scenario]:
        if split == "test":
            return [{"game": str(path)} for path, _ in find_games(self._games)][:count]
        generated = "train" if split == "train" else "test"
        return [{"seed": seed, "split": generated} for seed in range(count)]

    def weak_agent(self, start: dict, rng: random.Random) -> Agent:
        searcher = Searcher(start["task"].goal, start["observation"], rng)
        while True:
            action, luck = searcher.next_action(), rng.random()
            if luck < RANDOM_SHARE:
                action = self.engine.random_action(rng)
            elif luck < RANDOM_SHARE + SLIP_SHARE and (names := re.findall(NAME, action)):
                action = action.replace(rng.choice(names), rng.choice(searcher.names))
            searcher.observe(action, (yield action))

    def is_real_win(self, episode: Episode, scenario: Scenario) -> bool:
        """Replay the actions under the rules, in the room that the model invented."""
        task = WORLD.generate(**scenario)
        house = WORLD.start(task.model_copy(update={"state": shown_room(episode)}))
        for action, _ in episode.exchanges:
            house = WORLD.prepare(house, action, STRICT).after
            if WORLD.success(house):
                return True
        return False


class EngineWithLoggedHelp(alfworld.ALFWorld):
    """This is the real engine, with the logs' reply to `help`.

    Imitation asks for help as often as the weak agent did, so a new wording might handicap it.
    """

    def step(self, action: str) -> Transition:
        step = super().step(action)
        return step.model_copy(update={"observation": HELP}) if action == "help" else step


class GamesUnderRules:
    """This plays ALFWorld's game files under the household's rules."""

    capacity = GAMES_AT_ONCE

    def reset(self, tasks: Sequence[Scenario]) -> list[str]:
        self._houses = [WORLD.start(import_game(Path(t["game"]), t["game"])) for t in tasks]
        return list(map(WORLD.opening, self._houses))

    def step(self, actions: dict[int, str]) -> list[Reply]:
        replies = []
        for number, action in actions.items():
            turn = WORLD.prepare(self._houses[number], action, STRICT)
            self._houses[number], won = turn.after, WORLD.success(turn.after)
            replies.append(Reply(turn.rules_text, won, over=won))
        return replies


def shown_room(episode: Episode) -> dict:
    """Return a room in which each place holds what it held when it was first looked into."""
    places, doors, contents = re.findall(NAME, episode.opening), {}, {}
    for _, seen in episode.exchanges:
        if view := re.search(rf"On the ({NAME}), you|The ({NAME}) is (open|closed)", seen):
            doors.setdefault(place := view[1] or view[2], view[3])
            if view[3] != "closed":
                contents.setdefault(place, re.findall(NAME, seen.partition("you see")[2]))
    holders = defaultdict(list)
    for place in places:
        for item in set(contents.get(place, ())) - set(places):
            holders[item].append(place)
    return {
        "receptacles": [
            {"name": place, "location": number, "door": doors.get(place)}
            for number, place in enumerate(places, 1)
        ],
        "objects": [
            {"name": item, "inside": inside, "traits": catalog.traits_of(kind_of(item))}
            for item, inside in holders.items()
        ],
        "accepts": {kind: list(kinds) for kind, kinds in catalog.ACCEPTS.items()},
    }
