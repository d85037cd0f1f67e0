"""Extends argparse with value types, defaults from the environment, and conversion to a config.

They are outside `cli/` because a Ray Serve config also holds flags of `maskworld serve`.
"""

import argparse
import dataclasses
import math
import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Config = TypeVar("Config", bound="DataclassInstance")

BACKEND_TIMEOUT = 45
"""These seconds are fewer than the client's timeout, so that the client learns the cause."""


def config_from(config_type: type[Config], flags: Mapping[str, Any]) -> Config:
    """Fill each field from the flag of the same name. A flag that is None leaves the default."""
    names = [field.name for field in dataclasses.fields(config_type)]
    return config_type(**{name: flags[name] for name in names if flags[name] is not None})


def within(
    kind: type[int] | type[float], low: float, high: float = math.inf
) -> Callable[[str], float]:
    """Return an argparse type for a number from `low` to `high`."""

    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            limit = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {limit}")
        return value

    return number


def one_of(*choices: str) -> Callable[[str], str]:
    """Return an argparse type. Unlike `choices=`, it also checks a default from the environment."""

    def choice(text: str) -> str:
        if (chosen := text.strip().lower()) not in choices:
            raise argparse.ArgumentTypeError(f"must be one of {', '.join(choices)}")
        return chosen

    return choice


def count_range(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)(?:-(\d+))?", text.strip())
    if not found or not 1 <= (low := int(found[1])) <= (high := int(found[2] or low)):
        raise argparse.ArgumentTypeError("must be a count such as 2, or a range such as 1-4")
    return low, high


def add_setting(
    parser: argparse.ArgumentParser, flag: str, default: Any, summary: str, **options: Any
) -> None:
    """Add a flag whose default comes from a variable, as `--max-queue` from MASKWORLD_MAX_QUEUE."""
    variable = _variable(flag)
    shown = "" if default is None else f"; default {default}"
    default = os.environ.get(variable) or default
    parser.add_argument(flag, default=default, help=f"{summary} ({variable}{shown})", **options)


def add_switch(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    """Add a flag that takes no value, and that its environment variable can also turn on."""
    variable = _variable(flag)
    is_on = os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")
    parser.add_argument(flag, action="store_true", default=is_on, help=f"{summary} ({variable}=1)")


def add_allow_unfit(parser: argparse.ArgumentParser) -> None:
    add_switch(parser, "--allow-unfit", "use worlds and tasks even if they are unfit to train on")


def pass_on_allow_unfit(arguments: argparse.Namespace) -> None:
    """Hand the flag to a server that this process starts, which inherits its variables."""
    if arguments.allow_unfit:
        os.environ[_variable("--allow-unfit")] = "1"


def add_remote_server(parser: argparse.ArgumentParser) -> None:
    summary = "an OpenAI-compatible server that runs --model"
    add_setting(parser, "--backend-url", None, summary, metavar="URL")
    add_setting(parser, "--backend-api-key", None, "that server's key", metavar="KEY")
    summary = "seconds for one of its answers"
    add_setting(parser, "--backend-timeout", BACKEND_TIMEOUT, summary, type=within(float, 0.001))


def _variable(flag: str) -> str:
    return f"MASKWORLD_{flag.removeprefix('--').upper().replace('-', '_')}"
