"""This world is written in Python. To serve it, give your package this entry point:

[project.entry-points."maskworld.worlds"]
guessing = "guessing_world:Guessing"
"""

import random
from typing import NamedTuple

from maskworld import Task
from maskworld_envs import Briefing, Conditions, Turn, World


class Game(NamedTuple):
    secret: int
    guess: int | None = None


class Guessing(World[Game]):
    name = "guessing"
    description = "Guess a number."

    def generate(self, seed: int, *, split: str = "train", difficulty: float = 0.5) -> Task:
        secret = random.Random(seed).randint(1, 100)
        return Task(
            id=f"guess-{seed}",
            world=self.name,
            instruction="Guess my number, from 1 to 100.",
            state={},
            goal={"secret": secret},
            solution=[str(secret)],
        )

    def start(self, task: Task) -> Game:
        return Game(task.goal["secret"])

    def opening(self, state: Game) -> str:
        return "Guess my number, from 1 to 100."

    def briefing(self, state: Game) -> Briefing:
        return Briefing(task=self.opening(state), rules="Answer Higher, Lower or Right.")

    def prepare(self, state: Game, action: str, conditions: Conditions) -> Turn[Game]:
        # With no context and no holes the rules answer. Give both, and a model writes the holes.
        if not (action.strip().isdecimal() and len(action) < 9):
            return Turn(after=state, reason="no number", context=None, canvas=("Eh?",), wording=())
        guess = int(action)
        hint = "Higher." if guess < state.secret else "Lower." if guess > state.secret else "Right."
        after = state._replace(guess=guess)
        return Turn(after=after, reason=None, context=None, canvas=(hint,), wording=())

    def check(self, turn: Turn[Game], observation: str) -> str | None:
        return None if observation == turn.rules_text else "the hint is wrong"

    def success(self, state: Game) -> bool:
        return state.guess == state.secret
