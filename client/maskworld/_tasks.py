"""Task files: JSON Lines, one task a line."""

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
    for number, line in enumerate(read_text(Path(path)).split("\n"), start=1):
        if line := line.lstrip("\ufeff").strip():  # Joined files keep a mark at each seam.
            try:
                tasks.append(Task.model_validate_json(line).model_dump(exclude_none=True))
            except ValidationError as error:
                raise InvalidRequestError(f"{path}, line {number}: {explain(error)}") from error
    if not tasks:
        raise InvalidRequestError(f"{path} holds no tasks")
    return tasks
