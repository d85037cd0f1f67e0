"""Runs the `maskworld` command.

A subcommand is a module here and a line in `COMMANDS`. The module's `add_arguments(parser)` adds
its flags and sets `run`, which turns them into a config and makes one call. Only the chosen module
is imported, and it imports the heavy code inside `run`, so that `--help` is quick.
"""

import argparse
import contextlib
import importlib
import sys
from collections.abc import Container, Sequence

import maskworld
from maskworld_server.terminal import errors_as_messages, escaping_output

COMMANDS = {
    "demo": ("demo", "watch the model play a task to its win"),
    "serve": ("serve", "run the HTTP server"),
    "play": ("play", "play a task yourself"),
    "tasks": ("tasks", "make task files"),
    "world": ("world", "write and test world specs"),
    "record": ("record", "write traces of a simulator, or of our own worlds"),
    "traces": ("traces", "check logs, and convert them to traces"),
    "learn": ("learn", "turn logs into an environment"),
    "eval": ("evaluate", "score a model against logs"),
    "rollout": ("rollout", "score a policy, and keep its chats"),
    "discover": ("discover", "find a world's rules in its logs"),
    "blocks": ("blocks", "find the best block sizes, and write a profile"),
    "bench": ("bench", "time real ALFWorld and maskworld"),
}
"""This maps each command to its module and its summary."""


def main(argv: Sequence[str] | None = None) -> None:
    argv = sys.argv[1:] if argv is None else argv
    chosen = [word for word in argv if not word.startswith("-")][:1]
    with errors_as_messages():
        sys.exit(_run(build_parser(chosen).parse_args(argv)))


def build_parser(with_flags: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Build a parser that lists every command, but has only the flags of those in `with_flags`."""
    parser = argparse.ArgumentParser(
        "maskworld", description="Text environments played by a masked diffusion world model."
    )
    parser.add_argument("--version", action="version", version=maskworld.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=name)
        if name in with_flags:
            importlib.import_module(f"{__name__}.{module}").add_arguments(subparser)
    return parser


def _run(arguments: argparse.Namespace) -> int | None:
    # The demo animates, and Ray colours the lines that it passes on from its workers.
    draws = arguments.command == "demo" or getattr(arguments, "ray", False)
    with contextlib.nullcontext() if draws else escaping_output():
        status: int | None = arguments.run(arguments)
    return status
