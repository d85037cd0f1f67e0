"""Defines a server's configuration."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from maskworld_server.cores import usable_cores
from maskworld_server.flags import BACKEND_TIMEOUT

__all__ = ["ServeConfig"]

MAX_WORKERS = 255

LogFormat = Literal["auto", "json", "text"]
LogLevel = Literal["debug", "info", "warning", "error"]


@dataclass(frozen=True, kw_only=True)
class ServeConfig:
    """This has a field for each flag of `maskworld serve`, whose `--help` describes them."""

    host: str = "127.0.0.1"
    port: int = 8000
    workers: int | Literal["auto"] = 1
    """Only `maskworld serve` starts workers. `build_app` builds one process's application."""

    worlds: Sequence[str] = ()
    """These are paths of specs and learned worlds, to host beside the built-in ones."""
    allow_unfit: bool = False
    models: Sequence[str] = ()
    """Each is a model for all worlds, or `WORLD=MODEL`."""
    user_model: str | None = None
    judge_model: str | None = None
    backend_url: str | None = None
    backend_api_key: str | None = field(default=None, repr=False)
    backend_timeout: float = BACKEND_TIMEOUT
    blocks: Path | None = None
    cache_mb: int | None = None

    store: str | None = None
    """The default is a SQLite file named after this machine and `port`."""
    api_keys: Sequence[str] = field(default=(), repr=False)
    allow_unauthenticated: bool = False

    idle_seconds: float = 3600
    max_episodes: int = 100_000
    cached_episodes: int = 10_000
    max_queue: int = 8192
    max_body_mb: float = 16
    drain_seconds: int = 60

    log_format: LogFormat = "auto"
    log_level: LogLevel = "info"

    ray: bool = False
    api_replicas: tuple[int, int] = (1, 4)
    model_replicas: tuple[int, int] = (1, 4)

    embedded: bool = False
    """An embedded server loads models lazily, and exits with the client process that owns it."""

    @property
    def min_workers(self) -> int:
        return 1 if self.workers == "auto" else self.workers

    @property
    def max_workers(self) -> int:
        if self.workers == "auto":  # Workers need Unix sockets.
            return min(usable_cores(), MAX_WORKERS) if os.name == "posix" else 1
        return self.workers

    @property
    def max_body_bytes(self) -> int:
        return int(self.max_body_mb * (1 << 20))
