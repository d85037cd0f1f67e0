"""maskworld offers text environments for agent RL, played by a masked diffusion world model.

Importing this package registers the Gymnasium ids. It never loads torch.
"""

import gymnasium

from maskworld._client import AsyncClient, Client
from maskworld._curriculum import Curriculum
from maskworld._env import WorldEnv
from maskworld._tasks import load_tasks
from maskworld._vector import WorldVectorEnv
from maskworld.errors import MaskworldError
from maskworld.wire import Fault, Steering, Task

__version__ = "0.1.0"
__all__ = [
    "AsyncClient",
    "Client",
    "Curriculum",
    "Fault",
    "MaskworldError",
    "Steering",
    "Task",
    "WorldEnv",
    "WorldVectorEnv",
    "load_tasks",
]

for _name, _settings in {
    "Household-v0": {"world": "household"},
    "Apps-v0": {"world": "apps"},
    "Apps-v1": {"world": "apps-v1"},
    "LearnedHousehold-v0": {"world": "learned-household-v0"},
    "Science-v0": {"world": "science-v0"},
    "World-v0": {},
}.items():
    gymnasium.register(
        f"maskworld/{_name}",
        entry_point="maskworld:WorldEnv",
        vector_entry_point="maskworld:WorldVectorEnv",
        kwargs=_settings,
    )
