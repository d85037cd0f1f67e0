"""The stages that train a small model and make no world: `pretrain`, `sft` and `rl`."""

import asyncio
import math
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
from maskworld_server.backends.loading import folder_of, is_small, is_transcript_model
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.learning.config import LearnConfig, LearnResult, Stage
from maskworld_server.learning.evaluation.scoring import load_logs, open_judge
from maskworld_server.learning.rl.loop import RLConfig, reinforce
from maskworld_server.learning.rl.prompts import RLPrompt, rl_prompts_of
from maskworld_server.learning.small import trainer
from maskworld_server.learning.small.mixing import Mixture
from maskworld_server.learning.small.trainer import TrainConfig
from maskworld_server.learning.transcript import rl as transcript_rl
from maskworld_server.progress import training_bar

DEFAULT_MINUTES = 10
MIN_STEPS = 400
MAX_EPOCHS = 120
LEARNING_RATE_FROM_BASE = 0.004


def pretrain(config: LearnConfig) -> LearnResult:
    """Each path is one domain. Episodes that `learn` would later hold out are left out here too."""
    domains = []
    for path in config.logs:
        train, _ = hold_out(load_logs([path], config.games).traces, config.holdout)
        domains.append(ReferencesWorld.from_logs(path.stem, train, []))
    train_small(config, Mixture(domains, informative_only=True), config.out, [])
    return LearnResult(notes=[f"Go on with: maskworld learn LOGS --name NAME --base {config.out}"])


def sft(config: LearnConfig) -> LearnResult:
    """Train one model for several worlds."""
    worlds = find_worlds(map(str, config.logs))
    train_small(config, Mixture(worlds), config.out, _plays(worlds))
    return _how_to_serve(worlds, config.out)


def rl(config: LearnConfig) -> LearnResult:
    worlds = find_worlds(map(str, config.logs))
    base = config.base or _shared_model(worlds)
    if folder_of(base).resolve() == config.out.resolve():
        raise InvalidRequestError("--out must not be the model that it starts from")
    model = (
        TranscriptModel.load(Path(base))
        if is_transcript_model(base)
        else _load_base(base, config.out)
    )
    judge = open_judge(config.judge_url, config.judge_model, config.judge_api_key)
    if missing := set(_plays(worlds)) - set(model.plays):
        raise InvalidRequestError(f"{base} was not trained for `{min(missing)}`; see --stage sft")
    names = [world.name for world in worlds]
    profile = Profile.read(config.blocks, names) if config.blocks else Profile()

    def with_block_size(prompt: RLPrompt) -> RLPrompt:
        size = config.block_size or profile.of(prompt.world.name).for_training(prompt.id)
        return replace(prompt, request=replace(prompt.request, block_size=size))

    rl_config = RLConfig(
        objective=config.objective or RLConfig.objective,
        steps=config.steps or RLConfig.steps,
        minutes=_minutes(config),
        learning_rate=config.learning_rate or RLConfig.learning_rate,
        seed=config.seed,
    )
    torch.set_num_threads(config.threads or 1)
    prompts: list[RLPrompt] = []
    for world in worlds:
        if isinstance(model, SmallModel):
            prompts += map(with_block_size, rl_prompts_of(world, "train"))
        else:
            prompts += map(with_block_size, transcript_rl.determined_prompts(world))
    with training_bar("Reinforcing", "reward") as on_step:
        if isinstance(model, SmallModel):
            asyncio.run(reinforce(model, prompts, config.out, rl_config, on_step, judge))
        elif judge:
            raise InvalidRequestError("a model of method `transcript` is reinforced with no judge")
        else:
            rl_config = replace(rl_config, groups=transcript_rl.GROUPS)
            asyncio.run(transcript_rl.reinforce(model, prompts, config.out, rl_config, on_step))
    return _how_to_serve(worlds, config.out)


STAGES: dict[Stage, Callable[[LearnConfig], LearnResult]] = {
    "pretrain": pretrain,
    "sft": sft,
    "rl": rl,
}


def train_small(config: LearnConfig, mixture: Mixture, out: Path, plays: Sequence[str]) -> None:
    """Supervised training of a small model, from scratch or from `config.base`."""
    torch.set_num_threads(config.threads or 1)
    turns = mixture.for_vocabulary
    base = _load_base(config.base, out) if config.base else None
    default_rate = LEARNING_RATE_FROM_BASE if base else TrainConfig.learning_rate
    training = TrainConfig(
        steps=config.steps or max(MIN_STEPS, MAX_EPOCHS * len(turns) // TrainConfig.batch_size),
        minutes=_minutes(config),
        learning_rate=config.learning_rate or default_rate,
        seed=config.seed,
    )
    model = trainer.extended(base, turns, training) if base else trainer.untrained(turns, training)
    with training_bar("Training", "loss") as on_step:
        trainer.fit(model, mixture.draw, out, plays, training, on_step)


def _shared_model(worlds: Sequence[World[Any]]) -> str:
    model, *others = {str(world.own_model or world.small_model or "") for world in worlds}
    if others or not model:
        raise InvalidRequestError(
            "these worlds share no model: give --base, a model from `learn --stage sft WORLD...`"
        )
    return model


def _load_base(base: str, out: Path) -> SmallModel:
    if is_transcript_model(base):
        raise InvalidRequestError(
            f"`{base}` is of method `transcript`; only --stage rl goes on from it"
        )
    if not is_small(base):
        raise InvalidRequestError(f"`{base}` is no small model, and this stage trains no other")
    if folder_of(base).resolve() == out.resolve():
        raise InvalidRequestError("--out must not be the model that it starts from")
    return SmallModel.load(folder_of(base))


def _minutes(config: LearnConfig) -> float:
    return float(config.minutes or (math.inf if config.steps else DEFAULT_MINUTES))


def _plays(worlds: Sequence[World[Any]]) -> list[str]:
    """The `SmallModel.plays` of a model for these worlds."""
    return sorted({world.small_model or world.name for world in worlds})


def _how_to_serve(worlds: Sequence[World[Any]], out: Path) -> LearnResult:
    flags = " ".join(f"--model {world.name}={out}" for world in worlds)
    return LearnResult(notes=[f"Serve it, or score it with `eval`, by adding: {flags}"])
