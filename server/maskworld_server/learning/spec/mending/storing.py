"""Reads a learned folder, and stores what its replay shows in its report and its recordings."""

import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text, replacing
from maskworld_envs.learned import storage, verdicts
from maskworld_envs.learned.spec import files
from maskworld_envs.learned.spec.python.functions import FILE_NAME
from maskworld_envs.learned.spec.recordings import JOURNAL_KEY, Recording
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_server.learning.spec.assembly import recordings_where
from maskworld_server.learning.spec.mending.scoring import Replay
from maskworld_server.learning.spec.replay import Replayed
from maskworld_server.learning.spec.scores import Tally, reasons_not_to_train
from maskworld_server.learning.spec.verdict import conclude


def require_a_spec(folder: Path) -> None:
    """Raise unless the folder holds a world of method `spec`."""
    if (method := storage.method_of(folder)) is None:
        raise InvalidRequestError(f"{folder} is no folder that `maskworld learn` has written")
    if method != SpecWorld.method:
        raise InvalidRequestError(
            f"{folder} was learned by the method `{method}`, so it has no tools to verify; "
            "`maskworld world check` audits it"
        )


def read_folder(folder: Path) -> tuple[SpecWorld, dict[str, Any]]:
    """Return the folder's world and its report."""
    try:
        report = json.loads(read_text(folder / verdicts.REPORT))
    except ValueError as error:
        raise InvalidRequestError(f"{folder / verdicts.REPORT}: {error}") from None
    return _load(folder), report


def _load(folder: Path) -> SpecWorld:
    world = storage.load_world(folder)
    assert isinstance(world, SpecWorld)
    return world


def store(
    world: SpecWorld, replayed: Replay, folder: Path, report: dict[str, Any]
) -> tuple[SpecWorld, list[str]]:
    """Update `report`, and the folder that holds `world`.

    Return the world as the folder now has it, and what to tell the user about its tasks.
    """
    logged = world.logged.model_copy(update={"recordings": _recordings(world, replayed)})
    with replacing(folder / files.LOGGED) as file:
        file.write(logged.model_dump_json() + "\n")
    digest, updated = verdicts.tools_digest(folder), _load(folder)
    if (updated.python.source if updated.python else "") != replayed.source:
        raise InvalidRequestError(f"{FILE_NAME} changed while it was being verified; try again")
    report["verified_tools"] = digest
    report["verified"] = {tool: asdict(score) for tool, score in replayed.scores.items()}
    report["reasons"] = _reasons(replayed)
    return updated, conclude(updated.sampler, folder, report)


def _reasons(replayed: Replay) -> list[str]:
    scores, collections = replayed.scores, replayed.world.spec.collections
    tally = Tally(
        right=Counter({tool: score.kept_back.right for tool, score in scores.items()}),
        total=Counter({tool: score.kept_back.calls for tool, score in scores.items()}),
    )
    writers = [tool for tool, score in scores.items() if score.writes]
    has_records = any(collection.key != JOURNAL_KEY for collection in collections.values())
    return reasons_not_to_train(tally, list(scores), writers, has_records=has_records)


def _recordings(world: SpecWorld, replayed: Replay) -> list[Recording]:
    """Record the logged reply of each call that is still answered wrongly.

    The reply to an accepted write could contradict the state. It is recorded only if `learn` found
    that safe, and the spec still carries the write out.
    """
    writers = {tool for tool, score in replayed.scores.items() if score.writes}
    safe = {recording.call for recording in world.logged.recordings if not recording.refused}

    def may_record(step: Replayed) -> bool:
        call = step.call
        if call.error is not None or call.tool not in writers:
            return True
        is_by_spec = step.turn.reason is None and not replayed.world.runs_python(call.tool)
        return is_by_spec and call.signature in safe

    return recordings_where([*replayed.shown, *replayed.kept_back], may_record)
