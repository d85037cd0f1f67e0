"""Implements `maskworld discover`."""

import argparse
import sys
from pathlib import Path

from maskworld_server.flags import add_remote_server, config_from, within


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("logs", nargs="+", type=Path, metavar="TRACES", help="logs, or a learned world")
    add("--out", type=Path, metavar="RULES", help="default: rules.yaml, in the world if it is one")
    add(
        "--demonstrations",
        type=within(int, 1),
        help="episodes to propose from, for each action; the rest verify; default 5",
    )
    add("--model", metavar="NAME", help="a chat model at --backend-url, for more proposals")
    add_remote_server(parser)
    add("--force", action="store_true", help="replace an existing RULES")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from maskworld_server.learning.discovery.run import DiscoverConfig, discover

    found = discover(config_from(DiscoverConfig, vars(arguments)))
    for line in (*found.rules.rules, *found.strategies):
        print(line)
    counts = found.counts
    print(
        f"Of {counts['proposed']} proposals, {counts['false']} were false, {counts['needless']} "
        f"were needless or lost to a rival, and {counts['kept']} are in {found.path}.",
        file=sys.stderr,
    )
