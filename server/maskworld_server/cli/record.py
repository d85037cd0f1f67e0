"""Implements `maskworld record`."""

import argparse
import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from maskworld import Client, wire
from maskworld.errors import InvalidRequestError
from maskworld_envs.registry import find_world
from maskworld_envs.simulators import recording
from maskworld_envs.simulators.own_world import OwnWorld
from maskworld_envs.simulators.registry import GYMNASIUM, SIMULATORS, open_named_by_user
from maskworld_envs.simulators.simulator import Simulator
from maskworld_envs.traces.formats import from_transcript
from maskworld_envs.traces.reading import read_logs
from maskworld_envs.traces.trace import Trace
from maskworld_server.flags import within
from maskworld_server.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", help="alfworld, scienceworld, bfcl, crafter, gym:ENV_ID, a world, or `episodes`")
    add("ids", nargs="*", help="with `episodes`: the live episodes to fetch from --url")
    add("--out", type=Path, required=True, metavar="FILE", help="episodes are added to it")
    add("--episodes", type=within(int, 1), default=100, help="default 100")
    add("--seed", type=within(int, 0), default=0)
    add("--split", choices=get_args(wire.Split), default="train")
    add("--only", default="", metavar="A,B", help="ScienceWorld tasks, or BFCL classes")
    add("--explore", type=within(float, 0, 1), default=0.3, help="share of detours; default 0.3")
    add(
        "--mistakes",
        type=within(float, 0, 1),
        default=0.0,
        help="share of episodes that skip or replace a step of the solution; default 0",
    )
    add("--max-steps", type=within(int, 1), help="default 100; for crafter 1500")
    add("--games", type=Path, metavar="DIR", help="ALFWorld games; default: generated ones")
    add("--url", help="default: MASKWORLD_URL")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Append to the file a line at a time, so a stopped run loses nothing and can be run again."""
    out, served = arguments.out, arguments.source == "episodes"
    if served != bool(arguments.ids):
        raise InvalidRequestError("episode ids go with `record episodes`, which needs at least one")
    old = out.read_bytes() if out.is_file() else b""
    known = {trace.id for trace in read_logs([out]).traces} if old.strip() else set()
    traces = _served(arguments, known) if served else _played(arguments, known)
    count, lacks_newline = 0, bool(old) and not old.endswith(b"\n")
    with progress_bar("Recording", len(arguments.ids) or arguments.episodes) as show:
        for count, trace in enumerate(traces, start=1):
            out.parent.mkdir(parents=True, exist_ok=True)
            with out.open("a", encoding="utf-8", newline="\n") as file:
                if count == 1 and lacks_newline:
                    file.write("\n")
                file.write(f"{trace.model_dump_json(exclude_none=True)}\n")
            show(count, "")
    print(f"Added {count} episodes to {out}, which had {len(known)}.", file=sys.stderr)


def _served(arguments: argparse.Namespace, known: set[str]) -> Iterator[Trace]:
    with Client(arguments.url) as client:
        for episode_id in (name for name in arguments.ids if name not in known):
            if not (transcript := client.transcript(episode_id)).steps:
                raise InvalidRequestError(f"episode {episode_id} has no steps yet")
            yield from_transcript(transcript)


def _played(arguments: argparse.Namespace, known: set[str]) -> Iterator[Trace]:
    if arguments.only and arguments.source not in ("scienceworld", "bfcl"):
        raise InvalidRequestError("--only is for scienceworld and bfcl")
    settings = recording.Recording(
        arguments.episodes,
        arguments.seed,
        arguments.split,
        [name.strip() for name in arguments.only.split(",") if name.strip()],
        arguments.explore,
        arguments.max_steps,
        arguments.mistakes,
    )
    with contextlib.closing(_simulator(arguments)) as simulator:
        yield from recording.record(simulator, settings, known)


def _simulator(arguments: argparse.Namespace) -> Simulator:
    source = arguments.source
    if source.lower() in SIMULATORS:
        return open_named_by_user(source.lower(), arguments.games)
    if source.startswith(GYMNASIUM):
        return open_named_by_user(source)
    return OwnWorld(find_world(source))
