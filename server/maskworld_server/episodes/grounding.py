"""The one step function, `run_step`, which serving, evaluation and RL all call."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from maskworld.actions import ToolCall
from maskworld.errors import BackendError
from maskworld.wire import Grounding, Source, Steering
from maskworld_envs import BLANK, Briefing, Canvas, Conditions, Context, Outcome, Turn, World
from maskworld_envs.core.text import fill, holes
from maskworld_server.backends.backend import (
    Backend,
    DoesNotFitError,
    FillRequest,
    FillResult,
    Frame,
    Span,
)
from maskworld_server.episodes.capabilities import HasLastResort, Repairs

_REPAIR_TEMPERATURES = (0.0, 0.7)


class StepConfig(NamedTuple):
    grounding: Grounding
    seeds: Iterable[int]
    """A seed for each attempt."""
    temperature: float | None = None
    """The first attempt's temperature. If it is None, the steering decides."""
    block_size: int | None = None
    trace: bool = False
    repair: bool = True
    """False returns the first attempt even if it has a problem, so that RL can score it."""


class StepResult(NamedTuple):
    """A step's outcome, with who wrote its text and how far that text can be trusted."""

    outcome: Outcome[Any]
    answer: str
    """The text that was resolved. It may hold more than the observation."""
    source: Source = "rules"
    consistent: bool = True
    anchored: float = 1.0
    confidence: float = 1.0
    frames: Sequence[Frame] = ()
    calls: Sequence[tuple[ToolCall, "StepResult"]] | None = None
    """If the action had a script, each call that it made."""


class NoAnswerError(BackendError):
    """The model is up, but gave no usable answer, and no rules may stand in for it."""


def conditions_for(
    grounding: Grounding, seed: int, step: int, steering: Steering, *, strict: bool, large: bool
) -> Conditions:
    checked, has_model = grounding == "checked", grounding != "rules"
    invents = large and checked
    return Conditions(
        seed, step, steering, strict, invents, large, has_model=has_model, checked=checked
    )


def step_by_rules(world: World[Any], turn: Turn[Any]) -> StepResult:
    text, confidence = turn.rules_text, 0.0 if turn.source == "guessed" else 1.0
    return StepResult(world.resolve(turn, text), text, turn.source, confidence=confidence)


async def run_step(
    world: World[Any], backend: Backend, briefing: Briefing, turn: Turn[Any], config: StepConfig
) -> StepResult:
    """Fill the canvas and resolve the answer. Under `checked`, repair it or fall back."""
    context, is_free = turn.context, config.grounding == "free"
    canvas = BLANK if is_free else turn.canvas
    if config.grounding == "rules" or context is None or not holes(canvas):
        return step_by_rules(world, turn)
    answers: list[FillResult] = []
    seeds = iter(config.seeds)

    async def attempt(canvas: Canvas, temperature: float, source: Source) -> StepResult:
        request = FillRequest(
            briefing, context, canvas, temperature, next(seeds), config.block_size, config.trace
        )
        answers.append(answer := await backend.fill(request))
        text, pinned = answer.text, answer.pinned_chars
        outcome = world.resolve(turn, text)
        if pinned and outcome.observation != text:  # Some of the answer is not for the policy.
            pinned = len(world.resolve(turn, fill(canvas, itertools.repeat(""))).observation)
        anchored = min(1.0, pinned / (len(outcome.observation) or 1))
        consistent = outcome.problem is None and not answer.cut_off
        frames = _frames(answers)
        return StepResult(outcome, text, source, consistent, anchored, answer.confidence, frames)

    try:
        result = await attempt(canvas, _temperature(config, backend, context), "model")
        if result.consistent or is_free or not config.repair:
            return result
        # With every word pinned the text would be the rules', and must not pass as repaired.
        if holes(canvas := world.repair(turn) if isinstance(world, Repairs) else turn.canvas):
            for temperature in _REPAIR_TEMPERATURES:
                temperature = max(temperature, backend.min_temperature)
                if (result := await attempt(canvas, temperature, "repaired")).consistent:
                    return result
        problem = (
            f"{backend.name} gave no usable answer: {result.outcome.problem or 'it was cut off'}"
        )
    except DoesNotFitError as error:
        if is_free or not config.repair:
            raise NoAnswerError(str(error)) from error
        problem = str(error)
    if (text := _fallback_text(world, turn)) is None:
        raise NoAnswerError(problem)
    confidence, outcome = answers[-1].confidence if answers else 0.0, world.resolve(turn, text)
    return StepResult(outcome, text, "fallback", confidence=confidence, frames=_frames(answers))


def _fallback_text(world: World[Any], turn: Turn[Any]) -> str | None:
    if world.has_rules:
        return turn.rules_text
    return world.last_resort(turn) if isinstance(world, HasLastResort) else None


def _frames(answers: Sequence[FillResult]) -> list[Frame]:
    first = [frame for answer in answers[:1] for frame in answer.frames]
    return first + [_as_repair(frame) for answer in answers[1:] for frame in answer.frames]


def _as_repair(frame: Frame) -> Frame:
    return [
        Span(text=span["text"], kind="repaired") if span["kind"] == "generated" else span
        for span in frame
    ]


def _temperature(config: StepConfig, backend: Backend, context: Context) -> float:
    if config.temperature is not None:
        return config.temperature
    varies = backend.samples or context.style == "varied" or context.noisy
    return 1.0 if varies else backend.min_temperature
