"""Reads and checks the JSON-RPC requests of MCP's streamable HTTP transport.

The protocol has two eras. A *legacy* client, of a version from 2025, opens a session with
`initialize`. A *modern* client has no session, and states its version in every request.
"""

import base64
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers

Json = dict[str, Any]

MODERN_VERSIONS = ("2026-07-28",)
LEGACY_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_MODERN_METHODS = ("server/discover", "tools/list", "tools/call")
_LEGACY_METHODS = ("initialize", "ping", "tools/list", "tools/call")
_VERSION_HEADER = "MCP-Protocol-Version"
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"


class RpcError(Exception):
    """This is a JSON-RPC error, together with the HTTP status of its response."""

    def __init__(self, code: int, message: str, status: int = 200, **data: Any) -> None:
        super().__init__(message)
        self.code, self.status, self.data = code, status, data

    def response(self, request_id: int | str | None) -> Response:
        error: Json = {"code": self.code, "message": str(self)}
        if self.data:
            error["data"] = self.data
        return JSONResponse({"jsonrpc": "2.0", "id": request_id, "error": error}, self.status)


@dataclass(frozen=True)
class RpcRequest:
    id: int | str
    method: str
    params: Json
    headers: Headers

    @property
    def meta(self) -> Json:
        return _as_object(self.params.get("_meta"))

    @property
    def is_modern(self) -> bool:
        if _VERSION_KEY in self.meta:
            return True
        return self.method != "initialize" and _has_modern_header(self.headers)

    def check(self) -> None:
        """Raise an `RpcError` unless this server can answer the request."""
        if self.is_modern:
            self._check_metadata()
        if self.method not in (_MODERN_METHODS if self.is_modern else _LEGACY_METHODS):
            status = 404 if self.is_modern else 200  # To a legacy client, 404 ends the session.
            raise RpcError(METHOD_NOT_FOUND, f"there is no method {self.method[:60]!r}", status)

    def unsupported_version(self, message: str, supported: tuple[str, ...]) -> RpcError:
        """Return the error that asks a modern client to use one of the `supported` versions."""
        requested = self.meta[_VERSION_KEY]
        return RpcError(UNSUPPORTED_VERSION, message, 400, supported=supported, requested=requested)

    def _check_metadata(self) -> None:
        version = self.meta.get(_VERSION_KEY)
        if not isinstance(version, str) or _CAPABILITIES_KEY not in self.meta:
            needed = f"`params._meta` needs `{_VERSION_KEY}` and `{_CAPABILITIES_KEY}`"
            raise RpcError(INVALID_PARAMS, needed, 400)

        # A proxy may route by these headers, so they must say what the body says.
        mirrored = {_VERSION_HEADER: version, "Mcp-Method": self.method}
        if self.method == "tools/call" and "name" in self.params:
            mirrored["Mcp-Name"] = self.params["name"]
        for header, value in mirrored.items():
            if [_decoded(sent) for sent in self.headers.getlist(header)] != [value]:
                raise RpcError(HEADER_MISMATCH, f"the {header} header must match the body", 400)

        if version not in MODERN_VERSIONS:
            message = f"the protocol version {version[:60]!r} is not supported"
            raise self.unsupported_version(message, supported=MODERN_VERSIONS + LEGACY_VERSIONS)


async def read_request(http: Request) -> RpcRequest | None:
    """Return the request in the body, or None for a notification, which gets no answer."""
    status = 400 if _has_modern_header(http.headers) else 200
    try:
        body = await http.json()
    except ValueError:
        raise RpcError(PARSE_ERROR, "the body is not JSON", status) from None
    match body:
        case {"method": str(method), "id": int() | str() as request_id}:
            return RpcRequest(request_id, method, _as_object(body.get("params")), http.headers)
        case {"method": str()}:
            return None
    raise RpcError(INVALID_REQUEST, "send one JSON-RPC request", status)


def _has_modern_header(headers: Headers) -> bool:
    # Versions are dates, so they sort as text.
    return headers.get(_VERSION_HEADER, "") > LEGACY_VERSIONS[0]


def _decoded(header: str) -> str:
    """Undo the Base64 wrapping that clients give to a value that is not plain ASCII."""
    if not (header.startswith("=?base64?") and header.endswith("?=")):
        return header
    try:
        payload = header.removeprefix("=?base64?").removesuffix("?=")
        return base64.b64decode(payload, validate=True).decode()
    except ValueError:
        raise RpcError(HEADER_MISMATCH, "a header is not valid Base64 of UTF-8", 400) from None


def _as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
