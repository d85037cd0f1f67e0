"""The `transcript` method: a masked diffusion model reads the episode and writes each reply."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.learned import storage
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.state.actions import read_action
from maskworld_envs.traces.trace import Trace, sample_of
from maskworld_server.backends.loading import load_local
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.draft import Draft
from maskworld_server.learning.evaluation.baselines import Baselines
from maskworld_server.learning.evaluation.evaluator import Evaluator, cases_of
from maskworld_server.learning.evaluation.fidelity import Settings
from maskworld_server.learning.evaluation.report import as_table, write_report, wrote_report
from maskworld_server.learning.evaluation.scoring import score
from maskworld_server.learning.methods import LearnData
from maskworld_server.learning.transcript.scores import baselines_of
from maskworld_server.learning.transcript.vocabulary import train_tokenizer
from maskworld_server.learning.transcript.win_mining import mine_win_conditions
from maskworld_server.progress import training_bar

MIN_STEPS = 10_000
"""The training logs need this many steps for this method to be the default."""
DEFAULT_MINUTES = 15
SCORING_SHARE, MAX_SCORING_SECONDS = 0.2, 45
TIMED_STEPS = 60
BASELINE_SECONDS = 8
PREDICTIONS_PER_STEP = 5
"""Scoring predicts a step three times: one ahead, in closed loop and in free play.

The other two are a safety margin.
"""


def suits(config: LearnConfig, data: LearnData) -> str | None:
    steps = [step for trace in data.train for step in trace.steps]
    if config.base or len(steps) < MIN_STEPS or any(step.state for step in steps):
        return None
    sample = steps[:: len(steps) // 1000]
    tool_calls = sum(read_action(step.action).template is None for step in sample)
    if tool_calls > len(sample) / 2:
        return None
    return f"the logs have {len(steps)} steps of text to learn from, and no state"


def learn(config: LearnConfig, data: LearnData, draft: Draft) -> LearnResult:
    assert config.name
    if config.base:
        raise InvalidRequestError("method `transcript` trains from scratch, and takes no --base")
    minutes = config.minutes_or(DEFAULT_MINUTES)
    scoring_seconds = min(60 * minutes * SCORING_SHARE, MAX_SCORING_SECONDS)
    world = world_of(config.name, data)
    storage.save_world(world, draft.path)
    if not draft.is_trained:
        _train(config, data, world, draft.model, minutes - scoring_seconds / 60)
        draft.mark_trained()

    backend = load_local(str(draft.model.resolve()))
    backend.name = world.name
    evaluator, limit = Evaluator(world, backend), config.limit
    if limit is None:
        limit = asyncio.run(_affordable_steps(evaluator, data.test, scoring_seconds))
    report = score(evaluator, baselines(world), data.test, Settings(limit))
    report.counts["bad_lines"] = data.bad_lines
    write_report(report, draft.path)
    return LearnResult(report.as_json(), as_table(report), _notes(world, config))


def baselines(world: TranscriptWorld) -> Baselines:
    return baselines_of(world)


def world_of(name: str, data: LearnData) -> TranscriptWorld:
    """Build the world from what counting finds in the logs. It has no model yet."""
    tokenizer = train_tokenizer(data.train)
    episodes: dict[Split, list[Trace]] = {"train": data.train, "test": data.test}
    win_conditions = mine_win_conditions(tokenizer, data.train)
    return TranscriptWorld(name, tokenizer, episodes, data.rewards, win_conditions)


async def _affordable_steps(evaluator: Evaluator, traces: Sequence[Trace], seconds: float) -> int:
    """Estimate how many held-out steps can be scored in `seconds`, by timing a few."""
    cases, started = cases_of(evaluator.world, sample_of(traces, TIMED_STEPS)), time.monotonic()
    await evaluator.one_step(cases, lambda: None)
    spent = time.monotonic() - started
    left = seconds - spent - BASELINE_SECONDS
    return max(1, int(len(cases) * left / (spent * PREDICTIONS_PER_STEP)))


def _train(
    config: LearnConfig, data: LearnData, world: TranscriptWorld, out: Path, minutes: float
) -> None:
    from maskworld_server.backends.transcript.checkpoint import TranscriptModel
    from maskworld_server.learning.transcript.rows import TrainingData
    from maskworld_server.learning.transcript.trainer import TrainConfig, train

    tokenizer = world.tokenizer
    examples = TrainingData(tokenizer, data.train)
    model = TranscriptModel.untrained(tokenizer, world.name, config.seed)
    training = TrainConfig(
        steps=config.steps or TrainConfig.steps,
        minutes=minutes,
        setup_seconds=time.monotonic() - data.started,
        learning_rate=config.learning_rate or TrainConfig.learning_rate,
        threads=config.threads,
        seed=config.seed,
    )
    with training_bar("Training", "loss") as on_step:
        train(model, examples, out, training, on_step)


def _notes(world: TranscriptWorld, config: LearnConfig) -> list[str]:
    notes, checks = [wrote_report(config.out)], config.out / storage.CHECKS
    if not world.rewards.goals and world.best_return > 0:
        notes.append(f"Reward is the model's prediction. Goals in {checks} would replace it.")
    elif not world.rewards.goals:
        notes.append(
            f"The logs have no reward, so the world gives none. Declare goals in {checks}."
        )
    return [*notes, f"Serve it with: maskworld serve --world {config.out}"]
