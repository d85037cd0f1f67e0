"""Turns steps with a known outcome into RL prompts, and rewards the answers to them."""

import itertools
import random
from dataclasses import dataclass
from typing import Any, Self

from maskworld.errors import InvalidRequestError
from maskworld.wire import Grounding, Split
from maskworld_envs import BLANK, Conditions, Turn, World
from maskworld_envs.core.text import holes
from maskworld_server.backends.backend import Backend, FillRequest, FillResult
from maskworld_server.episodes.grounding import StepConfig, StepResult, run_step
from maskworld_server.learning.datasets import dataset_of
from maskworld_server.learning.evaluation.evaluator import Case, Sample, cases_of

_GENERATED_STEPS = 4000


@dataclass(frozen=True)
class RLPrompt:
    """A labelled step with its prepared turn, kept because RL samples each one many times."""

    world: World[Any]
    case: Case
    turn: Turn[Any]
    request: FillRequest

    @property
    def id(self) -> str:
        return f"{self.case.trace.id}/{self.case.index}"

    @classmethod
    def of(cls, world: World[Any], case: Case, *, large: bool) -> Self | None:
        """Prepare the case's prompt, or return None if the step would not call a model."""
        conditions = Conditions(step=case.index + 1, large=large)
        turn = world.prepare(case.state, case.trace.steps[case.index].action, conditions)
        canvas = BLANK if dataset_of(world).has_induced_rules else turn.canvas
        if turn.context is None or not holes(canvas):
            return None
        return cls(world, case, turn, FillRequest(world.briefing(case.state), turn.context, canvas))

    def for_model(self, *, large: bool) -> Self:
        """Return the same step, prompted for a large or a small model."""
        return self.of(self.world, self.case, large=large) or self

    async def attempt(self, backend: Backend, temperature: float, seed: int) -> StepResult:
        """Run a served step's first attempt, with anchors pinned but nothing repaired."""
        grounding: Grounding = "free" if dataset_of(self.world).has_induced_rules else "checked"
        config = StepConfig(grounding, [seed], temperature, self.request.block_size, repair=False)
        return await run_step(self.world, backend, self.request.briefing, self.turn, config)

    def reward_of(self, result: StepResult) -> float:
        """Return a reward from 0 to 1. An answer that is cut off or has a problem gets 0."""
        if not result.consistent:
            return 0.0
        return dataset_of(self.world).answer_reward(self.case, result.outcome)

    def reward(self, answer: FillResult) -> float:
        return self.reward_of(self.result_of(answer))

    def result_of(self, answer: FillResult) -> StepResult:
        """Resolve an answer that was decoded apart from the world, and not by `attempt`."""
        outcome = self.world.resolve(self.turn, answer.text)
        consistent = outcome.problem is None and not answer.cut_off
        return StepResult(outcome, answer.text, "model", consistent, confidence=answer.confidence)

    def as_sample(self, result: StepResult) -> Sample:
        outcome = result.outcome
        return Sample(self.case, outcome.observation, outcome.valid, result.confidence, 0)


def rl_prompts_of(
    world: World[Any], split: Split, limit: int | None = None, *, large: bool = False
) -> list[RLPrompt]:
    """Take prompts from a learned world's logs, or generate them if the world has rules."""
    cases = cases_of(world, dataset_of(world).traces(split, limit or _GENERATED_STEPS))
    random.Random(0).shuffle(cases)
    every = filter(None, (RLPrompt.of(world, case, large=large) for case in cases))
    if not (found := list(itertools.islice(every, limit))):
        raise InvalidRequestError(f"`{world.name}` has no {split} steps that a model would answer")
    return found
