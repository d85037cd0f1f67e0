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
        tasks.append(_with_a_winning_solution(task).model_dump(exclude_none=True))
    if not tasks:
        raise InvalidRequestError(f"{path} holds no tasks")
    return tasks


def _with_a_winning_solution(task: Task) -> Task:
    """Migrate a tool task whose stored solution answers or declines in messages to the user."""
    solution, goal = list(task.solution or ()), task.goal
    arguments: dict[str, Any]
    match goal:
        case {"decline": True}:
            arguments = {"status": "fail"}
        case {"tell": [{"value": answer}]}:
            arguments = {"answer": answer}
        case {"tell": [_, *_] as facts} if all(isinstance(fact, dict) for fact in facts):
            arguments = {"answer": [fact.get("value") for fact in facts]}
        case _:
            return task
    while solution and solution[-1].startswith('{"name": "respond"'):
        solution.pop()
    if len(solution) == len(task.solution or ()):
        return task
    ending = json.dumps({"name": "complete_task", "arguments": arguments}, ensure_ascii=False)
    return task.model_copy(update={"solution": [*solution, ending]})
