"""Implements `maskworld bench`, which compares the server's throughput with real ALFWorld's."""

import argparse
from pathlib import Path

from maskworld import wire
from maskworld_server.cli.output import print_report
from maskworld_server.flags import config_from, within


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("games", nargs="?", type=Path, help="ALFWorld games; default: generated")
    add("--episodes", type=within(int, 1, wire.MAX_BATCH))
    add("--steps", type=within(int, 1), help="steps in each episode")
    add("--workers", type=within(int, 1), help="server processes; default: one for each core")
    add("--no-real", dest="real", action="store_false", help="skip real ALFWorld")
    add("--json", action="store_true")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from maskworld_server.bench.run import BenchConfig, as_table, bench

    report = bench(config_from(BenchConfig, vars(arguments)))
    print_report(report, as_table(report), as_json=arguments.json)
