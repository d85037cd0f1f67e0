"""Defines the flags of `maskworld serve`, which the command line and Ray Serve configs share."""

import argparse
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, get_args

from maskworld.errors import InvalidRequestError
from maskworld_server.flags import (
    add_allow_unfit,
    add_remote_server,
    add_setting,
    add_switch,
    config_from,
    count_range,
    one_of,
    within,
)
from maskworld_server.serving.config import MAX_WORKERS, LogFormat, LogLevel, ServeConfig


def add_serve_flags(parser: argparse.ArgumentParser) -> None:
    setting, default = functools.partial(add_setting, parser), ServeConfig()
    positive, seconds = within(int, 1), within(float, 0.001)
    setting("--host", default.host, "address to listen on")
    setting("--port", default.port, "0 takes a free one", type=within(int, 0, 65535))
    setting(
        "--workers",
        None,
        "processes behind the one port (default 1); `auto` adds them as the load grows",
        type=_worker_count,
        metavar="N",
    )
    parser.add_argument(
        "--model",
        dest="models",
        action="append",
        metavar="[WORLD=]NAME_OR_DIR",
        help="instead of the shipped models; repeatable (MASKWORLD_MODEL, joined by ',')",
    )
    setting(
        "--user-model",
        None,
        "a chat model to play the user; at --backend-url, if that is given",
        metavar="NAME_OR_DIR",
    )
    setting(
        "--judge-model",
        None,
        "a chat model that turns an agent's last message into complete_task; also at --backend-url",
        metavar="NAME_OR_DIR",
    )
    add_remote_server(parser)
    setting("--blocks", None, "a profile from `maskworld blocks`", type=Path, metavar="FILE")
    setting("--cache-mb", None, "a large model's KV cache", type=positive)
    parser.add_argument(
        "--world",
        dest="worlds",
        action="append",
        metavar="PATH",
        help="a spec, Python file or learned world; "
        f"repeatable (MASKWORLD_WORLD, joined by '{os.pathsep}')",
    )
    add_allow_unfit(parser)
    setting("--store", None, "a SQLite file, redis://HOST or `memory`", metavar="URL")
    parser.add_argument(
        "--api-key",
        dest="api_keys",
        action="append",
        metavar="KEY",
        help="require this bearer token; repeatable (MASKWORLD_API_KEY, joined by ',')",
    )
    add_switch(parser, "--allow-unauthenticated", "listen on a public address with no key")
    setting("--idle-seconds", default.idle_seconds, "when an unused episode expires", type=seconds)
    setting("--max-episodes", default.max_episodes, "limit on live episodes", type=positive)
    setting(
        "--cached-episodes", default.cached_episodes, "states kept in memory", type=within(int, 0)
    )
    setting("--max-queue", default.max_queue, "requests in progress or waiting", type=positive)
    setting(
        "--max-body-mb", default.max_body_mb, "limit on a request", type=within(float, 0.001, 4096)
    )
    setting(
        "--drain-seconds",
        default.drain_seconds,
        "time for running requests to finish after SIGTERM",
        type=within(int, 0),
    )
    setting(
        "--log-format",
        default.log_format,
        "json, or text as on a terminal",
        type=one_of(*get_args(LogFormat)),
    )
    setting(
        "--log-level",
        default.log_level,
        "debug adds each request",
        type=one_of(*get_args(LogLevel)),
    )
    add_switch(parser, "--ray", "run replicas on a private Ray; needs --store redis://HOST")
    replicas = {"--api-replicas": default.api_replicas, "--model-replicas": default.model_replicas}
    for flag, (low, high) in replicas.items():
        summary = "on Ray; a range autoscales"
        setting(flag, f"{low}-{high}", summary, type=count_range, metavar="N-M")
    parser.add_argument("--embedded", action="store_true", help=argparse.SUPPRESS)


def _worker_count(text: str) -> int | str:
    if (text := text.strip().lower()) == "auto":
        return text
    if not text.isdecimal() or not 1 <= int(text) <= MAX_WORKERS:
        raise argparse.ArgumentTypeError(f"must be `auto`, or from 1 to {MAX_WORKERS}")
    if int(text) > 1 and os.name != "posix":
        raise argparse.ArgumentTypeError("more than one needs Linux or macOS")
    return int(text)


def parse_serve_flags(flags: Sequence[str]) -> ServeConfig:
    parser = argparse.ArgumentParser("maskworld serve")
    add_serve_flags(parser)
    return serve_config(vars(parser.parse_args(flags)))


def serve_config(flags: Mapping[str, Any]) -> ServeConfig:
    config = with_list_variables(config_from(ServeConfig, flags))
    if config.embedded:
        workers: int | Literal["auto"] = flags["workers"] or "auto"
        return replace(config, host="127.0.0.1", port=0, ray=False, workers=workers)
    if config.ray and config.workers != 1:
        raise InvalidRequestError("Ray has replicas, and no workers: use --api-replicas")
    return config


def with_list_variables(config: ServeConfig) -> ServeConfig:
    """Fill each empty list setting from its environment variable.

    This cannot be an argparse default, because argparse would append the flags to it.
    """
    return replace(
        config,
        worlds=config.worlds or _split_variable("MASKWORLD_WORLD", os.pathsep),
        models=config.models or _split_variable("MASKWORLD_MODEL", ","),
        api_keys=config.api_keys or _split_variable("MASKWORLD_API_KEY", ","),
    )


def _split_variable(variable: str, separator: str) -> tuple[str, ...]:
    entries = os.environ.get(variable, "").split(separator)
    return tuple(entry.strip() for entry in entries if entry.strip())
