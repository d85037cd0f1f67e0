"""Generates raw logs for the `transcript` method, optionally enciphered to hide their language.

    python benchmarks/transcript_logs.py logs.jsonl [--world household] [--split test] [--encipher]

They hold text, reward and the episode's end: no state and no validity flags. Episodes follow a
solution with detours, as `maskworld record` plays. Half of the household's are random walks.
`scienceworld` needs that extra and Java; `textworld` needs Java and `textworld-express`.
"""

import argparse
import contextlib
import itertools
import random
import string
from collections.abc import Iterator
from pathlib import Path

from maskworld.wire import Split
from maskworld_envs.household import Household
from maskworld_envs.household.walks import random_walk
from maskworld_envs.simulators.own_world import OwnWorld
from maskworld_envs.simulators.recording import Recording, record
from maskworld_envs.simulators.registry import open_simulator
from maskworld_envs.simulators.simulator import Simulator, by_verb, seeded_scenarios
from maskworld_envs.traces.trace import Trace, Transition

STEPS = 30
SCIENCE_FAMILIES = (
    "find-plant",
    "find-non-living-thing",
    "lifespan-longest-lived",
    "chemistry-mix-paint-secondary-color",
    "power-component",
    "test-conductivity",
    "use-thermometer",
)
_PLAIN = string.ascii_letters
_SHUFFLED = "".join(random.Random(0).sample(_PLAIN, len(_PLAIN)))
ENCIPHER, DECIPHER = str.maketrans(_PLAIN, _SHUFFLED), str.maketrans(_SHUFFLED, _PLAIN)


class Commonsense(Simulator):
    """This is TextWorld Commonsense in TextWorldExpress, a game of putting things away."""

    name = "textworld"

    def __init__(self) -> None:
        from textworld_express import TextWorldExpressEnv

        self._env = TextWorldExpressEnv()
        self._env.load("twc", "")

    def scenarios(self, split, only, seed):
        return seeded_scenarios(split, seed)

    def start(self, scenario):
        """Start a game. All use one set of objects, and the seed decides the rooms and contents."""
        observation, self._info = self._env.reset(scenario["seed"], "train", generateGoldPath=True)
        task, solution = self._env.getTaskDescription(), self._env.getGoldActionSequence()
        return {"instruction": task, "observation": observation, "solution": solution}

    def step(self, action):
        observation, _, done, self._info = self._env.step(action)
        won = float(self._info["tasksuccess"])
        return Transition(action=action, observation=observation, reward=won, done=done)

    def random_action(self, rng):
        return rng.choice(rng.choice(by_verb(self._info["validActions"])))

    def close(self):
        self._env.close()


def household_logs(episodes: int, split: Split = "train") -> Iterator[Trace]:
    settings = Recording(episodes - episodes // 2, split=split, explore=0.5, max_steps=STEPS)
    solved = record(OwnWorld(Household()), settings)
    for pair in itertools.zip_longest(solved, _walks(episodes // 2, split)):
        yield from map(raw, filter(None, pair))


def scienceworld_logs(episodes: int, split: Split) -> Iterator[Trace]:
    settings = Recording(episodes, split=split, only=SCIENCE_FAMILIES)
    with contextlib.closing(open_simulator("scienceworld")) as simulator:
        yield from map(raw, record(simulator, settings))


def textworld_logs(episodes: int, split: Split) -> Iterator[Trace]:
    settings = Recording(episodes, split=split, explore=0.5, max_steps=STEPS)
    with contextlib.closing(Commonsense()) as simulator:
        yield from map(raw, record(simulator, settings))


def raw(trace: Trace) -> Trace:
    """Strip a trace down to its text, rewards and ending."""
    steps = [step.model_copy(update={"valid": None, "state": None}) for step in trace.steps]
    return Trace(
        id=trace.id, instruction=trace.instruction, observation=trace.observation, steps=steps
    )


def enciphered(trace: Trace) -> Trace:
    """Apply a substitution cipher over the letters of both cases."""

    def hide(record, *fields):
        return {field: getattr(record, field).translate(ENCIPHER) for field in fields}

    steps = [
        step.model_copy(update=hide(step, "action", "observation") | {"admissible_commands": None})
        for step in trace.steps
    ]
    return Trace(id=trace.id, steps=steps, **hide(trace, "instruction", "observation"))


def write(traces, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{trace.model_dump_json(exclude_defaults=True)}\n" for trace in traces)


def _walks(episodes: int, split: Split) -> Iterator[Trace]:
    world = Household()
    simulator = OwnWorld(world)
    for scenario in itertools.islice(simulator.scenarios(split, (), 1), episodes):
        opening = simulator.start(scenario)
        actions = random_walk(world.start(opening["task"]), STEPS, scenario["seed"])
        steps = list(map(simulator.step, actions))
        yield Trace(id=f"walk-{split}-{scenario['seed']}", steps=steps, **opening)


WORLDS = {
    "household": household_logs,
    "scienceworld": scienceworld_logs,
    "textworld": textworld_logs,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--world", choices=WORLDS, default="household")
    parser.add_argument("--episodes", type=int, default=3000)
    parser.add_argument("--split", default="train")
    parser.add_argument("--encipher", action="store_true")
    flags = parser.parse_args()
    logs = WORLDS[flags.world](flags.episodes, flags.split)
    write(map(enciphered, logs) if flags.encipher else logs, flags.out)
