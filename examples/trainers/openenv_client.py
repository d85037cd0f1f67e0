"""Plays one episode through OpenEnv's own client.

python examples/trainers/openenv_client.py http://127.0.0.1:8000 "go to cabinet 17" look
"""

import asyncio
import sys

from openenv import GenericEnvClient


async def main(url: str, *actions: str) -> None:
    async with GenericEnvClient(base_url=url) as env:
        print((await env.reset(world="household", seed=7)).observation["text"])
        for action in actions:
            result = await env.step({"message": action})
            print(result.observation["text"], f"[reward {result.reward}, done {result.done}]")


asyncio.run(main(*sys.argv[1:]))
