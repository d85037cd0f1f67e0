"""The `references` method: a model picks each reply's template, and edits a tracked state."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.learned import storage
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.registry import find_world
from maskworld_envs.traces.trace import Trace, sample_of
from maskworld_server.backends.loading import is_small, load_local
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.draft import Draft, is_main_process
from maskworld_server.learning.evaluation.baselines import Baselines
from maskworld_server.learning.evaluation.evaluator import Evaluator
from maskworld_server.learning.evaluation.fidelity import Settings
from maskworld_server.learning.evaluation.report import as_table, write_report, wrote_report
from maskworld_server.learning.evaluation.scoring import score
from maskworld_server.learning.methods import LearnData
from maskworld_server.learning.references.baselines import baselines_of
from maskworld_server.learning.references.dataset import ReferencesDataset
from maskworld_server.progress import training_bar

_MIN_SHARE_OF_FAMILIAR_REPLIES = 0.4
"""Recorded games and tool calls have 0.55 to 0.7, and a database's query results about 0.25."""
_SAMPLE_STEPS = 2000


def suits(config: LearnConfig, data: LearnData) -> str:
    """Say why this last method fits, or raise with advice if it does not fit either."""
    if all(trace.state is not None for trace in data.train):
        return "the logs have a state"
    if config.base:
        return "--base gives it a model to start from"
    if (share := _share_of_familiar_replies(data.train)) >= _MIN_SHARE_OF_FAMILIAR_REPLIES:
        return "the logs' replies follow templates"
    raise InvalidRequestError(
        f"no method suits these logs. They have no state, and only {share:.0%} of their text "
        "follows a template that another episode has too, so a small model cannot learn to write "
        "them. Fine-tune a pretrained model with --base (which needs a GPU), or serve the real "
        "tools with `maskworld serve --world tools.py`. `--method references` tries anyway"
    )


def learn(config: LearnConfig, data: LearnData, draft: Draft) -> LearnResult:
    assert config.name
    world = _world_of(config.name, data)
    if not draft.is_trained:
        if config.base and not is_small(config.base):
            _fine_tune(config, world, data, draft.model)
        else:
            from maskworld_server.learning.small.supervised import train_small  # It imports torch.

            train_small(config, [world], draft.model)
        draft.mark_trained()
    if not is_main_process():
        return LearnResult()
    storage.save_world(world, draft.path)
    result = _score(config, world, world, data, draft)
    return replace(result, notes=[*result.notes, *_notes(world, config.out)])


def fine_tune_for_world(config: LearnConfig, data: LearnData, draft: Draft) -> LearnResult:
    """Make only a model, for `learn --world`. It is scored against this method's baselines."""
    assert config.world
    baseline_world, world = _world_of(config.world, data), find_world(config.world)
    if not draft.is_trained:
        _fine_tune(config, world, data, draft.model)
        draft.mark_trained()
    return (
        _score(config, world, baseline_world, data, draft) if is_main_process() else LearnResult()
    )


def baselines(world: ReferencesWorld) -> Baselines:
    return baselines_of(world)


def _world_of(name: str, data: LearnData) -> ReferencesWorld:
    return ReferencesWorld.from_logs(name, data.train, data.test, data.rewards)


def _share_of_familiar_replies(traces: Sequence[Trace]) -> float:
    """Return the share of the replies' text whose template recurs in another episode."""
    sample = sample_of(traces, _SAMPLE_STEPS)
    dataset = ReferencesDataset(ReferencesWorld.from_logs("sample", sample))
    answers = [
        [turn.rules_text for turn in dataset.scored_turns(trace, large=False)] for trace in sample
    ]
    episodes_with = Counter(answer for episode in answers for answer in set(episode))
    steps = [answer for episode in answers for answer in episode]
    familiar = (answer for answer in steps if episodes_with[answer] > 1)
    return sum(map(len, familiar)) / max(1, sum(map(len, steps)))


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
    config: LearnConfig,
    world: World[Any],
    baseline_world: ReferencesWorld,
    data: LearnData,
    draft: Draft,
) -> LearnResult:
    backend = load_local(str(draft.model.resolve()))
    backend.name = baseline_world.name
    # The verdict needs the share of steps that a server could not answer.
    settings = Settings(config.limit, checked=not world.has_rules)
    report = score(Evaluator(world, backend), baselines(baseline_world), data.test, settings)
    report.counts["bad_lines"] = data.bad_lines
    write_report(report, draft.path)
    figures, model = report.as_json(), report.results[0]
    # The terminal's table keeps to the scores that the baselines have too.
    model.scores = {key: v for key, v in model.scores.items() if not key.startswith("checked_")}
    return LearnResult(figures, as_table(report), [wrote_report(config.out)])


def _notes(world: ReferencesWorld, out: Path) -> list[str]:
    traces = [trace for traces in world.episodes.values() for trace in traces]
    goals = (world.rewards.goal(t.id, t.instruction, t.solution or ()) for t in traces)
    notes = []
    if unrewarded := sum(not goal.rewards for goal in goals):
        notes.append(
            f"{unrewarded} of {len(traces)} tasks have no check, and give no reward. "
            f"Declare goals in {out / storage.CHECKS}."
        )
    return notes
