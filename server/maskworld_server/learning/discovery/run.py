"""Mines a world's rules from its logs, for `maskworld discover`."""

import asyncio
import contextlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_envs.discovery.planner import Strategy, strategies
from maskworld_envs.discovery.rules import Rules
from maskworld_envs.learned import folder, storage
from maskworld_envs.traces.files import log_files
from maskworld_server.backends.remote import RemoteBackend
from maskworld_server.flags import BACKEND_TIMEOUT
from maskworld_server.learning.discovery.discovering import Discovery, by_action
from maskworld_server.learning.discovery.suggesting import suggest_conditions
from maskworld_server.learning.discovery.transitions import transitions
from maskworld_server.learning.evaluation.scoring import load_logs
from maskworld_server.progress import counting_bar


@dataclass(frozen=True, kw_only=True)
class DiscoverConfig:
    """The settings of `maskworld discover`, with a field for each flag."""

    logs: Sequence[Path]
    out: Path | None = None
    force: bool = False
    demonstrations: int = 5
    model: str | None = None
    backend_url: str | None = None
    backend_api_key: str | None = field(default=None, repr=False)
    backend_timeout: float = BACKEND_TIMEOUT


@dataclass(frozen=True)
class Discovered:
    rules: Rules
    path: Path
    strategies: list[Strategy]
    counts: Mapping[str, int]
    """This counts the candidates that were `proposed`, `false`, `needless` and `kept`."""


def discover(config: DiscoverConfig) -> Discovered:
    """Mine the rules and write them. A world that gets them is locked meanwhile."""
    for path in config.logs:
        folder.recover(path)
    worlds = [path for path in config.logs if (path / folder.MANIFEST).is_file()]
    out = config.out or (worlds[0] / storage.RULES if worlds else Path(storage.RULES))
    # A learned world's held-out episodes must stay unseen.
    logs = [path / storage.LOGS["train"] if path in worlds else path for path in config.logs]
    is_in_a_world = (out.parent / folder.MANIFEST).is_file()
    with folder.locked(out.parent) if is_in_a_world else contextlib.nullcontext():
        return _discover(config, logs, out)


def _discover(config: DiscoverConfig, logs: Sequence[Path], out: Path) -> Discovered:
    if out.resolve() in map(Path.resolve, log_files(logs)):
        raise InvalidRequestError(f"{out} is one of the logs; choose another --out")
    if out.is_dir() or (out.exists() and not config.force):
        raise InvalidRequestError(f"{out} exists; --force replaces a file, and any edits in it")
    if bool(config.backend_url) != bool(config.model):
        raise InvalidRequestError("--backend-url and --model go together")
    traces = load_logs(logs).traces
    if len({trace.fingerprint for trace in traces}) < 2:
        raise InvalidRequestError("the logs need two different tasks at least, to verify on one")

    discovery = Discovery(list(transitions(traces)), config.demonstrations)
    actions = by_action(discovery.steps)
    if config.backend_url and config.model:
        key, timeout = config.backend_api_key, config.backend_timeout
        backend = RemoteBackend(config.backend_url, config.model, api_key=key, timeout=timeout)
        discovery.suggestions = asyncio.run(suggest_conditions(backend, actions))
        print(
            f"The model proposed {sum(map(len, discovery.suggestions.values()))}.", file=sys.stderr
        )
    with counting_bar("Verifying", len(actions)) as tick:
        rules = discovery.rules(tick)
    rules.write(out)
    plans = list(strategies(rules, traces[0].state or {}))
    return Discovered(rules, out, plans, discovery.counts)
