"""Measures how closely a model's predictions follow logs that it did not learn from."""

import itertools
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Fault, Steering
from maskworld_envs.core.lexicon import FAULT_CLAIMS, Lexicon
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.remote import RemoteBackend
from maskworld_server.episodes.step import why_not_steerable
from maskworld_server.learning.datasets import dataset_of
from maskworld_server.learning.evaluation import measures
from maskworld_server.learning.evaluation.baselines import Baselines
from maskworld_server.learning.evaluation.evaluator import Case, Evaluator, Sample, cases_of
from maskworld_server.learning.evaluation.judge import judge

_TIMED_STEPS = 20
_STEERED_STEPS = 20
_FAULTS = Lexicon(FAULT_CLAIMS)


@dataclass(frozen=True)
class Settings:
    limit: int | None = None
    """Score whole episodes until there are this many steps."""
    mauve_model: str | None = None
    judge: RemoteBackend | None = None
    checked: bool = False
    """Also score the text that `checked` would serve, apart from the model's own."""


@dataclass
class Result:
    """A result holds the predictions and scores of one model or baseline."""

    name: str
    samples: list[Sample]
    scores: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    results: list[Result]
    """The model's result comes first, if there is one. The baselines follow, strongest first."""
    has_model: bool
    counts: dict[str, int]
    simulator: dict[str, measures.Scores] = field(default_factory=dict)
    """This compares the model's wins with a simulator's, for each style of play."""

    def as_json(self) -> dict[str, Any]:
        baselines = self.results[self.has_model :]
        return {
            "version": 1,
            "model": self.results[0].name,
            **self.counts,
            **self.results[0].scores,
            "baseline": baselines[0].name,
            "baseline_exact_match": baselines[0].scores["exact_match"],
            "baselines": {result.name: result.scores for result in baselines},
        } | ({"simulator": self.simulator} if self.simulator else {})


async def evaluate(
    evaluator: Evaluator | None,
    baselines: Baselines,
    traces: Sequence[Trace],
    settings: Settings,
    show: Callable[[int, str], None],
) -> Report:
    """Score the model, if there is one, and the baselines on the same steps of `traces`."""
    traces = _limited(traces, settings.limit)
    cases = cases_of(baselines.world, traces)
    world = evaluator.world if evaluator else baselines.world
    own_cases = cases if world is baselines.world else cases_of(world, traces)
    if not own_cases:
        raise InvalidRequestError("the logs have no step that a model would answer")
    asked = {(case.trace.id, case.index) for case in own_cases}
    cases = [case for case in cases if (case.trace.id, case.index) in asked]

    async def scored(player: Evaluator, cases: list[Case], tick: Callable[[], None]) -> Result:
        result = await _score(player, cases, tick)
        if baselines.extra_scores:
            result.scores |= await baselines.extra_scores(player, result.samples)
        return result

    players = (Evaluator(baselines.world, backend) for backend in baselines.backends)
    results = [await scored(player, cases, lambda: None) for player in players]
    results.sort(key=lambda result: -result.scores["exact_match"])
    if evaluator:
        ticks = itertools.count(1)
        result = await scored(
            evaluator, own_cases, lambda: show(50 * next(ticks) // len(cases), "")
        )
        result.scores["steering_adherence"] = await _adherence(evaluator, result.samples)
        if settings.checked:
            result.scores |= await _checked_scores(evaluator, own_cases)
        results.insert(0, result)
    for result in results[: 1 + bool(evaluator)]:
        if settings.mauve_model:
            result.scores["mauve"] = measures.mauve(result.samples, settings.mauve_model)
        if settings.judge:
            result.scores |= await judge(settings.judge, result.samples)
    return Report(results, evaluator is not None, {"episodes": len(traces), "steps": len(cases)})


async def _score(evaluator: Evaluator, cases: list[Case], tick: Callable[[], None]) -> Result:
    samples = await evaluator.one_step(cases, tick)
    # If rules update the state, errors cannot compound, so closed loop equals one step ahead.
    closed_loop = samples if evaluator.world.has_rules else await evaluator.closed_loop(cases, tick)
    timed = random.Random(0).sample(cases, min(len(cases), _TIMED_STEPS))
    milliseconds = [1000 * (await evaluator.predict(case)).seconds for case in timed]
    low, high = measures.interval(samples)
    scores = measures.text_scores(samples) | {
        "exact_match_low": low,
        "exact_match_high": high,
        "closed_loop_exact_match": measures.mean(sample.exact for sample in closed_loop),
        "mauve": None,
        "steering_adherence": None,
        "latency_p50_ms": statistics.median(milliseconds),
        "latency_max_ms": max(milliseconds),
    }
    if dataset_of(evaluator.world).has_discovered_rules:
        ruled = measures.verdict_scores(samples, lambda s: s.accepted and not s.breaks_a_rule)
        scores |= {f"{name}_with_rules": rate for name, rate in ruled.items()}
    tables = {"drift": measures.drift(closed_loop), "calibration": measures.calibration(samples)}
    return Result(evaluator.label or evaluator.backend.name, samples, {**scores, **tables})


async def _checked_scores(model: Evaluator, cases: list[Case]) -> measures.Scores:
    """Score the text that `checked` would serve, and report the share from each source."""
    served = await replace(model, grounding="checked").one_step(cases, lambda: None)
    scores = {"checked_exact_match": measures.mean(sample.exact for sample in served)}
    for source in ("model", "repaired", "fallback", "rules", "failed"):
        scores[f"checked_{source}_share"] = measures.mean(s.source == source for s in served)
    return scores


async def _adherence(evaluator: Evaluator, samples: Sequence[Sample]) -> float | None:
    """Return the share of steered replies that follow their steering.

    A fault's reply must name that fault. A terse reply must be no longer than the unsteered one,
    and a verbose reply must be longer.
    """
    accepted = [s for s in samples if s.case.trace.steps[s.case.index].accepted]
    plain = random.Random(0).sample(accepted, min(len(accepted), _STEERED_STEPS))
    tests: dict[Steering, Callable[[str, str], bool]] = {
        Steering(faults=(Fault(kind="timeout", rate=1),)): _names_fault("timeout"),
        Steering(faults=(Fault(kind="rate_limit", rate=1),)): _names_fault("rate_limit"),
        Steering(style="terse"): lambda before, after: 0 < len(after) <= len(before),
        Steering(style="verbose"): lambda before, after: len(after) > len(before),
    }
    followed: list[bool] = []
    for steering, test in tests.items():
        if not why_not_steerable(evaluator.world, evaluator.backend, steering):
            steered = await evaluator.one_step([s.case for s in plain], lambda: None, steering)
            pairs = zip(plain, steered, strict=True)
            followed += (test(a.text, b.text) for a, b in pairs if b.source != "rules")
    return measures.mean(followed)


def _names_fault(fault: str) -> Callable[[str, str], bool]:
    return lambda _, reply: fault in _FAULTS.claims(reply)


def _limited(traces: Sequence[Trace], limit: int | None) -> Sequence[Trace]:
    """Sample whole episodes until they have at least `limit` steps."""
    if limit is None:
        return traces
    shuffled = random.Random(0).sample(traces, len(traces))
    totals = itertools.accumulate(len(trace.steps) - trace.history for trace in shuffled)
    return shuffled[: 1 + sum(total < limit for total in totals)]
