"""Plays household episodes in a transcript world, for the benchmarks."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from maskworld_envs import Conditions
from maskworld_envs.household import Household
from maskworld_envs.learned.transcript.world import TranscriptState, TranscriptWorld
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.backends.backend import Backend, FillRequest
from transcript_logs import DECIPHER, ENCIPHER, enciphered

REFUSAL = "Nothing happens."
NAME = r"[a-z]+ \d+"
ROOMS = 200


@dataclass(frozen=True)
class Player:
    """A player is one episode in the model. A step returns a new player, so probes can fork it."""

    world: TranscriptWorld
    backend: Backend
    cipher: bool = False
    seed: int = 0
    temperature: float = 1.0
    block_size: int | None = None
    checked: bool = True
    state: TranscriptState | None = None
    seen: str = ""
    passes: int = 0
    steps: tuple[tuple[str, str], ...] = ()

    def hide(self, text: str) -> str:
        return text.translate(ENCIPHER) if self.cipher else text

    def reset(self, trace: Trace, **changes) -> "Player":
        task = self.world.task_of(enciphered(trace) if self.cipher else trace)
        return replace(self, state=self.world.start(task), seen=trace.observation, **changes)

    async def step(self, action: str, canvas=None) -> "Player":
        turn = self.world.prepare(self.state, self.hide(action), Conditions(checked=self.checked))
        canvas = tuple(self.hide(p) if isinstance(p, str) else p for p in canvas or turn.canvas)
        briefing, seed = self.world.briefing(self.state), self.seed * 1000 + len(self.steps)
        result = await self.backend.fill(
            FillRequest(briefing, turn.context, canvas, self.temperature, seed, self.block_size)
        )
        return replace(self.told(action, result.text), passes=result.passes)

    def told(self, action: str, answer: str) -> "Player":
        """Take a step with the given answer in place of the model's."""
        turn = self.world.prepare(self.state, self.hide(action), Conditions(checked=self.checked))
        outcome = self.world.resolve(turn, answer)
        seen = outcome.observation.translate(DECIPHER) if self.cipher else outcome.observation
        return replace(self, state=outcome.state, seen=seen, steps=(*self.steps, (action, seen)))

    async def visit(self, place: str) -> "Player":
        player = await self.step(f"go to {place}")
        return await player.step(f"open {place}") if "is closed" in player.seen else player

    @property
    def grounding(self) -> str:
        return "checked" if self.checked else "free"

    @property
    def listed(self) -> list[str]:
        return re.findall(NAME, self.seen.partition("you see")[2])


class Tally(defaultdict):
    """A tally counts the passes and failures of each named check."""

    def __init__(self) -> None:
        super().__init__(Counter)

    def add(self, name: str, passed: bool) -> None:
        self[name][bool(passed)] += 1

    def __str__(self) -> str:
        rows = ((name, count[True], count.total()) for name, count in sorted(self.items()))
        return "\n".join(f"{name:52} {n / total:6.1%} {n}/{total}" for name, n, total in rows)


def rooms():
    """Yield generated test tasks, each with its seed and with its opening as a trace."""
    world = Household()
    for seed in range(ROOMS):
        task = world.generate(10**6 + seed, split="test")
        opening, steps = world.opening(world.start(task)), [Transition(action="", observation="")]
        yield seed, task, Trace(id=task.id, observation=opening, steps=steps)
