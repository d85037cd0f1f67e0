"""Gives evaluation and training what they need from a world: steps whose outcome is known.

A learned world takes them from its logs, and a world with rules generates them. `dataset_of`
gives either, so the code that scores or trains a model never asks which kind of world it has.
"""

import contextlib
import importlib
import itertools
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import BLANK, Canvas
from maskworld_envs.core.world import Briefing, Context, Outcome, Turn, World
from maskworld_envs.learned.world import LearnedWorld
from maskworld_envs.simulators.own_world import OwnWorld
from maskworld_envs.simulators.recording import Recording, record
from maskworld_envs.traces.trace import LabeledTransition, Trace
from maskworld_server.learning.logged_turns import replay_under_rules

_TURNS_FOR_VOCABULARY = 20_000
_STEPS_PER_EPISODE = 8

Learned = TypeVar("Learned", bound=LearnedWorld[Any])


class TextExample(NamedTuple):
    """A prompt and its target, for fine-tuning a model that reads plain text."""

    briefing: Briefing
    context: Context
    canvas: Canvas
    answer: str


class TurnSampler(NamedTuple):
    """This supplies a small model's training turns. A turn's `wording` is its target."""

    draw: Callable[[random.Random, int], Sequence[Turn[Any]]]
    """`draw(rng, count)` returns `count` random turns."""
    for_vocabulary: Sequence[Turn[Any]]
    """The model's vocabulary is learned from these turns."""


class Dataset(ABC):
    """A world's labelled steps, in the forms that evaluation and each trainer need."""

    has_discovered_rules = False
    has_induced_rules = False
    """Whether the world's rules were induced from all its logs, the held-out ones too.

    Then `eval` scores the rules. They leave a model few holes, so it is tuned on whole replies.
    """

    @abstractmethod
    def follow(self, trace: Trace) -> Iterator[LabeledTransition[Any, Any]]:
        """Yield each step that a model would answer, in its true state (teacher forcing)."""

    @abstractmethod
    def answer_reward(self, example: LabeledTransition[Any, Any], outcome: Outcome[Any]) -> float:
        """Rate an answer that has no problem, from 0 to 1. RL and block-size search maximise it."""

    @abstractmethod
    def text_examples(self, traces: Sequence[Trace]) -> Iterator[TextExample]:
        """Yield the examples for fine-tuning a chat model on these episodes."""

    @abstractmethod
    def turn_sampler(self, *, informative_only: bool = False) -> TurnSampler:
        """Return the data for a small model. `informative_only` may thin out repetitive steps."""

    @abstractmethod
    def traces(self, split: Split, steps: int) -> Sequence[Trace]:
        """Return episodes to `follow`. If they are generated, they have about `steps` steps."""

    def breaks_rule(self, turn: Any) -> bool:
        """Whether a discovered rule forbids the turn's action."""
        return False

    def as_logged(self, state: Any) -> Mapping[str, Any] | None:
        """Return a state as a log would hold it, or None if the model predicts no state."""
        return None


@runtime_checkable
class Practices(Protocol):
    """A world that generates training data for a model of its wording."""

    def practice(self, seed: int) -> Iterator[Turn[Any]]:
        """Yield the turns of one generated episode, with near misses and steering."""


class GeneratedDataset(Dataset):
    """This generates steps from a world with rules, which needs no logs to label them."""

    def __init__(self, world: World[Any]) -> None:
        self._world = world

    def follow(self, trace: Trace) -> Iterator[LabeledTransition[Any, None]]:
        for index, (state, turn) in enumerate(replay_under_rules(self._world, trace)):
            if turn.context and index >= trace.history:
                yield LabeledTransition(trace, index, state, None)

    def answer_reward(self, example: LabeledTransition[Any, Any], outcome: Outcome[Any]) -> float:
        """Give full reward, since the world has already checked the answer against its rules."""
        return 1.0

    def text_examples(self, traces: Sequence[Trace]) -> Iterator[TextExample]:
        """Yield the logged steps, then as many generated ones if the world has `practice`."""
        logged = [example for trace in traces for example in self._logged_examples(trace)]
        yield from logged
        if isinstance(self._world, Practices):
            yield from itertools.islice(self._generated_examples(), len(logged))

    def turn_sampler(self, *, informative_only: bool = False) -> TurnSampler:
        return TurnSampler(self.draw, self.draw(random.Random(0), _TURNS_FOR_VOCABULARY))

    def draw(self, rng: random.Random, count: int) -> list[Turn[Any]]:
        episodes = (self._practice(rng.getrandbits(48)) for _ in itertools.count())
        turns = (turn for episode in episodes for turn in episode if turn.context)
        return list(itertools.islice(turns, count))

    def traces(self, split: Split, steps: int) -> Sequence[Trace]:
        with contextlib.closing(OwnWorld(self._world)) as simulator:
            return list(record(simulator, Recording(1 + steps // _STEPS_PER_EPISODE, split=split)))

    def _practice(self, seed: int) -> Iterator[Turn[Any]]:
        if not isinstance(self._world, Practices):
            raise InvalidRequestError(f"the world `{self._world.name}` generates no training data")
        return self._world.practice(seed)

    def _logged_examples(self, trace: Trace) -> Iterator[TextExample]:
        replayed = replay_under_rules(self._world, trace)
        for step, (state, turn) in zip(trace.steps, replayed, strict=True):
            if turn.context:
                briefing = self._world.briefing(state)
                yield TextExample(briefing, turn.context, BLANK, step.observation)
                # `checked` pins the anchors, which are true only of the rules' own text.
                if turn.canvas != BLANK and turn.rules_text == step.observation:
                    yield TextExample(briefing, turn.context, turn.canvas, step.observation)

    def _generated_examples(self) -> Iterator[TextExample]:
        """Yield only unsteered turns, to match the logs."""
        for turn in itertools.chain.from_iterable(map(self._practice, itertools.count())):
            context = turn.context
            if context and context.style == "canonical" and not (context.noisy or context.fault):
                briefing = self._world.briefing(turn.after)
                yield TextExample(briefing, context, turn.canvas, turn.rules_text)


class LoggedDataset(Dataset, Generic[Learned]):
    """The dataset of a learned world. Each method's `dataset.py` names a subclass `DATASET`."""

    def __init__(self, world: Learned) -> None:
        self.world, self.has_discovered_rules = world, bool(world.discovered.rules)

    def follow(self, trace: Trace) -> Iterator[LabeledTransition[Any, Any]]:
        return self.world.follow(trace)

    def traces(self, split: Split, steps: int) -> Sequence[Trace]:
        return self.world.episodes[split]

    def answer_reward(self, example: LabeledTransition[Any, Any], outcome: Outcome[Any]) -> float:
        """Give half for the logged text, and half for the logged validity."""
        logged = example.transition
        same_text = outcome.observation.strip() == logged.observation.strip()
        return (same_text + (outcome.valid == logged.accepted)) / 2

    def text_examples(self, traces: Sequence[Trace]) -> Iterator[TextExample]:
        """Yield an example for each logged step, with its observation as the target."""
        for trace in traces:
            for example in self.follow(trace):
                state, logged = example.state, example.transition
                conditions = Conditions(step=example.index + 1, large=True)
                if context := self.world.prepare(state, logged.action, conditions).context:
                    briefing = self.world.briefing(state)
                    yield TextExample(briefing, context, BLANK, logged.observation)


def dataset_of(world: World[Any]) -> Dataset:
    if not isinstance(world, LearnedWorld):
        return GeneratedDataset(world)
    module = importlib.import_module(f"maskworld_server.learning.{world.method}.dataset")
    dataset: Dataset = module.DATASET(world)
    return dataset
