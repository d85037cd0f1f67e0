"""Scores a model and the baselines against logs, for `maskworld eval`."""

import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.learned.world import LearnedWorld
from maskworld_envs.registry import BUILT_IN, find_world
from maskworld_envs.traces.trace import Trace, hold_out
from maskworld_server.backends.loading import ModelSettings, backends_for, is_small
from maskworld_server.episodes.model_player import ModelPlayer
from maskworld_server.flags import BACKEND_TIMEOUT
from maskworld_server.learning.datasets import dataset_of
from maskworld_server.learning.evaluation.evaluator import Evaluator
from maskworld_server.learning.evaluation.fidelity import Report, Settings
from maskworld_server.learning.evaluation.measures import Scores
from maskworld_server.learning.evaluation.report import write_report, wrote_report
from maskworld_server.learning.evaluation.scoring import load_logs, open_judge, score
from maskworld_server.learning.logged_turns import world_of
from maskworld_server.learning.methods import load_method
from maskworld_server.learning.references.baselines import baselines_of_logs
from maskworld_server.learning.transcript.referee import DEFAULT_STEPS, open_referee
from maskworld_server.learning.transcript.wins import compare_wins


@dataclass(frozen=True, kw_only=True)
class EvalConfig:
    """Each field is a flag of `maskworld eval`."""

    logs: Sequence[Path]
    out: Path = Path("report")
    games: Path | None = None
    holdout: float = 0.2
    limit: int | None = None
    world: str | None = None
    model: str | None = None
    block_size: int | None = None
    checked: bool = False
    backend_url: str | None = None
    backend_api_key: str | None = field(default=None, repr=False)
    backend_timeout: float = BACKEND_TIMEOUT
    simulator: str | None = None
    simulator_steps: int | None = None
    mauve: str | None = None
    judge_url: str | None = None
    judge_model: str | None = None
    judge_api_key: str | None = field(default=None, repr=False)


def run_eval(config: EvalConfig) -> Report:
    """Score the episodes that the world has not learned from, and save the report."""
    settings = _settings(config)
    traces, problems = load_logs(config.logs, config.games)
    world = _world(config, traces)
    if isinstance(world, LearnedWorld) and world.episodes["train"]:
        seen = {trace.fingerprint for trace in world.episodes["train"]}
        scored = [trace for trace in traces if trace.fingerprint not in seen]
        if not scored:
            raise InvalidRequestError(
                f"`{world.name}` has learned from every one of these episodes"
            )
        baselines = load_method(world.method).baselines(world)
    else:
        train, scored = hold_out(traces, config.holdout)
        baselines = baselines_of_logs(train, scored)

    evaluator = None
    if world or config.model:
        evaluator = _evaluator(world or baselines.world, config)
    else:
        print("No model is named, so only the baselines are scored.", file=sys.stderr)
    wins = _against_simulator(config, evaluator, scored) if config.simulator else {}
    report = replace(score(evaluator, baselines, scored, settings), simulator=wins)
    report.counts.update(
        training_episodes_left_out=len(traces) - len(scored), bad_lines=len(problems)
    )
    if isinstance(world, LearnedWorld) and dataset_of(world).has_induced_rules:
        report.counts["episodes_learned_from"] = _warn_of_refitting(world, scored)
    write_report(report, config.out)
    print(wrote_report(config.out), file=sys.stderr)
    return report


def _against_simulator(
    config: EvalConfig, evaluator: Evaluator | None, traces: Sequence[Trace]
) -> dict[str, Scores]:
    assert config.simulator
    if evaluator is None or not isinstance(world := evaluator.world, TranscriptWorld):
        raise InvalidRequestError("--simulator needs --world, a world of method `transcript`")
    player, steps = ModelPlayer(world, evaluator.backend), config.simulator_steps or DEFAULT_STEPS
    with open_referee(config.simulator, traces, config.games) as referee:
        return compare_wins(world, player, referee, traces, steps - referee.steps).as_json()


def _warn_of_refitting(world: LearnedWorld[Any], scored: Sequence[Trace]) -> int:
    """Count the scored episodes that the final spec was induced from, and warn if any were."""
    refitted = {trace.fingerprint for trace in world.episodes["test"]}
    if count := sum(trace.fingerprint in refitted for trace in scored):
        print(
            f"The final spec was induced from {count} of these episodes too, so these are not "
            "held-out scores. Those are in the world's own report.json.",
            file=sys.stderr,
        )
    return count


def _settings(config: EvalConfig) -> Settings:
    if config.simulator_steps and not config.simulator:
        raise InvalidRequestError("--simulator-steps needs --simulator")
    if config.mauve:
        importlib.import_module("mauve")  # If it is missing, fail before minutes of scoring.
    judge = open_judge(config.judge_url, config.judge_model, config.judge_api_key)
    return Settings(config.limit, config.mauve, judge, config.checked)


def _world(config: EvalConfig, traces: list[Trace]) -> World[Any] | None:
    """Return the world asked for, or else the built-in one that all the logs' tasks belong to."""
    if config.world:
        return find_world(config.world)
    name, *others = set(map(world_of, traces))
    return find_world(name) if name in BUILT_IN and name and not others else None


def _evaluator(world: World[Any], config: EvalConfig) -> Evaluator:
    if config.model and is_small(config.model) and not (world.has_rules or world.own_model):
        raise InvalidRequestError(
            f"the small model {config.model} needs the state of its own world: give --world, "
            "or --games for ALFWorld logs"
        )
    settings = ModelSettings(
        [f"{world.name}={config.model}"] if config.model else [],
        config.backend_url,
        config.backend_api_key,
        config.backend_timeout,
    )
    backend = backends_for([world], settings)[world.name]
    if dataset_of(world).has_induced_rules:
        return Evaluator(world, backend, config.block_size, "checked", f"{world.name}'s spec")
    return Evaluator(world, backend, config.block_size)
