"""Keeps stored tasks and live episodes paying what they should, whenever they were made."""

import hashlib
import json
import logging
import re

from maskworld.errors import InvalidRequestError
from maskworld.wire import Task
from maskworld_envs.learned.spec import files
from maskworld_envs.learned.spec.tasks.logged import LoggedTasks
from maskworld_envs.tools.state import Records, ToolGoal

_OWN_ID = re.compile(
    r"logged-.*|(?:lifted|joined|change|question|count|missing)-(?:train|test)-\d.*", re.S
)
_DIGEST_CHARS = 16

_log = logging.getLogger("maskworld")


def is_from_the_logs(task: Task) -> bool:
    """Return whether the task was made from the logs, and was not written by a user."""
    return bool(_OWN_ID.fullmatch(task.id))


def digest_of(records: Records) -> str:
    """Return a hash of the records, which ignores how their file is laid out."""
    tables = {name: list(table.values()) for name, table in records.items() if table}
    text = json.dumps(tables, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_CHARS]


def require_the_same_records(task: Task, digest: str) -> None:
    if task.state.get("records_digest", digest) != digest:
        raise InvalidRequestError(
            f"task `{task.id}` was made before {files.RECORDS} of `{task.world}` was changed, "
            "so its reward may be wrong. Restore that file, or generate the tasks again"
        )


def needs_migrating(task: Task) -> bool:
    """Return whether this is a logged task whose goal an earlier release derived."""
    return task.id.startswith("logged-") and "records_digest" not in task.state


def migrated_goal(task: Task, goal: ToolGoal, logged: LoggedTasks) -> ToolGoal:
    """Add today's goal to the stored one. A task that is no longer served cannot be won.

    The stored checks stay, since they decide which calls a stored episode's state holds.
    """
    group = logged.group_of(task.id)
    if group is None:
        return goal
    if found := logged.get(group):
        today = ToolGoal.model_validate(found.task.goal)
        parts = ("changes", "lookup", "answer", "decline")
        return goal.model_copy(update={name: getattr(today, name) for name in parts})
    why = logged.audit_of(group).findings[0]
    _log.warning("%s: task `%s` cannot be won any more. %s", task.world, task.id, why)
    values = goal.values | {"passes_the_audit": False}
    return goal.model_copy(update={"checks": [*goal.checks, "passes_the_audit"], "values": values})
