"""Opens the store that `--store` names."""

import os
import platform
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_server.stores.sqlite import SqliteStore, WriteLock
from maskworld_server.stores.store import Store

_REDIS_SCHEMES = {"valkey": "redis", "valkeys": "rediss"} | {
    scheme: scheme for scheme in ("redis", "rediss", "unix")
}


def default_store(port: int) -> str:
    """Return a file for this machine and port, so that a restarted server finds its episodes."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return str(state / "maskworld" / f"{platform.node()}-{port}.sqlite")


def is_redis(url: str) -> bool:
    return "://" in url and url.strip().partition("://")[0].lower() in _REDIS_SCHEMES


def is_memory(url: str) -> bool:
    return url.strip().lower().removeprefix("sqlite://").removeprefix("/") in ("memory", ":memory:")


def open_store(url: str, write_lock: WriteLock | None = None) -> Store:
    scheme, is_url, rest = url.strip().partition("://")
    if is_redis(url):
        from maskworld_server.stores.redis import RedisStore

        return RedisStore(f"{_REDIS_SCHEMES[scheme.lower()]}://{rest}")
    if is_url and scheme.lower() != "sqlite":
        raise InvalidRequestError(
            f"there is no `{scheme}` store: give a file, sqlite:///FILE, redis://HOST or `memory`"
        )
    if is_memory(url):
        return SqliteStore()
    return SqliteStore(Path(rest.removeprefix("/") if is_url else scheme).expanduser(), write_lock)
