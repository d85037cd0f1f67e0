"""Replays an agent's actions in the simulator, for a reward that no model can get wrong."""

import atexit
import threading
from collections.abc import Sequence

from maskworld.errors import BackendError
from maskworld_envs.simulators.registry import open_simulator
from maskworld_envs.simulators.simulator import Simulator
from maskworld_envs.traces.trace import Trace

_lock = threading.Lock()
_simulators: dict[str, Simulator] = {}


def replay_wins(trace: Trace, actions: Sequence[str]) -> bool:
    """Return whether the actions win the trace's scenario in the real simulator.

    This blocks until the replay ends. If the simulator fails, that is an error, not a loss.
    """
    name = trace.engine or ""
    with _lock:
        try:
            if name not in _simulators:
                _simulators[name] = open_simulator(name)
                atexit.register(_simulators[name].close)
            return _simulators[name].wins(trace.scenario, actions)
        except Exception as error:
            _simulators.pop(name, None)
            raise BackendError(f"the replay of {trace.id} failed: {error}") from error
