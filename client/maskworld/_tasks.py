"""Task files."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from maskworld._files import read_text
from maskworld.errors import InvalidRequestError
from maskworld.wire import Task, explain


def load_tasks(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """The task documents in a file from `maskworld tasks`. A bad line is an error that names it."""
    tasks = []
    for place, document in _documents(read_text(Path(path))):
        try:
            tasks.append(Task.model_validate_json(document).model_dump(exclude_none=True))
        except ValidationError as error:
            raise InvalidRequestError(f"{path}, {place}: {explain(error)}") from error
    if not tasks:
        raise InvalidRequestError(f"{path} holds no tasks")
    return tasks


def _documents(text: str) -> list[tuple[str, str]]:
    """A task a line; or, as an editor leaves them, one indented task or an array of tasks."""
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        lines = (line.lstrip("\ufeff").strip() for line in text.split("\n"))  # Joined files too.
        return [(f"line {number}", line) for number, line in enumerate(lines, start=1) if line]
    tasks = whole if isinstance(whole, list) else [whole]
    return [(f"task {number}", json.dumps(task)) for number, task in enumerate(tasks, start=1)]
