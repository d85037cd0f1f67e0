"""Trains with GRPO in SkyRL. Run make_dataset.py first. Arguments override DEFAULTS.

python examples/trainers/skyrl_train.py environment.skyrl_gym.maskworld.url=http://127.0.0.1:8000
"""

import sys
from dataclasses import dataclass, field

from skyrl.train.config.config import EnvironmentConfig, SkyRLGymConfig, SkyRLTrainConfig

DEFAULTS = [
    "environment.env_class=maskworld",
    "environment.skyrl_gym.maskworld.world=apps-v1",
    "environment.skyrl_gym.maskworld.shaping=0.5",
    "generator.max_turns=30",  # The default is 1.
    "generator.max_input_length=24576",  # The whole chat, tools included. The default is 512.
    "data.train_data=[data/maskworld/train.jsonl]",
    "data.val_data=[data/maskworld/test.jsonl]",
    "trainer.policy.model.path=Qwen/Qwen2.5-1.5B-Instruct",
    "trainer.algorithm.advantage_estimator=grpo",
    "trainer.train_batch_size=64",
    "trainer.policy_mini_batch_size=64",
    "trainer.logger=console",
]


# SkyRL refuses keys that its dataclasses lack, so these add `environment.skyrl_gym.maskworld`.
@dataclass
class GymConfig(SkyRLGymConfig):
    maskworld: dict = field(default_factory=dict)


@dataclass
class Environment(EnvironmentConfig):
    skyrl_gym: GymConfig = field(default_factory=GymConfig)


@dataclass
class Config(SkyRLTrainConfig):
    environment: Environment = field(default_factory=Environment)


def train(config: Config) -> None:
    from skyrl.train.entrypoints.main_base import BasePPOExp

    import maskworld.adapters.skyrl  # noqa: F401  (registers the environment in Ray's worker)

    BasePPOExp(config).run()


def main() -> None:
    import ray
    from skyrl.train.entrypoints.main_base import validate_cfg
    from skyrl.train.utils import initialize_ray

    config = Config.from_cli_overrides([*DEFAULTS, *sys.argv[1:]])
    validate_cfg(config)
    initialize_ray(config)
    ray.get(ray.remote(num_cpus=1)(train).remote(config))


if __name__ == "__main__":
    main()
