"""Plays one episode through SkyRL-gym, in the way that SkyRL's generator does.

python examples/trainers/skyrl_env.py "go to cabinet 17" look
"""

import sys

import skyrl_gym

import maskworld.adapters.skyrl  # noqa: F401

env = skyrl_gym.make("maskworld", env_config={"world": "household"}, extras={"seed": 7})
chat, _ = env.init([{"role": "system", "content": "Answer with one command."}])
print(chat[-1]["content"])
for action in sys.argv[1:]:
    print(env.step(action)["observations"])
print(env.get_metrics())
env.close()
