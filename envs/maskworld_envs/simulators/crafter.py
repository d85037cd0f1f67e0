"""Runs the real Crafter game, and renders it as text."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from maskworld.wire import Split
from maskworld_envs.simulators.crafter_player import Player
from maskworld_envs.simulators.simulator import Scenario, Simulator, require, seeded_scenarios
from maskworld_envs.traces.trace import Transition

_ALWAYS_ALLOWED = ("noop", "move_left", "move_right", "move_up", "move_down")
_TO_STRIKE = ("grass", "cow", "zombie", "skeleton")
"""`do` is valid while the player faces one of these, even if it achieves nothing."""


class Crafter(Simulator):
    """Takes the game's own actions. One `sleep` step lasts until the player wakes."""

    name = "crafter"
    default_max_steps = 1500

    def __init__(self) -> None:
        require("crafter", "install maskworld's `crafter` extra")
        self.score = 0.0
        """This sums the game's own reward: 1 for each achievement, and 0.1 per change in health."""

    def scenarios(self, split: Split, only: Sequence[str], seed: int) -> Iterator[Scenario]:
        return seeded_scenarios(split, seed)

    def start(self, scenario: Scenario) -> dict[str, Any]:
        import crafter

        self._env = env = crafter.Env(seed=scenario["seed"])
        env._obs = lambda: None  # Drawing takes most of a step.
        env.reset()
        # Crafter picks creatures out of sets, whose order would differ from run to run.
        chunks = defaultdict[Any, _OrderedSet](_OrderedSet)
        for entity in env._world.objects:
            chunks[env._world.chunk_key(entity.pos)].add(entity)
        env._world._chunks, self.score = chunks, 0.0
        self.player = Player(env._world, env._player, random.Random(scenario["seed"]))
        return {
            "group": f"crafter/{scenario['seed']}",
            "instruction": "Stay alive, and collect a diamond.",
            "observation": f"You face {self.player.map.facing}.",
            "state": self.state(),
        }

    def step(self, action: str) -> Transition:
        env, names = self._env, self.actions
        if action not in names:
            return Transition(
                action=action, observation="Nothing happens.", valid=False, state=self.state()
            )
        before, faced = dict(env._player.achievements), self.player.map.facing
        done = self._tick(action)
        slept = env._player.sleeping
        while env._player.sleeping and not done:
            done = self._tick("noop")
        achieved = [
            name for name, count in env._player.achievements.items() if count > before[name]
        ]
        allowed = action in _ALWAYS_ALLOWED or (action == "do" and faced in _TO_STRIKE)
        valid = bool(achieved or slept or allowed)
        sentences = [f"You {name.replace('_', ' ')}." for name in achieved]
        won = "collect_diamond" in achieved
        return Transition(
            action=action,
            observation=" ".join(sentences or [f"You face {self.player.map.facing}."])
            if valid
            else "Nothing happens.",
            valid=valid,
            state=self.state(),
            reward=float(won),
            done=done or won,
        )

    @property
    def actions(self) -> list[str]:
        return list(self._env.action_names)

    def state(self) -> dict[str, Any]:
        inventory = {name: int(count) for name, count in self._env._player.inventory.items()}
        return {
            "inventory": inventory,
            "around": {"facing": self.player.map.facing, "nearby": self.player.map.nearby},
        }

    def expert_action(self) -> str:
        return self.player.next_action()

    def random_action(self, rng: random.Random) -> str:
        return self.player.experiment(rng)

    def _tick(self, action: str) -> bool:
        _, reward, done, _ = self._env.step(self._env.action_names.index(action))
        self.score += reward
        return bool(done)


class _OrderedSet(dict[Any, None]):
    def add(self, member: Any) -> None:
        self[member] = None

    def remove(self, member: Any) -> None:
        del self[member]
