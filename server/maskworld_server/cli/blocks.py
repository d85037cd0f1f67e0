"""Implements `maskworld blocks`."""

import argparse
from pathlib import Path

from maskworld_server.cli.output import print_report
from maskworld_server.flags import config_from, one_of, within


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def sizes(text: str) -> list[float]:
        return sorted(set(map(within(int, 1, 128), text.split(","))))

    add, models = parser.add_argument, "[WORLD=]NAME_OR_DIR"
    add("worlds", nargs="*", default=["household", "apps-v1"], help="names or paths")
    add("--out", type=Path, metavar="FILE", help="default blocks.json")
    add("--model", action="append", metavar=models, help="the student; default: each world's own")
    add("--teacher", action="append", metavar=models, help="default: the rules, or the logs")
    add("--sizes", type=sizes, help="default 4,8,16,32")
    add("--samples", type=within(int, 1), help="for each world; default 2000")
    add("--distance", type=one_of("rank", "tokens"), help="rank, or tokens")
    add("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from maskworld_server.learning.blocks.profiling import BlocksConfig, as_table, profile_blocks

    report = profile_blocks(config_from(BlocksConfig, vars(arguments)))
    print_report(report, as_table(report), as_json=arguments.json)
