"""Holds the flags that `demo` and `play` share, and opens the environment that they describe."""

import argparse
import os
from pathlib import Path
from typing import Any, get_args

from maskworld import WorldEnv, wire
from maskworld_envs.registry import BUILT_IN, find_world
from maskworld_server.cli.shared_flags import add_task_flags
from maskworld_server.flags import add_allow_unfit, pass_on_allow_unfit


def add_episode_flags(parser: argparse.ArgumentParser, *, seed: int | None) -> None:
    add_task_flags(parser, seed=seed)
    parser.add_argument("--url", help="default: MASKWORLD_URL, else an embedded server")
    parser.add_argument("--style", choices=get_args(wire.Style), default="canonical")
    add_allow_unfit(parser)


def open_env(arguments: argparse.Namespace, **settings: Any) -> WorldEnv:
    """Open the environment. If `--world` is a path, the embedded server hosts that world."""
    world = arguments.world
    pass_on_allow_unfit(arguments)
    if world not in BUILT_IN and Path(world).exists():
        os.environ["MASKWORLD_WORLD"], world = world, find_world(world).name
    return WorldEnv(
        url=arguments.url,
        world=None if settings.get("tasks") else world,
        steering={"style": arguments.style},
        split=arguments.split,
        difficulty=arguments.difficulty,
        **settings,
    )
