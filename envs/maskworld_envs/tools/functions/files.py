"""Runs the file that defines a world. Only a tool process does this, never the server."""

import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import SimpleNamespace

from pydantic import TypeAdapter, ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld.wire import Split, Task, explain
from maskworld_envs.tools.functions.toolbox import Toolbox

LOGGED_TASKS = TypeAdapter(dict[Split, list[Task]])


def toolbox_in(path: Path) -> Toolbox:
    """Run a Python file, and return the toolbox of its `world`. It may import its neighbours."""
    if not path.is_file():
        raise InvalidRequestError(f"there is no file {path}")
    sys.path.insert(0, str(path.parent))
    # Under its own name, a file such as `email.py` would replace that module.
    loader = SourceFileLoader(f"maskworld_file_{path.stem}", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    toolbox = getattr(getattr(module, "world", None), "toolbox", None)
    if not isinstance(toolbox, Toolbox):
        raise InvalidRequestError(f"{path} must define `world = FunctionWorld(...)`")
    return toolbox


def with_logged_tasks(name: str, tools: Path, tasks: Path) -> object:
    """Return the `world` for a file that `learn --tools` has written."""
    try:
        logged = LOGGED_TASKS.validate_json(read_text(tasks))
    except ValidationError as error:
        raise InvalidRequestError(f"{tasks}: {explain(error)}") from error
    toolbox = toolbox_in(tools.resolve())
    toolbox.use_logged_tasks(name, logged)
    return SimpleNamespace(toolbox=toolbox)
