"""Keeps what is slow to build, the machine code and the started interpreter, on disk."""

import contextlib
import fcntl
import functools
import hashlib
import os
import stat
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Loaded = TypeVar("Loaded")


def cached(
    name: str, key: bytes, build: Callable[[], bytes], load: Callable[[Path], Loaded]
) -> Loaded:
    """Load the file for `key`. It is built first if it is missing, or `load` raises `ValueError`.

    Of several processes that start together, one builds the file and the others wait for it.
    """
    path = _folder() / f"{name}-{hashlib.sha256(key).hexdigest()[:16]}"
    with path.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with contextlib.suppress(FileNotFoundError, ValueError):
            return load(path)
        content = build()
        with path.with_name(f"{name}.partial").open("wb") as partial:
            partial.write(content)
            partial.flush()
            os.fsync(partial.fileno())
        Path(partial.name).replace(path)
        return load(path)


def _folder() -> Path:
    """Return the user's cache folder, or a temporary one if that is unusable.

    Cached machine code runs unchecked, so a folder that another user can write to is unusable.
    """
    with contextlib.suppress(OSError):
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = caches / "maskworld" / "sandbox"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        others_can_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if status.st_uid == os.getuid() and not others_can_write and os.access(folder, os.W_OK):
            return folder
    return Path(_temporary_folder().name)


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that is removed when the process exits."""
    return tempfile.TemporaryDirectory(prefix="maskworld-sandbox-")
