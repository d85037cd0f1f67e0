"""The `transcript` method: a masked diffusion model reads the episode and writes each reply."""

import asyncio
import math
import time
from collections.abc import Sequence
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split
from maskworld_envs.audit import AuditReport
from maskworld_envs.learned import storage, verdicts
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.state.actions import read_action
from maskworld_envs.traces.trace import Trace, sample_of
from maskworld_server.backends.loading import load_local
from maskworld_server.episodes.model_player import ModelPlayer
from maskworld_server.learning.config import LearnConfig, LearnResult
from maskworld_server.learning.draft import Draft
from maskworld_server.learning.evaluation.baselines import Baselines
from maskworld_server.learning.evaluation.evaluator import Evaluator, cases_of
from maskworld_server.learning.evaluation.fidelity import Settings
from maskworld_server.learning.evaluation.report import as_table, write_report, wrote_report
from maskworld_server.learning.evaluation.scoring import score
from maskworld_server.learning.methods import LearnData
from maskworld_server.learning.transcript.counterexamples import Counterexamples, Round
from maskworld_server.learning.transcript.referee import DEFAULT_STEPS, Referee, open_referee
from maskworld_server.learning.transcript.scores import baselines_of
from maskworld_server.learning.transcript.vocabulary import train_tokenizer
from maskworld_server.learning.transcript.win_mining import mine_vetoes
from maskworld_server.learning.transcript.wins import compare_wins
from maskworld_server.progress import training_bar

MIN_STEPS = 10_000
"""The training logs need this many steps for this method to be the default."""
DEFAULT_MINUTES = 15
SCORING_SHARE, MAX_SCORING_SECONDS = 0.2, 45
AUDIT_SHARE, MAX_AUDIT_SECONDS = 0.1, 60
"""The audit gets this share of the time, and of the simulator's steps."""
LOGS_AUDIT_SECONDS = 20
"""With no simulator the audit has a fixed number of plays, which take about this long."""
MIN_REFEREED_TASKS = 10
"""If the simulator gets through fewer held-out tasks, the verdict rests on the logs instead."""
TIMED_STEPS = 60
BASELINE_SECONDS = 8
PREDICTIONS_PER_STEP = 5
"""Scoring predicts a step three times: one ahead, in closed loop and in free play.

The other two are a safety margin.
"""


def suits(config: LearnConfig, data: LearnData) -> str | None:
    steps = [step for trace in data.train for step in trace.steps]
    sample = steps[:: len(steps) // 1000 + 1]
    tool_calls = sum(read_action(step.action).template is None for step in sample)
    if config.base or tool_calls > len(sample) / 2:
        return None
    if config.simulator:
        return "the logs are of text, and their simulator can answer more plays"
    if len(steps) < MIN_STEPS or any(step.state for step in steps):
        return None
    return f"the logs have {len(steps)} steps of text to learn from, and no state"


def learn(config: LearnConfig, data: LearnData, draft: Draft) -> LearnResult:
    if config.base:
        raise InvalidRequestError("method `transcript` trains from scratch, and takes no --base")
    if not config.simulator:
        return _learn(config, data, draft, None)
    with open_referee(config.simulator, data.train, config.games) as referee:
        return _learn(config, data, draft, referee)


def _learn(
    config: LearnConfig, data: LearnData, draft: Draft, referee: Referee | None
) -> LearnResult:
    """Train, audit and score, all within the command's minutes."""
    assert config.name
    seconds = 60 * config.minutes_or(DEFAULT_MINUTES)
    scoring_seconds = min(seconds * SCORING_SHARE, MAX_SCORING_SECONDS)
    audit_seconds = min(seconds * AUDIT_SHARE, MAX_AUDIT_SECONDS if referee else LOGS_AUDIT_SECONDS)
    simulator_steps = config.simulator_steps or DEFAULT_STEPS
    counterexamples = None
    if referee:
        counterexamples = Counterexamples(
            referee,
            data.train,
            draft.scratch,
            steps=(1 - AUDIT_SHARE) * simulator_steps,
            seconds=seconds if math.isfinite(seconds) else 60 * DEFAULT_MINUTES,
            seed=config.seed,
        )
    simulated = counterexamples.rounds[0].plays if counterexamples else []
    world = world_of(config.name, data, simulated)
    storage.save_world(world, draft.path)
    if not draft.is_trained:
        minutes = (seconds - scoring_seconds - audit_seconds) / 60
        _train(config, data, world, counterexamples, draft.model, minutes)
        draft.mark_trained()
    if counterexamples:  # The searches may have found other ways to win.
        world.vetoes = mine_vetoes(world.tokenizer, data.train, counterexamples.plays)
        storage.save_manifest(world, draft.path)

    backend = load_local(str(draft.model.resolve()))
    backend.name, wins = world.name, None
    if referee:
        player, steps = ModelPlayer(world, backend), simulator_steps - referee.steps
        wins = compare_wins(world, player, referee, data.test, steps, audit_seconds)
    evaluator, limit = Evaluator(world, backend), config.limit
    if limit is None:
        left = seconds - (time.monotonic() - data.started) - (0 if referee else audit_seconds)
        scoring_seconds = max(min(scoring_seconds, left), scoring_seconds / 2)
        limit = asyncio.run(_affordable_steps(evaluator, data.test, scoring_seconds))
    report = score(evaluator, baselines(world), data.test, Settings(limit))
    report.counts["bad_lines"] = data.bad_lines
    if referee and wins:
        report.counts["simulator_steps"] = referee.steps
        report.simulator.update(wins.as_json())
        if len(audits := wins.audits()) >= MIN_REFEREED_TASKS:
            verdicts.save_audit(draft.path, AuditReport.of(audits, drops_unsound_tasks=False))
    write_report(report, draft.path)
    return LearnResult(report.as_json(), as_table(report), _notes(world, config))


def baselines(world: TranscriptWorld) -> Baselines:
    return baselines_of(world)


def world_of(name: str, data: LearnData, simulated: Sequence[Trace] = ()) -> TranscriptWorld:
    """Build the world from what counting finds in the logs and the plays. It has no model yet."""
    tokenizer = train_tokenizer([*data.train, *simulated])
    episodes: dict[Split, list[Trace]] = {"train": data.train, "test": data.test}
    vetoes = mine_vetoes(tokenizer, data.train, simulated)
    return TranscriptWorld(name, tokenizer, episodes, data.rewards, vetoes)


async def _affordable_steps(evaluator: Evaluator, traces: Sequence[Trace], seconds: float) -> int:
    """Estimate how many held-out steps can be scored in `seconds`, by timing a few."""
    cases, started = cases_of(evaluator.world, sample_of(traces, TIMED_STEPS)), time.monotonic()
    await evaluator.one_step(cases, lambda: None)
    spent = time.monotonic() - started
    left = seconds - spent - BASELINE_SECONDS
    return max(1, int(len(cases) * left / (spent * PREDICTIONS_PER_STEP)))


def _train(
    config: LearnConfig,
    data: LearnData,
    world: TranscriptWorld,
    counterexamples: Counterexamples | None,
    out: Path,
    minutes: float,
) -> None:
    from maskworld_server.backends.transcript.backend import TranscriptBackend
    from maskworld_server.backends.transcript.checkpoint import TranscriptModel
    from maskworld_server.learning.transcript.rows import TrainingData
    from maskworld_server.learning.transcript.trainer import TrainConfig, train

    first, *later = counterexamples.rounds if counterexamples else [Round()]
    examples = TrainingData(world.tokenizer, data.train, first.plays)
    for found in later:
        examples.add(found.for_training)
    model = TranscriptModel.untrained(
        world.tokenizer, world.name, config.seed, config.size or "small"
    )
    training = TrainConfig(
        steps=config.steps or TrainConfig.steps,
        minutes=minutes,
        setup_seconds=time.monotonic() - data.started,
        learning_rate=config.learning_rate or TrainConfig.learning_rate,
        threads=config.threads,
        seed=config.seed,
    )
    with training_bar("Training", "loss") as show:

        def on_step(step: int, progress: float, loss: float) -> None:
            show(step, progress, loss)
            if counterexamples and counterexamples.is_due(progress):
                # With no goals, the search meets the model's own reward, as it would be served.
                # Foreign names are let through: one may really win, and the rest teach the model.
                kept = world.vetoes.model_copy(update={"winning_names": {}})
                bare = TranscriptWorld(world.name, world.tokenizer, world.episodes, Rewards(), kept)
                backend = TranscriptBackend(world.name, model)
                try:
                    found = counterexamples.next_round(bare, ModelPlayer(bare, backend))
                finally:
                    asyncio.run(backend.close())
                examples.add(found.for_training)

        train(model, examples, out, training, on_step)


def _notes(world: TranscriptWorld, config: LearnConfig) -> list[str]:
    notes, checks = [wrote_report(config.out)], config.out / storage.CHECKS
    if not world.rewards.goals and world.best_return > 0:
        notes.append(f"Reward is the model's prediction. Goals in {checks} would replace it.")
        if not config.simulator:
            notes.append("If you have the logs' simulator, --simulator makes it harder to cheat.")
    elif not world.rewards.goals:
        notes.append(
            f"The logs have no reward, so the world gives none. Declare goals in {checks}."
        )
    return notes
