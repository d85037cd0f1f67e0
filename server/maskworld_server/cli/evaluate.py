"""Implements `maskworld eval`."""

import argparse
from pathlib import Path

from maskworld_server.cli.output import print_report
from maskworld_server.cli.shared_flags import add_judge_flags, add_log_flags, add_simulator_flags
from maskworld_server.flags import add_remote_server, config_from, within


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_flags(parser)
    add = parser.add_argument
    add("--world", metavar="NAME_OR_PATH", help="default: the built-in one that the logs are of")
    add("--model", metavar="NAME_OR_DIR", help="default: the world's own")
    add_remote_server(parser)
    add_simulator_flags(parser, "compare the model's wins with its own")
    add("--block-size", type=within(int, 1, 128), help="1 decodes autoregressively")
    add("--checked", action="store_true", help="also score the text that `checked` would serve")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="for the report and predictions.jsonl; default report",
    )
    add(
        "--mauve",
        nargs="?",
        const="gpt2-large",
        metavar="GPT2",
        help="add MAUVE; default gpt2-large",
    )
    add_judge_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from maskworld_server.learning.evaluate import EvalConfig, run_eval
    from maskworld_server.learning.evaluation.report import as_table

    report = run_eval(config_from(EvalConfig, vars(arguments)))
    print_report(report.as_json(), as_table(report), as_json=arguments.json)
