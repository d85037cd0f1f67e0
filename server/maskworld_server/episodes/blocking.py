"""Calls a world that `blocks` from a thread, so that its waiting holds up no other episode."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from maskworld_envs import World

Result = TypeVar("Result")

# The threads only wait, and a whole group of rollouts may be stuck in the same tool.
_THREADS = ThreadPoolExecutor(256, "maskworld-blocking")


async def call_world(world: World[Any], work: Callable[[], Result]) -> Result:
    """Do work that uses the world: in a thread if the world blocks, and otherwise at once."""
    if world.blocks:
        return await asyncio.get_running_loop().run_in_executor(_THREADS, work)
    return work()
