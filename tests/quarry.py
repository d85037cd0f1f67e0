"""A tiny Gymnasium environment with quantities, which tests use as the user's simulator."""

import random
import re

import gymnasium

NAME = "gym:quarry:Quarry-v0"
MATERIALS = ("stone", "clay", "sand")


class Quarry(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Text(20)

    def reset(self, *, seed=None, options=None):
        rng, self.held = random.Random(seed), dict.fromkeys(MATERIALS, 0)
        self.needed = {material: rng.randint(2, 9) for material in rng.sample(MATERIALS, 2)}
        parts = ", ".join(f"{count} {material}" for material, count in self.needed.items())
        self.winning = f"build wall from {parts}"
        digs = [f"dig {count} {material}" for material, count in self.needed.items()]
        return f"A wall takes {parts}.", {"solution": [*digs, self.winning]}

    def step(self, action):
        if action == "explode":
            raise RuntimeError("boom")
        if (dug := re.fullmatch(r"dig (\d+) (\w+)", action)) and dug[2] in MATERIALS:
            self.held[dug[2]] += int(dug[1])
            return f"You dig {dug[1]} {dug[2]}.", 0, False, False, {}
        if action == self.winning and all(self.held[m] >= n for m, n in self.needed.items()):
            return "The wall stands.", 1, True, False, {}
        return "That does not work.", 0, False, False, {}


gymnasium.register("Quarry-v0", Quarry)
