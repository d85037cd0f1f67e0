"""Locks the folder of a world or a model, and moves a finished run's files into it.

A folder cannot be swapped in one call: it may be a mount point or the working directory, and it
holds the user's files too. So `learn` commits by renaming its draft to `.finished`, which is
atomic, and then moves the files out of it. If it is killed before the rename, the old contents
are whole. If it is killed afterwards, whoever next opens the folder completes the move.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from maskworld.errors import InvalidRequestError

LOCK, FINISHED = ".lock", ".finished"
OUTDATED = ".outdated.json"
"""This file of a finished run lists the old files that the run has no replacement for."""
MANIFEST, MODEL, MODEL_CONFIG = "world.json", "model", "config.json"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other commands from writing into `folder`. A kill releases the lock."""
    folder = folder.resolve()
    is_part_of_a_world = folder.name == MODEL and (folder.parent / MANIFEST).exists()
    guarded = folder.parent if is_part_of_a_world else folder
    try:
        held = FileLock(guarded / LOCK).acquire(blocking=False)
    except Timeout:
        raise InvalidRequestError(
            f"another command is writing into {guarded}; wait until it ends"
        ) from None
    with held:
        move_into_place(guarded)
        move_into_place(folder)
        yield


def recover(folder: Path) -> None:
    """Complete the move of a run that was killed just after it had finished."""
    if (folder / FINISHED).exists():
        with locked(folder):
            pass


def move_into_place(folder: Path) -> None:
    """Move a finished run's files, if there are any. It is safe to repeat after a kill."""
    finished = folder / FINISHED
    if not finished.exists():
        return
    names = [name for name in files_in(finished) if not name.name.startswith(".")]
    if (outdated := finished / OUTDATED).exists():
        # A folder loads only if it has these markers. Deleting them first and restoring them last
        # keeps readers from loading a mix of both runs.
        markers = [name for name in names if name.name in (MANIFEST, MODEL_CONFIG)]
        markers.sort(key=_markers_last, reverse=True)
        for name in (*markers, *json.loads(outdated.read_text(encoding="utf-8"))):
            if (folder / name).parent.resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
        outdated.unlink()
    for name in sorted(names, key=_markers_last):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (finished / name).replace(folder / name)
    shutil.rmtree(finished)


def files_in(folder: Path) -> list[Path]:
    """List the files under `folder`, relative to it."""
    return [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]


def _markers_last(name: Path) -> tuple[bool, bool]:
    return name.name == MANIFEST, name.name == MODEL_CONFIG
