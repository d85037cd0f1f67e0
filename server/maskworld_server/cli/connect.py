"""The environment that `demo` and `play` open."""

import argparse
import os
from pathlib import Path
from typing import Any

from maskworld import WorldEnv
from maskworld_envs.registry import BUILT_IN, find_world


def open_env(arguments: argparse.Namespace, **settings: Any) -> WorldEnv:
    """`--world` may be a path, which the embedded server then hosts."""
    world = arguments.world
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
