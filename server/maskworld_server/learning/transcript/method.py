"""Method `transcript`: a masked diffusion model reads the episode so far, and is the world."""

import asyncio
import math
import time
from collections.abc import Sequence

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.learned import storage
from maskworld_envs.learned.transcript.episodes import Episode
from maskworld_envs.learned.transcript.tokenizer import Tokenizer
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.state.actions import read_action
from maskworld_envs.traces.trace import Trace, sample_of
from maskworld_server.backends.loading import load_local
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.evaluation.evaluator import Evaluator, cases_of
from maskworld_server.learning.evaluation.fidelity import Settings
from maskworld_server.learning.evaluation.report import as_table
from maskworld_server.learning.evaluation.scoring import save_report, score
from maskworld_server.learning.methods import LearnData
from maskworld_server.progress import training_bar

MIN_STEPS = 10_000
"""Of training logs, for this method to be the default."""
DEFAULT_MINUTES = 15
SCORING_SHARE, MAX_SCORING_SECONDS = 0.2, 45
TIMED_STEPS = 60
BASELINE_SECONDS = 8
PREDICTIONS_PER_STEP = 5
"""One step ahead, in closed loop and in free play, with the baselines' and a margin."""


def suits(config: LearnConfig, data: LearnData) -> str | None:
    steps = [step for trace in data.train for step in trace.steps]
    if config.base or len(steps) < MIN_STEPS or any(step.state for step in steps):
        return None
    sample = steps[:: len(steps) // 1000]
    if 2 * sum(read_action(step.action).template is None for step in sample) > len(sample):
        return None  # They are tool calls.
    return f"the logs have {len(steps)} steps of text to learn from, and no state"


def learn(config: LearnConfig, data: LearnData) -> LearnResult:
    assert config.name
    if config.base:
        raise InvalidRequestError("method `transcript` trains from scratch, and takes no --base")
    minutes = config.minutes or (math.inf if config.steps else DEFAULT_MINUTES)
    scoring_seconds = min(60 * minutes * SCORING_SHARE, MAX_SCORING_SECONDS)
    episodes: dict[Split, list[Trace]] = {"train": data.train, "test": data.test}
    world = TranscriptWorld(config.name, Tokenizer.train(data.train), episodes, data.rewards)
    _train(config, data, world, minutes - scoring_seconds / 60)

    backend = load_local(str((config.out / storage.MODEL).resolve()))
    backend.name = world.name
    evaluator, limit = Evaluator(world, backend), config.limit
    if limit is None:
        limit = asyncio.run(_affordable_steps(evaluator, data.test, scoring_seconds))
    report = score(evaluator, world, data.test, Settings(limit))
    report.counts["bad_lines"] = data.bad_lines
    save_report(report, config.out)
    return LearnResult(report.as_json(), as_table(report), _notes(world, config))


async def _affordable_steps(evaluator: Evaluator, traces: Sequence[Trace], seconds: float) -> int:
    """How many held-out steps can be scored in `seconds`, judging by a few."""
    cases, started = cases_of(evaluator.world, sample_of(traces, TIMED_STEPS)), time.monotonic()
    await evaluator.one_step(cases, lambda: None)
    spent = time.monotonic() - started
    left = seconds - spent - BASELINE_SECONDS
    return max(1, int(len(cases) * left / (spent * PREDICTIONS_PER_STEP)))


def _train(config: LearnConfig, data: LearnData, world: TranscriptWorld, minutes: float) -> None:
    from maskworld_server.backends.transcript.checkpoint import CONFIG_FILE, TranscriptModel
    from maskworld_server.learning.transcript.dataset import TrainingData
    from maskworld_server.learning.transcript.trainer import TrainConfig, train

    tokenizer, folder = world.tokenizer, config.out / storage.MODEL
    examples = TrainingData(tokenizer, [Episode.encode(tokenizer, trace) for trace in data.train])
    (folder / CONFIG_FILE).unlink(missing_ok=True)  # An old model must not pass as the new.
    storage.save_world(world, config.out, data.checks_text)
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
        train(model, examples, folder, training, on_step)


def _notes(world: TranscriptWorld, config: LearnConfig) -> list[str]:
    notes, checks = [], config.out / storage.CHECKS
    if not world.rewards.goals and world.best_return > 0:
        notes.append(f"Reward is the model's prediction. Goals in {checks} would replace it.")
    elif not world.rewards.goals:
        notes.append(
            f"The logs have no reward, so the world gives none. Declare goals in {checks}."
        )
    return [*notes, f"Serve it with: maskworld serve --world {config.out}"]
