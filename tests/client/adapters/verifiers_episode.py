"""Runs in verifiers' environment: its OpenEnv loop, with a player that follows a script."""

import asyncio
import contextlib
import sys
from types import SimpleNamespace

from verifiers.v1.tasksets.openenv.taskset import OpenEnvConfig, OpenEnvEnv, OpenEnvTaskset

url, *actions = sys.argv[1:]


class Player:
    trace = SimpleNamespace(record_reward=lambda _, reward: print(reward))

    def interaction(self, task):
        return contextlib.nullcontext(self)

    async def turn(self, observation):
        assert "solution" not in observation
        return SimpleNamespace(terminated=False, last_reply=actions.pop(0))


[task] = OpenEnvTaskset(OpenEnvConfig(id="openenv", base_url=url, resets=[{"seed": 7}])).load()
asyncio.run(OpenEnvEnv.run(None, task, SimpleNamespace(player=Player())))
