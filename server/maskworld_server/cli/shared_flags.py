"""Defines the groups of flags that several commands take."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from maskworld import wire
from maskworld_server.flags import add_setting, within

Run = Callable[[argparse.Namespace], int | None]


def subcommands(
    parser: argparse.ArgumentParser,
) -> Callable[[str, str, Run], argparse.ArgumentParser]:
    """Return `add_command(name, summary, run)`, for a command such as `tasks generate`."""
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, run: Run) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser

    return add_command


def add_task_flags(parser: argparse.ArgumentParser, *, seed: int | None) -> None:
    parser.add_argument("--world", default="household", help="a name, or a path")
    parser.add_argument("--seed", type=within(int, 0), default=seed)
    parser.add_argument("--split", choices=get_args(wire.Split), default="train")
    parser.add_argument("--difficulty", type=within(float, 0, 1), default=0.5, help="0 to 1")


def add_log_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", type=Path, help="log files, or folders of them")
    add("--holdout", type=within(float, 0, 1), help="share to score; default 0.2")
    add("--limit", type=within(int, 1), metavar="STEPS", help="score only about this many")
    add("--games", type=Path, metavar="DIR", help="for ALFWorld logs; default: `games` beside them")
    add("--json", action="store_true", help="print JSON instead of a table")


def add_judge_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--judge-url", metavar="URL", help="add the rubric, from this OpenAI-compatible server")
    add("--judge-model", metavar="NAME")
    add_setting(parser, "--judge-api-key", None, "that server's key", metavar="KEY")


def add_simulator_flags(parser: argparse.ArgumentParser, purpose: str) -> None:
    add = parser.add_argument
    add("--simulator", metavar="NAME", help=f"gym:MODULE:ENV_ID, or a built-in one: {purpose}")
    add("--simulator-steps", type=within(int, 1), metavar="N", help="at most; default 400000")
