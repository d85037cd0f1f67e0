"""Plays a policy through a batch of episodes, in a simulator or in a served world."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch

from language import text_of
from maskworld import Client
from maskworld.batches import exchange
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_envs.simulators.simulator import Simulator
from memory import Graph, Memory, Vocabulary
from policy import Action, Policy


class Reply(NamedTuple):
    observation: str
    won: bool
    over: bool


class Environment(Protocol):
    capacity: int
    """It plays at most this many episodes at once."""

    def reset(self, tasks: Sequence) -> list[str]:
        """Start an episode for each task, and return their openings."""

    def step(self, actions: dict[int, str]) -> list[Reply]:
        """Take a step in some of the episodes, which are numbered in the order of their tasks."""


def opening_in(start: dict) -> str:
    return opening_of(start["observation"], start.get("instruction", ""))


class Real:
    """This holds a simulator for each episode. Its tasks are the simulator's scenarios."""

    def __init__(self, open_simulator: Callable[[], Simulator], capacity: int) -> None:
        self._open, self.capacity, self._simulators = open_simulator, capacity, []

    def reset(self, tasks: Sequence[dict]) -> list[str]:
        self._simulators += (self._open() for _ in tasks[len(self._simulators) :])
        return [opening_in(s.start(t)) for s, t in zip(self._simulators, tasks, strict=False)]

    def step(self, actions: dict[int, str]) -> list[Reply]:
        steps = [self._simulators[number].step(action) for number, action in actions.items()]
        return [Reply(s.observation, s.done and s.reward > 0, s.done) for s in steps]


class Served:
    """This plays a learned world over HTTP. Its tasks are seeds, and it reads no `info`."""

    capacity = 64

    def __init__(self, client: Client, world: str) -> None:
        self._client, self._world, self._ids = client, world, []

    def reset(self, tasks: Sequence[int]) -> list[str]:
        closes = [{"op": "close", "episode_id": old} for old in self._ids]
        resets = [{"op": "reset", "world": self._world, "seed": seed} for seed in tasks]
        replies = exchange(self._client, closes + resets)
        self._ids = [reply.episode_id for reply in replies]
        return [reply.observation for reply in replies]

    def step(self, actions: dict[int, str]) -> list[Reply]:
        steps = [
            {"op": "step", "episode_id": self._ids[n], "action": a} for n, a in actions.items()
        ]
        return [
            Reply(r.observation, r.terminated and r.reward >= 1, r.terminated or r.truncated)
            for r in exchange(self._client, steps)
        ]


class Step(NamedTuple):
    graph: Graph
    action: Action
    log_probability: float
    value: float


@dataclass
class Episode:
    opening: str
    steps: list[Step] = field(default_factory=list)
    exchanges: list[tuple[str, str]] = field(default_factory=list)
    """These are the text of each action and of its observation."""
    won: bool = False


@dataclass(frozen=True)
class Player:
    policy: Policy
    vocabulary: Vocabulary
    max_steps: int

    def play(
        self, environment: Environment, tasks: Sequence, temperature: float = 1
    ) -> list[Episode]:
        size, episodes = environment.capacity, []
        for first in range(0, len(tasks), size):
            episodes += self._play_at_once(environment, tasks[first : first + size], temperature)
        return episodes

    @torch.no_grad()
    def _play_at_once(
        self, environment: Environment, tasks: Sequence, temperature: float
    ) -> list[Episode]:
        episodes = [Episode(opening) for opening in environment.reset(tasks)]
        live = {n: Memory(self.vocabulary, episode.opening) for n, episode in enumerate(episodes)}
        for _ in range(self.max_steps):
            graphs = [memory.graph() for memory in live.values()]
            actions, log_probabilities, _, values = self.policy(graphs, temperature=temperature)
            texts = {n: text_of(live[n].decode(a)) for n, a in zip(live, actions, strict=True)}
            steps = map(Step, graphs, actions, log_probabilities.tolist(), values.tolist())
            for (n, text), step, reply in zip(
                texts.items(), steps, environment.step(texts), strict=True
            ):
                episodes[n].steps.append(step)
                episodes[n].exchanges.append((text, reply.observation))
                episodes[n].won = reply.won
                live[n].update(text, reply.observation)
                if reply.over:
                    del live[n]
            if not live:
                break
        return episodes
