"""Defines how the audit has its plays answered, and answers them by a world's rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from maskworld.wire import Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.world import State, World


class Play(NamedTuple):
    """A play is a list of actions, taken from a task's start until the episode ends."""

    task: Task
    actions: tuple[str, ...]


@dataclass(frozen=True)
class Played:
    """This is a play's result. A model or a simulator only has to say whether it `won`."""

    won: bool
    observations: Sequence[str] = ()
    """These are the opening, and then the reply to each action that was taken."""
    effect: object = None
    """This is what the play did, whatever the goal says of it. Equal effects are equally right."""
    idle: frozenset[int] = frozenset()
    """These are the indices of the actions that left the state exactly as it was."""


Player = Callable[[Sequence[Play]], Sequence[Played]]
"""Answers a batch of plays, in their order."""


@dataclass
class _Node(Generic[State]):
    state: State
    observation: str
    children: dict[str, "_Node[State]"] = field(default_factory=dict)


class RulesPlayer(Generic[State]):
    """Plays by a world's rules, with no model.

    The latest task's states are kept in a trie, so a mutant costs only the steps after its change.
    """

    def __init__(self, world: World[State], effect: Callable[[State], Any] | None = None) -> None:
        """`effect` returns a state's writes and answer, as a value that `==` compares."""
        self._world, self._effect = world, effect
        self._latest: tuple[Task, _Node[State]] | None = None

    def __call__(self, plays: Sequence[Play]) -> list[Played]:
        return list(map(self._play, plays))

    def first_state(self, task: Task) -> State:
        return self._root(task).state

    def _root(self, task: Task) -> _Node[State]:
        if self._latest is None or self._latest[0] is not task:
            state = self._world.start(task)
            self._latest = task, _Node(state, self._world.opening(state))
        return self._latest[1]

    def _play(self, play: Play) -> Played:
        world, node = self._world, self._root(play.task)
        observations, idle = [node.observation], set()
        for index, action in enumerate(play.actions):
            if world.finished(node.state):
                break
            if action not in node.children:
                turn = world.prepare(node.state, action, Conditions(step=index + 1))
                outcome = world.resolve(turn, turn.rules_text)
                node.children[action] = _Node(outcome.state, outcome.observation)
            before, node = node, node.children[action]
            observations.append(node.observation)
            if node.state is before.state:
                idle.add(index)
        won = world.success(node.state)
        effect = self._effect(node.state) if won and self._effect else None
        return Played(won, observations, effect, frozenset(idle))
