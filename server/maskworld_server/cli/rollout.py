"""Implements `maskworld rollout`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any, get_args

from maskworld import wire
from maskworld_server.cli.output import print_report
from maskworld_server.flags import (
    add_allow_unfit,
    add_setting,
    config_from,
    pass_on_allow_unfit,
    within,
)
from maskworld_server.rollouts.config import DEFAULT_EPISODES, RolloutConfig, ToolCalls
from maskworld_server.terminal import printable

EXIT_UNFINISHED = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    count = within(int, 1)

    add = parser.add_argument_group("what to play").add_argument
    add("--world", metavar="NAME_OR_PATH", help="play its generated tasks, or host it for --tasks")
    add("--tasks", type=Path, metavar="FILE", help="play these, in order")
    add("--episodes", type=count, help=f"tasks to play; default: the file's, or {DEFAULT_EPISODES}")
    add("--attempts", type=count, metavar="K", help="at each task, for pass@k; default 1")
    add("--seed", type=within(int, 0), help="of the first task; default 0")
    add("--split", choices=get_args(wire.Split), help="of generated tasks; default train")
    add("--difficulty", type=within(float, 0, 1), help="of generated tasks; default 0.5")
    add("--grounding", choices=get_args(wire.Grounding), help="default checked")
    add("--action-format", choices=get_args(wire.ActionFormat), help="in tool worlds; default json")
    add("--max-steps", type=count, help="default 50")
    add("--settings", type=_json_object, metavar="JSON", help="other settings, such as steering")
    add("--url", help="a maskworld server; default: MASKWORLD_URL, else an embedded one")
    add_allow_unfit(parser)

    add = parser.add_argument_group("the policy").add_argument
    add("--policy-url", required=True, metavar="URL", help="an OpenAI-compatible server")
    add("--policy-model", required=True, metavar="NAME")
    add("--system-prompt", metavar="TEXT")
    add("--tool-calls", choices=get_args(ToolCalls), help="text lists the tools in the prompt")
    add("--temperature", type=within(float, 0, 100), help="default: the server's")
    add("--max-tokens", type=count, help="of one reply; default: the server's")
    add("--extra-body", type=_json_object, metavar="JSON", help="more fields for each request")
    add("--concurrency", type=count, help="attempts at once; default 16")
    add("--timeout", type=within(float, 0.001), help="seconds for one request; default 600")
    add("--retries", type=within(int, 0), help="of a request that meets an outage; default 6")
    add_setting(parser, "--policy-api-key", None, "the policy server's key", metavar="KEY")

    add = parser.add_argument_group("output").add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="the same command resumes in it")
    add("--only-wins", action="store_true", help="move the other chats to failures.jsonl")
    add("--json", action="store_true", help="print JSON instead of a table")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from maskworld_server.rollouts.report import as_table, warnings_of
    from maskworld_server.rollouts.runner import rollout

    pass_on_allow_unfit(arguments)
    config = config_from(RolloutConfig, vars(arguments))
    report = rollout(config)
    print_report(report, as_table(report), as_json=arguments.json)
    print(f"Browse the failures in {config.out / 'report.html'}", file=sys.stderr)
    for warning in warnings_of(report):
        print(printable(f"warning: {warning}"), file=sys.stderr)
    return EXIT_UNFINISHED if report["unfinished"] else 0


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"must be a JSON object: {error}") from None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("must be a JSON object")
    return value
