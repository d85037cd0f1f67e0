"""Predicts logged steps through `run_step`, the function that serves them."""

import asyncio
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from maskworld.wire import Grounding, Source, Steering
from maskworld_envs import World
from maskworld_envs.traces.trace import LabeledTransition, Trace, reads_as_refusal
from maskworld_server.backends.backend import Backend
from maskworld_server.episodes.grounding import (
    NoAnswerError,
    StepConfig,
    StepResult,
    conditions_for,
    run_step,
)
from maskworld_server.learning.datasets import dataset_of

_MAX_CONCURRENT = 64

Case = LabeledTransition[Any, Any]


@dataclass(frozen=True)
class Sample:
    """A prediction for a logged step. The step itself is `case`."""

    case: Case
    text: str
    accepted: bool
    confidence: float
    seconds: float
    state: Any = None
    """The state that the prediction leads to."""
    breaks_a_rule: bool = False
    """Whether a discovered rule forbids the action. Under `checked` it would then be refused."""
    source: Source | Literal["failed"] = "model"
    logged_form: Mapping[str, Any] | None = None
    """This is `state` as a log would hold it, or None if the model predicts no states."""
    logged_form_before: Mapping[str, Any] | None = None

    @property
    def truth(self) -> str:
        return self.case.trace.steps[self.case.index].observation

    @property
    def exact(self) -> bool:
        return self.text.strip() == self.truth.strip()


@dataclass(frozen=True)
class Evaluator:
    """An evaluator pairs a world with the model or baseline that predicts its steps."""

    world: World[Any]
    backend: Backend
    block_size: int | None = None
    grounding: Grounding = "free"
    """Under `free` nothing is pinned or repaired, so all the text is the model's."""
    label: str | None = None
    """The report uses this name, if it is set, in place of the back end's."""

    async def one_step(
        self, cases: Sequence[Case], tick: Callable[[], None], steering: Steering | None = None
    ) -> list[Sample]:
        """Predict each step from its logged state (teacher forcing)."""
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT)

        async def predict(case: Case) -> Sample:
            async with semaphore:
                sample = await self.predict(case, steering)
            tick()
            return sample

        return await asyncio.gather(*map(predict, cases))

    async def closed_loop(self, cases: Sequence[Case], tick: Callable[[], None]) -> list[Sample]:
        """Take the logged actions in the states that the model's own predictions lead to."""
        episodes: dict[str, list[Case]] = {}
        for case in cases:
            episodes.setdefault(case.trace.id, []).append(case)
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT)

        async def play(episode: list[Case]) -> list[Sample]:
            samples: list[Sample] = []
            async with semaphore:
                for case in episode:
                    state = samples[-1].state if samples else case.state
                    samples.append(await self.predict(replace(case, state=state)))
                    tick()
            return samples

        return [
            s for samples in await asyncio.gather(*map(play, episodes.values())) for s in samples
        ]

    async def predict(self, case: Case, steering: Steering | None = None) -> Sample:
        world, backend, dataset = self.world, self.backend, dataset_of(self.world)
        conditions = conditions_for(
            self.grounding,
            0,
            case.index + 1,
            steering or Steering(),
            strict=case.trace.engine == "alfworld",
            large=backend.large,
        )
        seeds = itertools.count(case.index)
        config = StepConfig(self.grounding, seeds, backend.min_temperature, self.block_size)
        started = time.perf_counter()
        turn = world.prepare(case.state, case.transition.action, conditions)
        source: Source | Literal["failed"]
        try:
            result = await run_step(world, backend, world.briefing(case.state), turn, config)
            source = result.source
        except NoAnswerError:  # It scores as an empty answer.
            result, source = StepResult(world.resolve(turn, ""), "", confidence=0.0), "failed"
        seconds, outcome = time.perf_counter() - started, result.outcome
        # Rules always get validity right, so score what the model's text claims instead.
        accepted = not reads_as_refusal(outcome.observation) if world.has_rules else outcome.valid
        return Sample(
            case,
            outcome.observation,
            accepted,
            result.confidence,
            seconds,
            outcome.state,
            dataset.breaks_rule(turn),
            source,
            dataset.as_logged(outcome.state),
            dataset.as_logged(case.state),
        )


def cases_of(world: World[Any], traces: Sequence[Trace]) -> list[Case]:
    dataset = dataset_of(world)
    return [case for trace in traces for case in dataset.follow(trace)]
