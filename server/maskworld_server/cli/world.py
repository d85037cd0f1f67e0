"""Implements `maskworld world init` and `maskworld world check`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import yaml

from maskworld.errors import InvalidRequestError
from maskworld.files import replacing
from maskworld.validation import validated
from maskworld_envs.audit import AuditReport
from maskworld_envs.core.documents import Place
from maskworld_envs.core.yaml_syntax import Dumper
from maskworld_envs.learned import folder
from maskworld_envs.learned.references.prompted import (
    PromptedSpec,
    PromptedWorld,
    is_prompted,
    likely_domain,
)
from maskworld_envs.learned.world import LearnedWorld
from maskworld_envs.registry import find_world
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.auditing import audit_templates
from maskworld_envs.tools.checking import play_through, task_sources
from maskworld_envs.tools.functions.world import CodeWorld
from maskworld_envs.tools.importers.definitions import read_definitions
from maskworld_envs.tools.importers.drafting import draft_spec
from maskworld_envs.tools.importers.yaml_output import as_yaml
from maskworld_envs.tools.spec.lint import lint
from maskworld_envs.tools.spec.loading import SpecFiles
from maskworld_envs.tools.spec.models import Spec
from maskworld_server.cli import verify
from maskworld_server.cli.shared_flags import subcommands
from maskworld_server.episodes.capabilities import AuditsItsReward
from maskworld_server.episodes.fitness import Verdict, audit_folder, verdict_of
from maskworld_server.flags import within
from maskworld_server.progress import progress_bar

EXIT_UNFIT = 1
_SEEDS_OF_A_DRAFT = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_command = subcommands(parser)

    command = add_command("init", "draft a spec from tool definitions", init)
    source = command.add_mutually_exclusive_group(required=True)
    source.add_argument("tools_file", nargs="?", type=Path, help="OpenAI, MCP, BFCL or OpenAPI 3")
    source.add_argument("--describe", metavar="TEXT", help="a world for a chat model to play")
    command.add_argument(
        "--domain",
        type=str.lower,
        help="mcp, search, terminal, swe, android, web or os; default: from TEXT",
    )
    command.add_argument("--name", required=True)
    command.add_argument("--out", type=Path, required=True, metavar="SPEC", help=".yaml or .json")
    command.add_argument("--force", action="store_true", help="replace an existing SPEC")

    command = add_command("check", "find a world's mistakes, and audit its tasks", check)
    command.add_argument("spec", type=Path)
    command.add_argument("--seeds", type=within(int, 1), default=5, help="for each task; default 5")

    summary = "replay a learned tool world's logs, and show what is left to mend in tools.py"
    verify.add_arguments(add_command("verify", summary, verify.run))


def init(arguments: argparse.Namespace) -> None:
    out = arguments.out
    if out.is_file() and out.stat().st_size and not arguments.force:
        raise InvalidRequestError(f"{out} exists, and may hold your edits; --force replaces it")
    draft, summary = _prompted(arguments) if arguments.describe is not None else _drafted(arguments)
    if out.suffix.lower() == ".json":
        text = json.dumps(draft, indent=2, ensure_ascii=False) + "\n"
    elif arguments.describe is not None:  # `as_yaml` starts with advice on tools, and it has none.
        text = yaml.dump(draft, Dumper=Dumper, sort_keys=False, allow_unicode=True)
    else:
        text = as_yaml(draft)
    with replacing(out) as file:
        file.write(text)
    print(f"Wrote {out}: {summary}.", file=sys.stderr)
    if arguments.describe is None:
        print(*_audit_of_a_draft(out), sep="\n", file=sys.stderr)


def _audit_of_a_draft(path: Path) -> list[str]:
    """Audit a few of the draft's tasks. The draft stays even if it cannot be played as it is."""
    try:
        return _verdict_on(ToolWorld.load(path), _SEEDS_OF_A_DRAFT).lines()
    except InvalidRequestError as error:
        return [f"warning: its tasks could not be audited: {error}"]


def _verdict_on(world: ToolWorld, seeds: int) -> Verdict:
    audits = [*audit_templates(world), *world.composer.audits(seeds)]
    report = AuditReport.of(audits, drops_unsound_tasks=True)
    return Verdict(report, report.failures)


def _drafted(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    warnings: list[str] = []
    draft = draft_spec(arguments.name, read_definitions(arguments.tools_file, warnings.append))
    spec = validated(Spec, draft)
    warnings += [f"{'.'.join(map(str, place))}: {problem}" for place, problem in lint(spec)]
    for warning in dict.fromkeys(warnings):
        print(f"warning: {warning if warning.isprintable() else ascii(warning)}", file=sys.stderr)
    stateful = sum(bool(tool.steps) for tool in spec.tools.values())
    tasks = (
        "tasks composed from them" if spec.composed_tasks else f"{len(spec.tasks)} example tasks"
    )
    return draft, (
        f"{len(spec.tools)} tools, {stateful} of them over "
        f"{len(spec.collections)} collections, and {tasks}"
    )


def _prompted(arguments: argparse.Namespace) -> tuple[dict[str, Any], str]:
    domain = arguments.domain or likely_domain(arguments.describe)
    fields = {"name": arguments.name, "domain": domain, "description": arguments.describe.strip()}
    return validated(PromptedSpec, fields).model_dump(), (
        f"a `{domain}` world for a chat model (serve --model). "
        "It gives no reward until a task has checks"
    )


def check(arguments: argparse.Namespace) -> int:
    path = arguments.spec
    if not (path.is_dir() or path.suffix.lower() == ".py" or is_prompted(path)):
        return _check_spec(arguments)
    world = find_world(str(path))
    print(f"{path} loads. {world.description}")
    if not isinstance(world, AuditsItsReward) or isinstance(world, PromptedWorld):
        return 0
    if isinstance(world, LearnedWorld):
        with folder.locked(path):
            verdict = audit_folder(world)
    else:
        if isinstance(world, CodeWorld):
            world.tasks.enough = None  # A server stops at a few sound tasks, to start quickly.
        verdict = verdict_of(world)
    print(*verdict.lines(), sep="\n")
    return EXIT_UNFIT if verdict.reasons else 0


def _check_spec(arguments: argparse.Namespace) -> int:
    files = SpecFiles.read(arguments.spec)
    world = ToolWorld(files.spec())
    templates = task_sources(world)
    mistakes: dict[Place, str] = {}
    with progress_bar("Playing", len(templates)) as show:
        for done, name in enumerate(templates, start=1):
            mistakes |= play_through(world, name, arguments.seeds)
            show(done, name or "")
    if mistakes:
        raise files.error(mistakes.items())
    tasks = [f"{len(world.spec.tasks)} tasks"] if world.spec.tasks else []
    tasks += ["a composed task"] if world.spec.composed_tasks else []
    print(
        f"{arguments.spec} is sound: {len(world.signatures)} tools, and "
        f"{' and '.join(tasks) or '0 tasks'} won on each of {arguments.seeds} seeds."
    )
    print(*_verdict_on(world, arguments.seeds).lines(), sep="\n")
    return 0
