"""Checks API keys and request origins. A key's digest is the `owner` of its episodes."""

import hashlib
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection
from starlette.types import Scope

from maskworld.errors import ForbiddenError, UnauthorizedError
from maskworld_server.api.docs import is_docs_path

_OPEN_PATHS = ("/", "/health", "/ready")


@dataclass(frozen=True)
class Access:
    """Decides which requests the server accepts."""

    owners: frozenset[str] = frozenset()
    """These are the digests of the API keys. If there are none, no key is required."""
    public: bool = False
    """If this is set, a server with no key accepts its own pages under any host name."""

    @classmethod
    def of(cls, keys: Collection[str], *, public: bool = False) -> "Access":
        return cls(frozenset(_digest(key.strip().encode()) for key in keys), public)

    def admit(self, scope: Scope) -> None:
        """Raise if the request is not allowed, and otherwise set `scope["user"]` to its owner."""
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        if scope.get("method") in ("GET", "HEAD") and (
            path in _OPEN_PATHS or path.startswith("/playground/") or is_docs_path(path)
        ):
            return
        headers = Headers(scope=scope)
        if not self.owners:
            self._refuse_other_sites(headers)
            scope["user"] = ""
            return
        scheme, _, key = headers.get("authorization", "").partition(" ")
        # Digests are compared, so timing reveals nothing of a key.
        scope["user"] = _digest(key.strip().encode("latin-1"))
        if scheme.lower() != "bearer" or scope["user"] not in self.owners:
            raise UnauthorizedError("send the key as `Authorization: Bearer KEY`")

    def _refuse_other_sites(self, headers: Headers) -> None:
        """Guard a server that has no key against cross-site requests and DNS rebinding."""
        if (origin := headers.get("origin")) is None:
            return
        try:
            page = urlsplit(origin)
        except ValueError:
            page = urlsplit("")
        is_local = self.public or is_loopback(page.hostname or "")
        if page.netloc != headers.get("host") or not is_local:
            raise ForbiddenError("another site's page may call only a server that has --api-key")


def owner_of(connection: HTTPConnection) -> str:
    return str(connection.user)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()[:32]
