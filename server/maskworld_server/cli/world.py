"""`maskworld world init` and `maskworld world check`."""

import argparse
import json
import sys

from pydantic import ValidationError

from maskworld._files import replacing
from maskworld.errors import InvalidRequestError
from maskworld.wire import explain
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.checking import play_through
from maskworld_envs.tools.documents import Place
from maskworld_envs.tools.drafting import as_yaml, draft_spec
from maskworld_envs.tools.formats import read_definitions
from maskworld_envs.tools.lint import lint
from maskworld_envs.tools.loading import SpecFiles
from maskworld_envs.tools.spec import Spec
from maskworld_server.cli.output import progress_bar


def init(arguments: argparse.Namespace) -> None:
    out = arguments.out
    if out.is_file() and out.stat().st_size and not arguments.force:
        raise InvalidRequestError(f"{out} exists, and may hold your edits; --force replaces it")
    draft = draft_spec(arguments.name, read_definitions(arguments.tools_file))
    try:
        spec = Spec.model_validate(draft)
    except ValidationError as error:
        raise InvalidRequestError(explain(error)) from None
    for place, problem in lint(spec):
        print(f"warning: {'.'.join(map(str, place))}: {problem}", file=sys.stderr)
    with replacing(out) as file:
        is_json = out.suffix.lower() == ".json"
        file.write(
            json.dumps(draft, indent=2, ensure_ascii=False) + "\n" if is_json else as_yaml(draft)
        )
    stateful = sum(bool(tool.steps) for tool in spec.tools.values())
    print(
        f"Wrote {out}: {len(spec.tools)} tools, {stateful} of them over "
        f"{len(spec.collections)} collections, and {len(spec.tasks)} example tasks.",
        file=sys.stderr,
    )


def check(arguments: argparse.Namespace) -> None:
    files = SpecFiles.read(arguments.spec)
    world = ToolWorld(files.spec())
    templates: list[str | None] = [*world.spec.tasks] or [None]
    mistakes: dict[Place, str] = {}
    with progress_bar("Playing", len(templates)) as show:
        for done, name in enumerate(templates, start=1):
            mistakes |= play_through(world, name, arguments.seeds)
            show(done, name or "")
    if mistakes:
        raise files.error(mistakes.items())
    print(
        f"{arguments.spec} is sound: {len(world.signatures)} tools, and "
        f"{len(world.spec.tasks)} tasks won on each of {arguments.seeds} seeds."
    )
