"""Serves a tool world's episode over MCP, by streamable HTTP with plain JSON replies.

Every request names its episode, in the URL or as a legacy session id. Nothing is kept here between
requests, so any worker or replica can answer any of them.

The official SDK (2.4) is not used. Its stateful transport keeps sessions in one process, and its
stateless one issues no `Mcp-Session-Id`, answers DELETE with 405, and cannot answer 404 for an
expired session. It also parses a body in one call, which stalls every other episode, and turns a
policy's malformed arguments into a protocol error, where we return an observation. The tests hold
this package to the protocol with the SDK's client.
"""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

import maskworld
from maskworld import wire
from maskworld.errors import (
    EpisodeExpiredError,
    EpisodeNotFoundError,
    EpisodeOverError,
    InvalidRequestError,
    MaskworldError,
)
from maskworld.validation import validated
from maskworld_server.api.access import owner_of
from maskworld_server.api.bodies import FieldLimitRoute, as_action
from maskworld_server.api.failures import Failures
from maskworld_server.api.mcp.messages import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    LEGACY_VERSIONS,
    MODERN_VERSIONS,
    Json,
    RpcError,
    RpcRequest,
    read_request,
)
from maskworld_server.episodes.service import Service

_SESSION = "Mcp-Session-Id"
_SERVER_INFO = {"name": "maskworld", "version": maskworld.__version__}
_NOT_CACHEABLE = {"ttlMs": 0, "cacheScope": "private"}  # The task and the tools are one episode's.
_NAME_THE_EPISODE = (
    "this version of MCP has no sessions, so the URL must name the episode: "
    "add `episode_id=NAME` to its query, with a new name for each episode"
)


def mcp_routes(service: Service) -> APIRouter:
    router, failures = (
        APIRouter(tags=["MCP"], route_class=FieldLimitRoute),
        Failures(service.metrics),
    )

    @router.post("/mcp")
    async def message(http: Request) -> Response:
        """Answer one MCP request.

        The query names an episode with `episode_id`. Its other fields are the settings of a reset,
        which starts that episode if it is new, or else one for each session of a legacy client.
        """
        try:
            request = await read_request(http)
        except RpcError as error:
            return error.response(None)
        if request is None:
            return Response(status_code=202)
        try:
            request.check()
            return await _answer(service, request, dict(http.query_params), owner_of(http))
        except RpcError as error:
            return error.response(request.id)
        except Exception as cause:
            # Never report a failure as a tool's result, since the policy would learn from it.
            return _as_rpc_error(failures.noted(cause), request).response(request.id)

    @router.delete("/mcp", status_code=204)
    async def end_session(http: Request) -> None:
        """Close the episode of the session that the `Mcp-Session-Id` header names."""
        await service.close(http.headers.get(_SESSION, ""), owner_of(http))

    return router


async def _answer(service: Service, request: RpcRequest, query: Json, owner: str) -> Response:
    headers = {}
    if "episode_id" in query:
        episode = await _join_or_start(service, query, owner)
    elif request.is_modern:
        # Clients that share a URL must not share an episode. This error makes a client that knows
        # both eras fall back to `initialize`, which gives it an episode of its own.
        raise request.unsupported_version(_NAME_THE_EPISODE, supported=LEGACY_VERSIONS)
    elif request.method == "initialize":
        episode = await _start(service, query, owner)
        headers[_SESSION] = episode.episode_id
    elif session := request.headers.get(_SESSION):
        episode = await _join(service, session, owner)
    else:
        raise InvalidRequestError("initialize first, or give `?episode_id=`")

    result = await _result(service, request, episode, owner)
    if request.is_modern:
        result["resultType"] = "complete"
        result.setdefault("_meta", {})["io.modelcontextprotocol/serverInfo"] = _SERVER_INFO
    return JSONResponse({"jsonrpc": "2.0", "id": request.id, "result": result}, headers=headers)


async def _join(service: Service, episode_id: str, owner: str) -> wire.Transcript:
    """Return the episode's transcript without its steps."""
    episode, _ = await service.lazy_transcript(episode_id, owner)
    if "tools" not in episode.info:
        raise InvalidRequestError(f"`{episode.world}` has no tools to offer")
    return episode


async def _start(service: Service, settings: Json, owner: str) -> wire.Transcript:
    request = validated(wire.ResetRequest, {"world": "apps-v1"} | settings)
    episode_id = (await service.reset(request, owner)).episode_id
    try:
        return await _join(service, episode_id, owner)
    except InvalidRequestError:
        await service.close(episode_id, owner)
        raise


async def _join_or_start(service: Service, query: Json, owner: str) -> wire.Transcript:
    """Return the episode that the query names, and start it if the query also has settings."""
    has_settings = len(query) > 1
    try:
        episode = await _join(service, query["episode_id"], owner)
    except EpisodeNotFoundError as error:
        # Starting an expired episode again would silently undo the policy's steps.
        if not has_settings or isinstance(error, EpisodeExpiredError):
            raise
    else:
        if not has_settings:
            return episode
    # For an episode that exists, a reset only checks that the settings are the same.
    return await _start(service, query, owner)


async def _result(
    service: Service, request: RpcRequest, episode: wire.Transcript, owner: str
) -> Json:
    introduction = {"capabilities": {"tools": {}}, "instructions": episode.observation}
    match request.method:
        case "server/discover":
            versions = MODERN_VERSIONS + LEGACY_VERSIONS
            return introduction | {"supportedVersions": versions} | _NOT_CACHEABLE
        case "initialize":
            wanted = request.params.get("protocolVersion")
            version = wanted if wanted in LEGACY_VERSIONS else LEGACY_VERSIONS[0]
            return introduction | {"protocolVersion": version, "serverInfo": _SERVER_INFO}
        case "tools/list":
            listing = {"tools": [_tool(tool["function"]) for tool in episode.info["tools"]]}
            return listing | _NOT_CACHEABLE if request.is_modern else listing
        case "tools/call":
            return await _call(service, episode.episode_id, owner, request.params)
        case _:  # A ping has an empty result.
            return {}


def _tool(function: Json) -> Json:
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "inputSchema": (function.get("parameters") or {}) | {"type": "object"},
    }


async def _call(service: Service, episode_id: str, owner: str, params: Json) -> Json:
    action = as_action({"name": params.get("name"), "arguments": params.get("arguments") or {}})
    request = validated(wire.StepRequest, {"episode_id": episode_id, "action": action})
    try:
        reply = await service.step(request, owner)
    except EpisodeOverError:
        over = {"reward": 0, "observation": "The episode is over."}
        last = await service.last_reply(episode_id, owner)
        reply = wire.StepReply.model_validate(dict(last) | over)
    return {
        "content": [{"type": "text", "text": reply.observation}],
        "isError": not reply.info["valid"],
        # This is for the harness: clients do not show `_meta` to their model.
        "_meta": {"maskworld/step": reply.model_dump(exclude={"observation"})},
    }


def _as_rpc_error(error: MaskworldError, request: RpcRequest) -> RpcError:
    code = INTERNAL_ERROR if error.status >= HTTPStatus.TOO_MANY_REQUESTS else INVALID_PARAMS
    session_is_gone = isinstance(error, EpisodeNotFoundError) and not request.is_modern
    return RpcError(code, error.to_problem().message, 404 if session_is_gone else 200)
