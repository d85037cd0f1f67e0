"""This is a drop-in replacement for `alfworld.agents.environment`. It does not need ALFWorld."""

import argparse
import functools
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from maskworld import wire
from maskworld._client import DEFAULT_TIMEOUT
from maskworld._embedded import find_server
from maskworld.adapters._stand_in import StandIn
from maskworld.adapters._textworld import GENERATED, BatchEnv
from maskworld.alfworld_games import TASK_TYPES, task_type_of_game, why_excluded
from maskworld.errors import InvalidRequestError
from maskworld.validation import validated

__all__ = ["AlfredTWEnv", "get_environment", "install"]

_PATH_KEYS = {
    "train": "data_path",
    "eval_in_distribution": "eval_id_data_path",
    "eval_out_of_distribution": "eval_ood_data_path",
}
# Each has our split, the first seed, and the number of games in ALFWorld's split.
_GENERATED_SPLITS = {
    "train": ("train", 0, 3553),
    "eval_in_distribution": ("train", 1 << 30, 140),
    "eval_out_of_distribution": ("test", 0, 134),
}
_TYPE_IDS = dict(enumerate(TASK_TYPES.values(), start=1))
_DEFAULT_MAX_STEPS = 50
_installed_settings: dict[str, Any] = {}


def install(**settings: Any) -> None:
    """Replace the `alfworld` package in this process, so that an agent's imports work unchanged.

    `settings` become the defaults of every `AlfredTWEnv`. Call it before `import alfworld`.
    """
    _stand_in().install()
    _installed_settings.clear()
    _installed_settings.update(settings)


def get_environment(env_type: str) -> type["AlfredTWEnv"]:
    if env_type != "AlfredTWEnv":
        raise NotImplementedError(f"maskworld replaces AlfredTWEnv, but not {env_type}")
    return AlfredTWEnv


class AlfredTWEnv:
    """Lists the games that ALFWorld's `config` names for `train_eval`.

    With no config, or with `generated` as the data path, it plays generated tasks. `settings` are
    `url`, `api_key`, `timeout` and those of a reset. They override `config["maskworld"]`.
    """

    def __init__(
        self, config: Mapping[str, Any] | None = None, train_eval: str = "train", **settings: Any
    ) -> None:
        if train_eval not in _PATH_KEYS:
            raise InvalidRequestError(f"`train_eval` must be one of {', '.join(_PATH_KEYS)}")
        self.config, self.train_eval = config or {}, train_eval
        self.settings = _installed_settings | dict(self._option("maskworld") or {}) | settings
        self._connection = {
            "url": self.settings.pop("url", None),
            "api_key": self.settings.pop("api_key", None),
            "timeout": self.settings.pop("timeout", DEFAULT_TIMEOUT),
        }
        validated(wire.ResetRequest, self.settings)
        if train_eval == "train" and self._option("env.domain_randomization"):
            warnings.warn("maskworld ignores `env.domain_randomization`", stacklevel=2)
        self.collect_game_files()

    def collect_game_files(self, verbose: bool = False) -> None:
        """Set `game_files` and `num_games`. `verbose` prints why each other game is skipped."""
        path_key = f"dataset.{_PATH_KEYS[self.train_eval]}"
        folder = self._option(path_key) if self._option("dataset") else GENERATED
        if folder is None:
            raise InvalidRequestError(f"the config has no `{path_key}`")
        limit_key = "num_train_games" if self.train_eval == "train" else "num_eval_games"
        limit = max(self._option(f"dataset.{limit_key}") or 0, 0) or None
        type_ids = self._option("env.task_types") or _TYPE_IDS
        task_types = {_TYPE_IDS[number] for number in type_ids if number in _TYPE_IDS}
        if folder != GENERATED:
            self.game_files = _find_games(os.path.expandvars(folder), task_types, verbose)[:limit]
        elif len(task_types) < len(TASK_TYPES):
            raise InvalidRequestError("generated tasks have all six `env.task_types`")
        else:
            split, first, count = _GENERATED_SPLITS[self.train_eval]
            seeds = range(first, first + (limit or count))
            self.game_files = [f"{GENERATED}:{split}:{seed}" for seed in seeds]
        self.num_games = len(self.game_files)

    def init_env(self, batch_size: int) -> BatchEnv:
        method = self._option("general.training_method") or "dagger"
        section = "rl" if method == "dqn" else "dagger"
        max_steps = self._option(f"{section}.training.max_nb_steps_per_episode")
        defaults = {
            "world": "household",
            "grounding": "rules",
            "strict": True,
            "max_steps": max_steps or _DEFAULT_MAX_STEPS,
            "expert_plan": method == "dagger" and self.train_eval == "train",
        }
        return BatchEnv(self.game_files, batch_size, defaults | self.settings, self._connection)

    def __getstate__(self) -> dict[str, Any]:
        """Name this process's server in the pickle, or each Ray actor would start its own."""
        address = find_server(self._connection["url"], self._connection["api_key"])
        return vars(self) | {"_connection": self._connection | address._asdict()}

    def _option(self, dotted_key: str) -> Any:
        value: Any = self.config
        for key in dotted_key.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return value


def _find_games(folder: str, task_types: set[str], verbose: bool) -> list[str]:
    """List the games in `os.walk`'s order, as ALFWorld does, so that a seed gives the same ones."""
    if not Path(folder).is_dir():
        raise InvalidRequestError(
            f"{folder}: no such folder; set ALFWORLD_DATA, or give `{GENERATED}` as the data path"
        )
    games = []
    for root, _, files in os.walk(folder, topdown=False):
        if "game.tw-pddl" not in files:
            continue
        path = Path(root, "game.tw-pddl")
        reason = why_excluded(path, path.relative_to(folder).as_posix())
        if len(task_types) < len(TASK_TYPES) and task_type_of_game(path) not in task_types:
            reason = "its type is not in `env.task_types`"
        if reason is None:
            games.append(os.path.join(root, path.name))  # noqa: PTH118  (keeps a leading `./`)
        elif verbose:
            print(f"skipped {path}: {reason}")
    if not games:
        raise InvalidRequestError(f"{folder} holds no playable game.tw-pddl of those task types")
    return games


@functools.cache
def _stand_in() -> StandIn:
    """Build the import hook that serves the `alfworld` modules which agents import."""
    # Importing ALFWorld sets this variable, and its configs count on that.
    data = os.environ.setdefault("ALFWORLD_DATA", str(Path.home() / ".cache" / "alfworld"))
    # Releases before 0.4 had the class where `get_environment` is now.
    environment = {"AlfredTWEnv": AlfredTWEnv, "get_environment": get_environment}
    contents: dict[str, dict[str, Any]] = {
        "alfworld": {"ALFWORLD_DATA": data},
        "alfworld.info": {"ALFWORLD_DATA": data},
        "alfworld.agents": {},
        "alfworld.agents.environment": environment,
        "alfworld.agents.environment.alfred_tw_env": {"AlfredTWEnv": AlfredTWEnv},
        "alfworld.agents.modules": {},
        "alfworld.agents.modules.generic": {"load_config": _load_config},
    }
    return StandIn("alfworld", contents)


def _load_config() -> Any:
    """Read the config that the command line names, with its `-p section.key=value` overrides."""
    import yaml

    parser = argparse.ArgumentParser()
    parser.add_argument("config_file", type=Path)
    parser.add_argument("-p", "--params", nargs="+", default=[], metavar="SECTION.KEY=VALUE")
    arguments = parser.parse_args()
    config = yaml.safe_load(arguments.config_file.read_bytes())
    for override in arguments.params:
        dotted_key, _, value = override.partition("=")
        *sections, key = dotted_key.split(".")
        section = config
        for name in sections:
            section = section.setdefault(name, {})
        section[key] = yaml.safe_load(value)
    return config
