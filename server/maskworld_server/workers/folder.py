"""The private folder through which the processes of one server find each other."""

import os
import shutil
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

MODELS = "models"
"""The name of the process that runs the shared models. A worker's name is its number."""

_MAX_PARENT_BYTES = 60  # A Unix socket's whole path must fit in about 100.


@dataclass(frozen=True)
class ServerFolder:
    path: Path

    @classmethod
    def create(cls) -> Self:
        parent = tempfile.gettempdir()
        if len(os.fsencode(parent)) > _MAX_PARENT_BYTES:
            parent = "/tmp"
        folder = cls(Path(tempfile.mkdtemp(prefix="maskworld-", dir=parent)))
        folder.metrics.mkdir()
        return folder

    @property
    def placement(self) -> Path:
        return self.path / "placement"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics"

    @property
    def write_lock(self) -> Path:
        return self.path / "write.lock"

    @property
    def temporary_store(self) -> Path:
        """Workers cannot share a store in memory, so this file stands in for it."""
        return self.path / "episodes.sqlite"

    def address(self, process: int | str) -> Path:
        return self.path / f"{process}.socket"

    def listen(self, process: int | str) -> socket.socket:
        self.address(process).unlink(missing_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.address(process)))
        listener.listen(socket.SOMAXCONN)
        return listener

    def delete(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
