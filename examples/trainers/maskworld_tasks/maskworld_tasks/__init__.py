"""Makes maskworld's worlds a verifiers plugin, under the id `maskworld-tasks`."""

from maskworld.adapters.verifiers import Env, Harness, Taskset

__all__ = ["Env", "Harness", "Taskset"]
