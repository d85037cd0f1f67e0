"""Audits the tasks that clients bring, since a stored task's goal may pay for wrong play."""

import hashlib
from collections import OrderedDict
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.wire import Task
from maskworld_envs import World
from maskworld_server.episodes.capabilities import AuditsGivenTasks
from maskworld_server.event_loop import pacing

_MAX_REMEMBERED = 100_000
_MAX_SOLUTION_STEPS = 200
"""Shrinking is quadratic in the steps, and other episodes wait for it."""


class GivenTasks:
    """Remembers what each task's audit found, so that a task is audited only once."""

    def __init__(self) -> None:
        self._findings: OrderedDict[bytes, str | None] = OrderedDict()

    async def require_sound(self, world: World[Any], task: Task) -> None:
        """Raise if the task pays for a wrong play. One with no solution cannot be audited."""
        if not (task.solution and isinstance(world, AuditsGivenTasks)):
            return
        if not world.drops_unsound_tasks:
            return
        if len(task.solution) > _MAX_SOLUTION_STEPS:
            raise InvalidRequestError(
                f"task `{task.id}` has a solution of over {_MAX_SOLUTION_STEPS} steps, which is "
                "too long to audit. Leave it out, or give the server --allow-unfit"
            )
        key = hashlib.sha256(task.model_dump_json().encode()).digest()

        def first_finding() -> str | None:
            if key not in self._findings:
                audit = world.audit_task(task)
                paid = (trial.finding for trial in audit.trials if trial.is_paid)
                self._findings[key] = audit.problem or next(filter(None, paid), None)
                if len(self._findings) > _MAX_REMEMBERED:
                    self._findings.popitem(last=False)
            return self._findings[key]

        is_known = key in self._findings
        if finding := first_finding() if is_known else await pacing.in_thread(first_finding):
            raise InvalidRequestError(
                f"task `{task.id}` fails the audit. {finding} Generate the tasks again, or give "
                "the server --allow-unfit"
            )
