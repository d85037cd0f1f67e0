"""Runs the real ALFWorld, on its own game files or on generated household tasks."""

import itertools
import json
import random
import re
import sys
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from maskworld.files import read_text
from maskworld.wire import Split, Task
from maskworld_envs.household import Household
from maskworld_envs.household.document import Goal, Room, kind_of
from maskworld_envs.household.importer import (
    MARK_PREDICATES,
    TRAIT_PREDICATES,
    find_games,
    import_game,
)
from maskworld_envs.household.rules import TREATMENTS
from maskworld_envs.household.state import build_house
from maskworld_envs.simulators.simulator import Scenario, Simulator, by_verb, require
from maskworld_envs.traces.trace import Transition


class RealStep(NamedTuple):
    """What ALFWorld returns from a reset or a step. Unlike a `Transition`, it has no action."""

    observation: str
    won: bool
    admissible_commands: list[str]


def require_alfworld() -> None:
    require("alfworld", "install maskworld's `alfworld` extra")


class RealGame:
    """One ALFWorld game, run with the installed release's PDDL domain and grammar.

    A game file embeds its own copies of both, but those may come from an older release.
    """

    def __init__(self, problem: str, instruction: str) -> None:
        require_alfworld()
        import textworld
        from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
        from textworld.envs.pddl import PddlEnv

        data = resources.files("alfworld") / "data"
        grammar = (data / "alfred.twl2").read_text()
        game = {
            "pddl_domain": (data / "alfred.pddl").read_text(),
            "grammar": re.sub(r"UNKNOWN GOAL\.?", lambda _: json.dumps(instruction)[1:-1], grammar),
            "pddl_problem": problem,
        }
        self._env = AlfredDemangler(PddlEnv(textworld.EnvInfos(admissible_commands=True)))
        arguments = sys.argv  # TextWorld's planner overwrites `sys.argv`.
        self._env.load(game)
        self.opening = _real_step(self._env.reset())
        sys.argv = arguments

    @classmethod
    def from_file(cls, path: Path, task: Task) -> "RealGame":
        return cls(json.loads(read_text(path))["pddl_problem"], task.instruction)

    @classmethod
    def from_task(cls, task: Task) -> "RealGame":
        return cls(write_problem(task), task.instruction)

    def step(self, action: str) -> RealStep:
        return _real_step(self._env.step(action)[0])


class ALFWorld(Simulator):
    """Plays the games in a folder or, without one, generated tasks."""

    name = "alfworld"

    def __init__(self, games: Path | None = None) -> None:
        require_alfworld()
        self._games = games

    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        if self._games is None:
            return ({"seed": number, "split": split} for number in itertools.count(seed * 10**6))
        games = [{"game": str(path.resolve())} for path, _ in find_games(self._games)]
        return itertools.cycle(random.Random(seed).sample(games, len(games)))

    def start(self, scenario: Scenario) -> dict[str, Any]:
        if "game" in scenario:
            path = Path(scenario["game"])
            task = import_game(path, "/".join(path.parts[-3:]))
            self._game = RealGame.from_file(path, task)
        else:
            task = Household().generate(scenario["seed"], split=scenario["split"])
            self._game = RealGame.from_task(task)
        self._last = self._game.opening
        return {
            "group": task.source or task.id,
            "instruction": task.instruction,
            "observation": self._last.observation,
            "solution": task.solution,
            "task": task,
        }

    def step(self, action: str) -> Transition:
        self._last = observation, won, admissible = self._game.step(action)
        return Transition(
            action=action,
            observation=observation,
            valid=observation != "Nothing happens.",
            reward=float(won),
            done=won,
            admissible_commands=admissible,
        )

    def random_action(self, rng: random.Random) -> str:
        return rng.choice(rng.choice(by_verb(self._last.admissible_commands)))


def _real_step(state: Any) -> RealStep:
    return RealStep(state.feedback, bool(state["won"]), state["admissible_commands"])


def write_problem(task: Task) -> str:
    """Write a household task as a PDDL problem, with ids that ALFWorld maps back to its names."""
    room, goal = Room.model_validate(task.state), Goal.model_validate(task.goal)
    house = build_house(room, goal, task.instruction)
    scene = house.scene
    predicates = {word: name for name, word in (TRAIT_PREDICATES | MARK_PREDICATES).items()}

    def pddl_id(name: str) -> str:
        kind, number = kind_of(name), 9999 - int(name.partition(" ")[2])
        suffix = "_bar_basin" if kind.endswith("basin") else ""
        return f"{kind.removesuffix('basin')}_bar_{number}{suffix}"

    facts = [f"atLocation agent1 loc{house.location}"]
    for name, place in scene.receptacles.items():
        facts.append(f"receptacleType {pddl_id(name)} {place.kind}Type")
        facts.append(f"receptacleAtLocation {pddl_id(name)} loc{place.location}")
        if place.has_door:
            facts.append(f"openable {pddl_id(name)}")
        if name in house.opened:
            facts.append(f"opened {pddl_id(name)}")
        facts += [f"inReceptacle {pddl_id(item)} {pddl_id(name)}" for item in house.contents[name]]
    for name, item in scene.items.items():
        facts.append(f"objectType {pddl_id(name)} {item.kind}Type")
        facts += [f"{predicates[w]} {pddl_id(name)}" for w in (*item.traits, *house.marks[name])]
        facts += [f"objectAtLocation {pddl_id(name)} loc{spot}" for spot in house.spots[name]]
        facts += [f"inReceptacleObject {pddl_id(inner)} {pddl_id(name)}" for inner in item.contains]
    facts += [f"canContain {r}Type {o}Type" for r, kinds in room.accepts.items() for o in kinds]

    item_kinds = {item.kind for item in scene.items.values()}.union(*room.accepts.values())
    place_kinds = {place.kind for place in scene.receptacles.values()} | set(room.accepts)
    declared = {
        "agent": ["agent1"],
        "location": [
            f"loc{n}" for n in {house.location, *scene.receptacles_at}.union(*house.spots.values())
        ],
        "receptacle": list(map(pddl_id, scene.receptacles)),
        "object": list(map(pddl_id, scene.items)),
        # The domain itself names the knives and the appliances.
        "otype": [f"{kind}Type" for kind in item_kinds | {"knife", "butterknife"}],
        "rtype": [f"{kind}Type" for kind in place_kinds | {t[1] for t in TREATMENTS.values()}],
    }
    objects = "\n".join(
        f"{name} - {kind}" for kind, names in declared.items() for name in sorted(names)
    )
    init = "\n".join(f"({fact})" for fact in facts)
    return (
        f"(define (problem generated) (:domain alfred)\n(:objects\n{objects})\n(:init\n{init})\n"
        f"(:goal {_write_goal(goal, predicates)}))"
    )


def _write_goal(goal: Goal, predicates: dict[str, str]) -> str:
    wanted = f"(objectType ?o {goal.object}Type)"
    if goal.type == "examine":
        return (
            "(and (exists (?t - object ?r - receptacle ?a - agent ?l - location) (and "
            f"(objectType ?t {goal.target}Type) (toggleable ?t) (isToggled ?t) "
            "(receptacleAtLocation ?r ?l) (atLocation ?a ?l) (inReceptacle ?t ?r))) "
            f"(exists (?o - object ?a - agent) (and {wanted} (holds ?a ?o))))"
        )
    more = ""
    if goal.type == "place_two":
        more = (
            "(exists (?p - object) "
            f"(and (not (= ?o ?p)) (objectType ?p {goal.object}Type) (inReceptacle ?p ?r)))"
        )
    elif goal.type in TREATMENTS:
        trait, _, mark = TREATMENTS[goal.type]
        more = f"({predicates[trait]} ?o) ({predicates[mark]} ?o)"
    return (
        "(exists (?r - receptacle ?o - object) "
        f"(and {wanted} (receptacleType ?r {goal.target}Type) (inReceptacle ?o ?r) {more}))"
    )
