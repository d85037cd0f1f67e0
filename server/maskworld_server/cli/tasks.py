"""Implements `maskworld tasks generate` and `maskworld tasks import`."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from maskworld.alfworld_games import why_excluded
from maskworld.errors import InvalidRequestError
from maskworld.files import replacing
from maskworld_envs.household.importer import game_files, import_game
from maskworld_envs.registry import find_world
from maskworld_server.cli.shared_flags import add_task_flags, subcommands
from maskworld_server.episodes.fitness import admit
from maskworld_server.flags import add_allow_unfit, within
from maskworld_server.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_command = subcommands(parser)

    command = add_command("generate", "write seeded tasks", generate)
    add_task_flags(command, seed=0)
    add_allow_unfit(command)
    command.add_argument("--count", type=within(int, 1), default=100, help="seeds count upwards")
    command.add_argument("--out", type=Path, required=True, metavar="FILE")

    command = add_command("import", "turn ALFWorld games into tasks", import_games)
    command.add_argument("path", type=Path, help="a game.tw-pddl file, or a folder of them")
    command.add_argument("--out", type=Path, required=True, metavar="FILE")


def generate(arguments: argparse.Namespace) -> None:
    world = find_world(arguments.world)
    admit(world, allow_unfit=arguments.allow_unfit)
    instructions: set[str] = set()
    contents: set[int] = set()
    with replacing(arguments.out) as out, progress_bar("Generating", arguments.count) as show:
        for index in range(arguments.count):
            seed = arguments.seed + index
            task = world.generate(seed, split=arguments.split, difficulty=arguments.difficulty)
            print(task.model_dump_json(exclude_none=True), file=out)
            instructions.add(task.instruction)
            contents.add(hash(task.model_dump_json(include={"instruction", "goal"})))
            show(index + 1, "")
    print(
        f"Wrote {arguments.count} tasks to {arguments.out}: {len(instructions)} distinct "
        f"instructions, {len(contents)} distinct pairs of instruction and goal",
        file=sys.stderr,
    )


def import_games(arguments: argparse.Namespace) -> None:
    games = game_files(arguments.path)
    if any(path.resolve() == arguments.out.resolve() for path, _ in games):
        raise InvalidRequestError(f"--out would overwrite the game {arguments.out}")
    imported, skipped = 0, Counter[str]()
    with replacing(arguments.out) as out, progress_bar("Importing", len(games)) as show:
        for index, (path, source) in enumerate(games):
            if reason := why_excluded(path, source):
                print(f"skipped {path}, as ALFWorld does: {reason}", file=sys.stderr)
                skipped[reason] += 1
            else:
                try:
                    print(import_game(path, source).model_dump_json(exclude_none=True), file=out)
                    imported += 1
                except InvalidRequestError as error:
                    print(f"skipped {error}", file=sys.stderr)
                    skipped["it is broken"] += 1
            show(index + 1, "")
        if not imported:
            raise InvalidRequestError("no game could be imported")
    print(f"Imported {imported} of {len(games)} games to {arguments.out}", file=sys.stderr)
    for reason, count in skipped.most_common():
        print(f"  {count} left out: {reason}", file=sys.stderr)
