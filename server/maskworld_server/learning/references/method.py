"""Method `references`: a model picks each reply's template, and its edits to the tracked state."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from maskworld_envs import World
from maskworld_envs.learned import storage
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.registry import find_world
from maskworld_server.backends.loading import is_small, load_local
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.evaluation.evaluator import Evaluator
from maskworld_server.learning.evaluation.fidelity import Settings
from maskworld_server.learning.evaluation.report import as_table
from maskworld_server.learning.evaluation.scoring import save_report, score
from maskworld_server.learning.methods import LearnData
from maskworld_server.progress import training_bar


def suits(config: LearnConfig, data: LearnData) -> str:
    if all(trace.state is not None for trace in data.train):
        return "the logs have a state"
    return "no other method suits these logs"


def learn(config: LearnConfig, data: LearnData) -> LearnResult:
    assert config.name
    world, model = _world_of(config.name, data), config.out / storage.MODEL
    if _is_main_process():
        (model / "config.json").unlink(missing_ok=True)  # An old model must not pass as the new.
        storage.save_world(world, config.out, data.checks_text)
    if config.base and not is_small(config.base):
        _fine_tune(config, world, data, model)
    else:
        from maskworld_server.learning.small.mixing import Mixture
        from maskworld_server.learning.stages import train_small

        train_small(config, Mixture([world]), model, [world.name])
    if not _is_main_process():
        return LearnResult()
    return replace(_score(config, world, world, model, data), notes=_notes(world, config.out))


def fine_tune_for_world(config: LearnConfig, data: LearnData) -> LearnResult:
    """`learn --world`: only a model, for a world with rules. This method gives the baselines."""
    assert config.world
    baseline, world = _world_of(config.world, data), find_world(config.world)
    _fine_tune(config, world, data, config.out)
    if not _is_main_process():
        return LearnResult()
    return _score(config, world, baseline, config.out, data)


def _is_main_process() -> bool:
    """Under `torchrun` or `accelerate launch`, only rank 0 writes files and scores."""
    return os.environ.get("RANK", "0") == "0"


def _world_of(name: str, data: LearnData) -> ReferencesWorld:
    return ReferencesWorld.from_logs(name, data.train, data.test, data.rewards)


def _fine_tune(config: LearnConfig, world: World[Any], data: LearnData, out: Path) -> None:
    from maskworld_server.learning.finetuning.chat_examples import supervised_pairs
    from maskworld_server.learning.finetuning.trainer import FineTuneConfig, fine_tune

    assert config.base
    tuning = FineTuneConfig(
        base=config.base,
        lora_rank=config.lora,
        steps=config.steps,
        minutes=config.minutes or math.inf,
        learning_rate=config.learning_rate,
        seed=config.seed,
        diffusion=config.diffusion,
        prompt=config.prompt or FineTuneConfig.prompt,
    )
    pairs = supervised_pairs(world, data.train)
    with training_bar("Fine-tuning", "loss") as on_step:
        fine_tune(pairs, out, tuning, on_step)


def _score(
    config: LearnConfig, world: World[Any], baseline: ReferencesWorld, model: Path, data: LearnData
) -> LearnResult:
    backend = load_local(str(model.resolve()))
    backend.name = baseline.name
    report = score(Evaluator(world, backend), baseline, data.test, Settings(config.limit))
    report.counts["bad_lines"] = data.bad_lines
    save_report(report, config.out)
    return LearnResult(report.as_json(), as_table(report))


def _notes(world: ReferencesWorld, out: Path) -> list[str]:
    traces = [trace for traces in world.episodes.values() for trace in traces]
    goals = (world.rewards.goal(t.id, t.instruction, t.solution or ()) for t in traces)
    notes = []
    if unrewarded := sum(not goal.rewards for goal in goals):
        notes.append(
            f"{unrewarded} of {len(traces)} tasks have no check, and give no reward. "
            f"Declare goals in {out / storage.CHECKS}."
        )
    return [*notes, f"Serve it with: maskworld serve --world {out}"]
