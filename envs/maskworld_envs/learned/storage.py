"""Saves and loads a learned world, which is a folder of these files:

world.json     the manifest: the format's version, the name, the method, and the method's own keys
train.jsonl    the episodes that it learned from
test.jsonl     the held-out ones
checks.yaml    where reward comes from; edit it at any time
rules.yaml     from `maskworld discover`, if that was run; edit it at any time
audit.json     what the audit of its reward found
model/         the weights
"""

import json
import logging
import pkgutil
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text, replacing
from maskworld.wire import Split, explain
from maskworld_envs.discovery.rules import Rules
from maskworld_envs.learned.folder import MANIFEST, MODEL, MODEL_CONFIG, recover
from maskworld_envs.learned.methods import METHODS
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.learned.world import LearnedWorld, StoredWorld
from maskworld_envs.traces.reading import read_logs
from maskworld_envs.traces.trace import Trace

CHECKS, RULES = "checks.yaml", "rules.yaml"
LOGS: dict[Split, str] = {"train": "train.jsonl", "test": "test.jsonl"}

_log = logging.getLogger("maskworld")


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="allow")

    version: Literal[1] = 1
    name: str
    method: str = "references"
    """A manifest that names no method dates from when `references` was the only one."""


def save_world(world: LearnedWorld[Any], folder: Path) -> None:
    """Write the manifest, the logs and the method's own files, but no model and no checks."""
    for split, traces in world.episodes.items():
        with replacing(folder / LOGS[split]) as file:
            file.writelines(f"{trace.model_dump_json(exclude_none=True)}\n" for trace in traces)
    save_manifest(world, folder)


def save_manifest(world: LearnedWorld[Any], folder: Path) -> None:
    manifest = _Manifest(name=world.name, method=world.method).model_dump() | world.store(folder)
    with replacing(folder / MANIFEST) as file:
        file.write(json.dumps(manifest, indent=1) + "\n")


def load_world(folder: Path) -> LearnedWorld[Any]:
    recover(folder)
    if (written_at := _written_at(folder)) is None:
        raise InvalidRequestError(
            f"{folder} is no learned world: it has no {MANIFEST}. "
            "If `learn` was stopped, run it again to finish."
        )
    world = _load(folder)
    if _written_at(folder) != written_at:
        raise InvalidRequestError(f"`learn` replaced {folder} while it was being read; try again")
    return world


def method_of(folder: Path) -> str | None:
    """Return the method that made the world in `folder`, or None if it holds no world."""
    try:
        return _Manifest.model_validate_json(read_text(folder / MANIFEST)).method
    except (InvalidRequestError, ValidationError):
        return None


def _written_at(folder: Path) -> int | None:
    """Return the manifest's modification time, which identifies the run that wrote it."""
    manifest = folder / MANIFEST
    return manifest.stat().st_mtime_ns if manifest.is_file() else None


def _load(folder: Path) -> LearnedWorld[Any]:
    try:
        world = _restore(folder, _Manifest.model_validate_json(read_text(folder / MANIFEST)))
    except ValidationError as error:
        raise InvalidRequestError(f"{folder / MANIFEST}: {explain(error)}") from None
    world.folder = folder
    if _has_model(folder):
        world.own_model = folder / MODEL
    if (folder / RULES).exists():
        world.discovered = Rules.read(folder / RULES)
        sections = {key for trace in world.episodes["train"] for key in trace.state or ()}
        if unknown := world.discovered.unknown_names(world.tool_names(), sections):
            _log.warning("%s names what the logs lack: %s", folder / RULES, ", ".join(unknown))
    return world


def _restore(folder: Path, manifest: _Manifest) -> LearnedWorld[Any]:
    if manifest.method not in METHODS:
        raise InvalidRequestError(
            f"{folder / MANIFEST}: this maskworld has no method `{manifest.method}`, "
            f"only: {', '.join(METHODS)}"
        )
    method = METHODS[manifest.method]
    world_class: type[LearnedWorld[Any]] = pkgutil.resolve_name(method.world_class)
    if world_class.needs_model and not _has_model(folder):
        raise InvalidRequestError(f"{folder} has no model yet; run `learn` again to finish it")
    rewards = Rewards.read(folder / CHECKS) if (folder / CHECKS).exists() else Rewards()
    episodes = {split: _read_episodes(folder / name) for split, name in LOGS.items()}
    stored = StoredWorld(folder, manifest.name, manifest.model_dump(), episodes, rewards)
    return world_class.restore(stored)


def _has_model(folder: Path) -> bool:
    return (folder / MODEL / MODEL_CONFIG).is_file()


def _read_episodes(path: Path) -> list[Trace]:
    traces, problems = read_logs([path], require_steps=False)
    if problems:
        raise InvalidRequestError(problems[0])
    return traces
