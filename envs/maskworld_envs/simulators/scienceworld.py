"""Runs the real ScienceWorld, which needs Java."""

import itertools
import os
import random
import re
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.simulators.simulator import Scenario, Simulator, chosen, require
from maskworld_envs.traces.trace import Transition

# A random `focus on` would end the task, and a random `go` would strand the rest of its solution.
_DETOURS = (
    *("look around", "look around", "inventory", "look at OBJ", "look in OBJ", "read OBJ"),
    *("open OBJ", "close OBJ", "pick up OBJ", "pick up OBJ", "put down OBJ", "move OBJ to OBJ"),
    *("activate OBJ", "deactivate OBJ", "eat OBJ", "mix OBJ", "pour OBJ in OBJ", "use OBJ on OBJ"),
)
_ARGUMENTS = re.compile(r"(?:focus on|pick up|go to|move) (?P<thing>.+?)(?: to (?P<place>.+))?")


class ScienceWorld(Simulator):
    name = "scienceworld"

    def __init__(self, *, solves: bool = True) -> None:
        """Solving takes several times as long as loading, so a caller may do without solutions."""
        require("scienceworld", "install maskworld's `scienceworld` extra")
        if not shutil.which("java"):
            raise InvalidRequestError("ScienceWorld needs Java, and `java` is not on the path")
        from scienceworld import ScienceWorldEnv

        os.environ.setdefault("JAVA_TOOL_OPTIONS", "-Xmx512m")  # The JVM would take gigabytes.
        self._env, self._solves = ScienceWorldEnv(), solves
        self._solutions: dict[tuple[str, int, str], list[str]] = {}

    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        """Take the task families in turn, each over its official split of variations."""
        rounds = []
        for family in chosen(self._env.get_task_names(), only):
            self._env.load(family)
            variations = list(getattr(self._env, f"get_variations_{split}")())
            random.Random(seed).shuffle(variations)
            rounds.append(zip(itertools.repeat(family), itertools.cycle(variations)))
        for turns in itertools.cycle(rounds):
            family, variation = next(turns)
            yield {"task": family, "variation": variation, "simplifications": ""}

    def start(self, scenario: Scenario) -> dict[str, Any]:
        family, variation = scenario["task"], scenario["variation"]
        key = (family, variation, scenario["simplifications"])
        needs_solving = self._solves and key not in self._solutions
        self._env.load(*key, generateGoldPath=needs_solving)
        if needs_solving:
            self._solutions[key] = _as_an_agent_would(self._env.get_gold_action_sequence())
        opening = self.step("look around")
        return {
            "group": f"{family}/{variation}",
            "instruction": self._env.get_task_description(),
            "observation": opening.observation,
            "state": opening.state,
            "solution": self._solutions.get(key),
        }

    def step(self, action: str) -> Transition:
        # ScienceWorld's own `step` also lists every valid action, which takes most of the time.
        server = self._env.server
        observation, score = server.step(action), server.getScore()
        return Transition(
            action=action,
            observation=observation,
            state={"look": self._env.look(), "inventory": self._env.inventory()},
            reward=float(score >= 1),
            done=server.getCompleted() or not 0 <= score < 1,
        )

    def random_action(self, rng: random.Random) -> str:
        """Fill a template with things in view. Listing the valid actions would take far longer."""
        things = sorted(self._env.get_possible_objects())
        return re.sub("OBJ", lambda _: rng.choice(things), rng.choice(_DETOURS))

    def similar_action(self, action: str, rng: random.Random) -> str:
        """Name another thing in view. Half the time it is one that another solution names so."""
        if not (parts := _ARGUMENTS.fullmatch(action)):
            return self.random_action(rng)
        slot = rng.choice([name for name, text in parts.groupdict().items() if text])
        before, after = action[: parts.start(slot)], action[parts.end(slot) :]
        things = sorted(set(map(_plain, self._env.get_possible_objects())) - {parts[slot]})
        used = {step for steps in self._solutions.values() for step in steps}
        likely = [thing for thing in things if before + thing + after in used]
        return before + rng.choice(rng.choice([things, likely or things])) + after

    def close(self) -> None:
        self._env.close()
        self._env.close = lambda: None  # Its destructor would close it again, and fail.


def _as_an_agent_would(gold: Sequence[str]) -> list[str]:
    """Rewrite a gold path to look before it focuses, and to call things what `look` calls them."""
    steps: list[str] = []
    carried = None
    for action in map(_plain, gold):
        if action.startswith("focus on") and steps and steps[-1].startswith("go to"):
            steps.append("look around")
        if action.startswith("pick up "):
            carried = action.removeprefix("pick up ")
        moved = re.fullmatch(r"move (.*) in inventory to (.*)", action)
        is_carried = moved and carried and re.search(rf"\b{re.escape(carried)}\b", moved[1])
        steps.append(f"move {carried} to {moved[2]}" if moved and is_carried else action)
    return steps


def _plain(text: str) -> str:
    """Turn the engine's `baby baby ant` and `egg parrot` into `baby ant` and `parrot egg`."""
    return re.sub(r"(^|on |up )egg (.*?)(?: egg)?$", r"\1\2 egg", text.replace("baby baby", "baby"))
