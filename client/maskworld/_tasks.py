"""Reads task files."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.files import read_json_values
from maskworld.wire import Task, explain


def load_tasks(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Return the tasks in a file from `maskworld tasks`. A bad line is an error that names it."""
    documents = []
    for line, value in read_json_values(Path(path)):
        if isinstance(value, list):
            documents += [(f"task {number}", item) for number, item in enumerate(value, start=1)]
        else:
            documents.append((f"line {line}", value))
    tasks = []
    for place, document in documents:
        try:
            task = Task.model_validate_json(json.dumps(document))
        except ValidationError as error:
            raise InvalidRequestError(f"{path}, {place}: {explain(error)}") from error
        tasks.append(task.model_dump(exclude_none=True))
    if not tasks:
        raise InvalidRequestError(f"{path} holds no tasks")
    return tasks
