"""Implements `maskworld traces convert`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from maskworld_server.cli.shared_flags import subcommands

if TYPE_CHECKING:
    from maskworld_envs.traces.converting import Summary

MAX_TOOLS_SHOWN = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    command = subcommands(parser)("convert", "write logs of any format as traces", convert)
    add = command.add_argument
    add("logs", type=Path, nargs="+", metavar="LOGS", help="files or folders")
    add("--out", type=Path, required=True, metavar="FILE")
    add("--games", type=Path, metavar="DIR", help="for ALFWorld logs; default: `games` beside them")
    add(
        "--field",
        type=_field,
        action="append",
        default=[],
        metavar="NAME=PATH",
        help="where a log of another shape keeps a field, as in `tool=call.name`. A row has "
        "`episodes`, or `id`, `steps` or `messages`, `instruction`, `system`, `tools`, `reward` "
        "and `task_id`. A step has `tool` and `arguments` or an `action`, `observation`, `error` "
        "and `call_id`, or a message's `role` and `content`",
    )


def _field(text: str) -> tuple[str, str]:
    name, _, path = map(str.strip, text.partition("="))
    if not path:
        raise argparse.ArgumentTypeError(f"write NAME=PATH, as in steps=events, and not {text!r}")
    return name, path


def convert(arguments: argparse.Namespace) -> None:
    from maskworld_envs.traces.converting import convert_logs
    from maskworld_envs.traces.reading import FIELDS_HINT

    summary = convert_logs(
        arguments.logs, arguments.out, games=arguments.games, fields=dict(arguments.field)
    )
    _print_totals(summary)
    _print_tools(summary)
    if problems := [*summary.skipped.lines("Skipped"), *summary.left_out.lines("Left out")]:
        print("", *problems, sep="\n")
    if not summary.steps or summary.skipped.counts.total() > summary.formats.total():
        print(f"\n{FIELDS_HINT}")
    print(f"\nWrote {arguments.out}.")


def _print_totals(summary: "Summary") -> None:
    totals = {
        "Formats": ", ".join(f"{name} ({count})" for name, count in summary.formats.most_common()),
        "Episodes": f"{summary.formats.total()} ({summary.without_steps} without a step)",
        "Steps": f"{summary.steps} ({summary.text_steps} in plain text)",
        "User turns": summary.user_turns,
        "With a system prompt": summary.with_system_prompt,
        "With ground truth": summary.with_ground_truth,
        "With a reward": f"{summary.with_reward} ({summary.with_positive_reward} positive)",
        "Skipped": summary.skipped.counts.total(),
        "Calls left out": summary.left_out.counts.total(),
    }
    for label, value in totals.items():
        print(f"{label:22}{value}")


def _print_tools(summary: "Summary") -> None:
    if not summary.tools:
        return
    tools = sorted(summary.tools.items(), key=lambda item: -item[1].calls)[:MAX_TOOLS_SHOWN]
    width = max(len("Tool"), *(len(name) for name, _ in tools))
    print(f"\n{'Tool':{width}}  Calls  Errors  Schema")
    for name, usage in tools:
        schema = "yes" if usage.is_defined else "no"
        print(f"{name:{width}}  {usage.calls:5}  {usage.errors:6}  {schema}")
    if more := len(summary.tools) - len(tools):
        print(f"and {more} more tools")
