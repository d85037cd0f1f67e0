"""Implements `maskworld world verify`."""

import argparse
import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from maskworld.errors import InvalidRequestError
from maskworld_server.flags import add_setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a world that `learn` made from tool calls")
    add("--tool", metavar="NAME", help="show more of this tool, and no other's counterexamples")
    add("--json", action="store_true", help="print JSON, with nothing cut short")
    add("--repair-url", metavar="URL", help="first have a model on this server write to tools.py")
    add("--repair-model", metavar="NAME")
    add_setting(parser, "--repair-api-key", None, "that server's key", metavar="KEY")


def run(arguments: argparse.Namespace) -> int:
    """Return 1 if the world is not fit to train on, as `world check` does."""
    from maskworld_envs.learned.folder import locked
    from maskworld_server.episodes.fitness import audit_folder
    from maskworld_server.learning.spec.mending import printing
    from maskworld_server.learning.spec.mending.repair import repair
    from maskworld_server.learning.spec.mending.review import review
    from maskworld_server.learning.spec.mending.scoring import Replay
    from maskworld_server.learning.spec.mending.storing import read_folder, require_a_spec, store

    folder, tool = arguments.folder, arguments.tool
    url, model = arguments.repair_url, arguments.repair_model
    if bool(url) != bool(model):
        raise InvalidRequestError("--repair-url and --repair-model go together")
    require_a_spec(folder)
    with locked(folder):
        world, report = read_folder(folder)
        if tool and tool not in world.spec.tools:
            known = ", ".join(world.spec.tools)
            raise InvalidRequestError(f"`{world.name}` has no tool `{tool}`, only: {known}")
        replayed = Replay.of(world, report["tools"])
        if url:
            replayed = repair(replayed, folder, url, model, arguments.repair_api_key, tool)
        found = review(replayed, tool)
        if not arguments.json:  # The audit is the slow part, so this does not wait for it.
            print(printing.review_text(found, in_full=bool(tool)), end="\n\n", flush=True)
        world, notes = store(world, replayed, folder, report)
        verdict = audit_folder(world)
    if arguments.json:
        ruling = {"fit_to_train_on": not verdict.reasons, "reasons": verdict.reasons}
        print(json.dumps(to_jsonable_python(found) | {"tasks": report["tasks"]} | ruling, indent=2))
    else:
        print(*notes, *verdict.lines(), sep="\n")
    return 1 if verdict.reasons else 0
