"""The stages that train a small model and make no world: `pretrain`, `sft` and `rl`."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.registry import find_worlds
from maskworld_envs.traces.trace import hold_out
from maskworld_server.backends.block_profile import Profile
from maskworld_server.backends.loading import folder_of, is_transcript_model
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.learning.config import LearnConfig, LearnResult, Stage
from maskworld_server.learning.evaluation.scoring import load_logs, open_judge
from maskworld_server.learning.rl.learner import Learner
from maskworld_server.learning.rl.loop import RLConfig, reinforce
from maskworld_server.learning.rl.prompts import RLPrompt
from maskworld_server.learning.small.rl import SmallLearner
from maskworld_server.learning.small.supervised import (
    DEFAULT_MINUTES,
    load_base,
    plays,
    train_small,
)
from maskworld_server.learning.transcript.rl import TranscriptLearner
from maskworld_server.progress import training_bar


def pretrain(config: LearnConfig, out: Path) -> LearnResult:
    """Train on each path as one domain, leaving out the episodes that `learn` would hold out."""
    domains = []
    for path in config.logs:
        train, _ = hold_out(load_logs([path], config.games).traces, config.holdout)
        domains.append(ReferencesWorld.from_logs(path.stem, train, []))
    train_small(config, domains, out)
    return LearnResult(notes=[f"Go on with: maskworld learn LOGS --name NAME --base {config.out}"])


def sft(config: LearnConfig, out: Path) -> LearnResult:
    """Train one model for several worlds."""
    worlds = find_worlds(map(str, config.logs))
    train_small(config, worlds, out)
    return _how_to_serve(worlds, config.out)


def rl(config: LearnConfig, out: Path) -> LearnResult:
    """Train `config.base` by RL, or else the model that the worlds share."""
    worlds = find_worlds(map(str, config.logs))
    base = config.base or _shared_model(worlds)
    if folder_of(base).resolve() == config.out.resolve():
        raise InvalidRequestError("--out must not be the model that it starts from")
    judge = open_judge(config.judge_url, config.judge_model, config.judge_api_key)
    names = [world.name for world in worlds]
    profile = Profile.read(config.blocks, names) if config.blocks else Profile()
    torch.set_num_threads(config.threads or 1)
    learner: Learner[Any, Any]
    if is_transcript_model(base):
        learner = TranscriptLearner(TranscriptModel.load(Path(base)))
    else:
        learner = SmallLearner(load_base(base))
    if missing := set(plays(worlds)) - set(learner.plays):
        raise InvalidRequestError(f"{base} was not trained for `{min(missing)}`; see --stage sft")

    def with_block_size(prompt: RLPrompt) -> RLPrompt:
        size = config.block_size or profile.of(prompt.world.name).for_training(prompt.id)
        return replace(prompt, request=replace(prompt.request, block_size=size))

    prompts = [with_block_size(prompt) for world in worlds for prompt in learner.prompts(world)]
    rl_config = RLConfig(
        objective=config.objective or RLConfig.objective,
        steps=config.steps or RLConfig.steps,
        minutes=config.minutes_or(DEFAULT_MINUTES),
        groups=learner.groups,
        learning_rate=config.learning_rate or RLConfig.learning_rate,
        seed=config.seed,
    )
    with training_bar("Reinforcing", "reward") as on_step:
        asyncio.run(reinforce(learner, prompts, out, rl_config, on_step, judge))
    return _how_to_serve(worlds, config.out)


STAGES: dict[Stage, Callable[[LearnConfig, Path], LearnResult]] = {
    "pretrain": pretrain,
    "sft": sft,
    "rl": rl,
}


def _shared_model(worlds: Sequence[World[Any]]) -> str:
    model, *others = {str(world.own_model or world.small_model or "") for world in worlds}
    if others or not model:
        raise InvalidRequestError(
            "these worlds share no model: give --base, a model from `learn --stage sft WORLD...`"
        )
    return model


def _how_to_serve(worlds: Sequence[World[Any]], out: Path) -> LearnResult:
    flags = " ".join(f"--model {world.name}={out}" for world in worlds)
    return LearnResult(notes=[f"Serve it, or score it with `eval`, by adding: {flags}"])
