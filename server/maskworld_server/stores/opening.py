"""From `--store` to a store."""

import os
import platform
from pathlib import Path

from maskworld.errors import InvalidRequestError
from maskworld_server.stores.sqlite import SqliteStore
from maskworld_server.stores.store import Store

_REDIS_SCHEMES = {"valkey": "redis", "valkeys": "rediss"} | {
    scheme: scheme for scheme in ("redis", "rediss", "unix")
}


def default_store(port: int) -> str:
    """A restart finds its episodes, and a neighbour has its own, even on a shared home."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return str(state / "maskworld" / f"{platform.node()}-{port}.sqlite")


def is_redis(url: str) -> bool:
    return "://" in url and url.strip().partition("://")[0].lower() in _REDIS_SCHEMES


def open_store(url: str) -> Store:
    scheme, is_url, rest = url.strip().partition("://")
    if is_redis(url):
        from maskworld_server.stores.redis import RedisStore

        return RedisStore(f"{_REDIS_SCHEMES[scheme.lower()]}://{rest}")
    if is_url and scheme.lower() != "sqlite":
        raise InvalidRequestError(
            f"there is no `{scheme}` store: give a file, sqlite:///FILE, redis://HOST or `memory`"
        )
    path = rest.removeprefix("/") if is_url else scheme
    return SqliteStore(None if path.lower() in ("memory", ":memory:") else Path(path).expanduser())
