"""Implements OpenEnv's wire protocol, which verifiers and ms-swift also use."""

import contextlib
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request, WebSocket, WebSocketDisconnect
from pydantic import BaseModel, Field

import maskworld
from maskworld import wire
from maskworld.errors import EpisodeNotFoundError, EpisodeOverError, InvalidRequestError, StoreError
from maskworld.validation import validated
from maskworld_server.api.access import owner_of
from maskworld_server.api.bodies import FieldLimitRoute, as_action, parse
from maskworld_server.api.failures import Failures
from maskworld_server.episodes.service import Service
from maskworld_server.event_loop.json_limits import check_nesting

Json = dict[str, Any]


class TextAction(BaseModel):
    message: str = Field(description="A command, or a tool call as JSON.")


class TextObservation(BaseModel):
    """This is what the policy may see. The rest of a step's `info` is in `metadata`."""

    text: str
    admissible_commands: list[str] | None = None
    tools: list[Json] | None = None


class EpisodeState(BaseModel):
    episode_id: str | None
    step_count: int


class StepOverHttp(BaseModel):
    episode_id: str = Field(description="From the `metadata` of `/reset`.")
    action: Json


class _ProtocolError(InvalidRequestError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.openenv_code = code


class _Session:
    """A session is one OpenEnv connection, with its current episode."""

    def __init__(self, service: Service, owner: str, episode_id: str | None = None) -> None:
        self._service, self._owner, self._episode_id = service, owner, episode_id

    async def handle(self, kind: Any, data: Any) -> Json:
        if not isinstance(data, dict):
            raise InvalidRequestError("`data` must be an object")
        if kind == "state":
            return {"type": "state", "data": (await self.state()).model_dump()}
        if kind not in ("reset", "step"):
            raise _ProtocolError("UNKNOWN_TYPE", f"no message has the type {str(kind)[:40]}")
        reply = await (self.reset(data) if kind == "reset" else self.step(data))
        return {"type": "observation", "data": reply}

    async def reset(self, fields: Json) -> Json:
        request = validated(wire.ResetRequest, fields)
        await self.close()
        reply = await self._service.reset(request, self._owner)
        self._episode_id = reply.episode_id
        return self._result(reply.observation, reply.info, None, done=False)

    async def step(self, action: Json) -> Json:
        if self._episode_id is None:  # OpenEnv's client silently reconnects after a timeout.
            raise _ProtocolError("SESSION_ERROR", "this connection has no episode; reset first")
        message = action.get("message", action)  # verifiers passes a policy's JSON on as it is.
        text = message if isinstance(message, str) else as_action(message)
        request = validated(wire.StepRequest, {"episode_id": self._episode_id, "action": text})
        try:
            reply = await self._service.step(request, self._owner)
        except EpisodeOverError:
            last = await self._service.last_reply(self._episode_id, self._owner)
            reply = last.model_copy(update={"reward": 0.0})
        info = reply.info | {"truncated": reply.truncated}
        done = reply.terminated or reply.truncated
        return self._result(reply.observation, info, reply.reward, done=done)

    async def state(self) -> EpisodeState:
        episode_id = self._episode_id
        count = await self._service.step_count(episode_id, self._owner) if episode_id else 0
        return EpisodeState(episode_id=episode_id, step_count=count)

    async def close(self) -> None:
        episode_id, self._episode_id = self._episode_id, None
        if episode_id:
            await self._service.close(episode_id, self._owner)

    def _result(self, text: str, info: wire.Info, reward: float | None, *, done: bool) -> Json:
        shown = {key: info[key] for key in TextObservation.model_fields if key in info}
        rest = {key: value for key, value in info.items() if key not in shown}
        return {
            "observation": {"text": text} | shown,
            "reward": reward,
            "done": done,
            "metadata": rest | {"episode_id": self._episode_id},
        }


def openenv_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["OpenEnv"], route_class=FieldLimitRoute)
    failures = Failures(service.metrics)

    @router.websocket("/ws")
    async def connection(socket: WebSocket) -> None:
        await socket.accept()
        session = _Session(service, owner_of(socket))
        try:
            with contextlib.suppress(WebSocketDisconnect):
                while reply := await _reply(session, await socket.receive(), failures):
                    await socket.send_json(reply)
                if socket.client_state.name == "CONNECTED":
                    await socket.close()
        finally:
            with contextlib.suppress(StoreError):  # An unclosed episode expires anyway.
                await session.close()

    @router.post("/reset")
    async def reset(http: Request, fields: Json | None = None) -> Json:
        """Start an episode. The body takes the same fields as `/v1/reset`."""
        return await _Session(service, owner_of(http)).reset(fields or {})

    @router.post("/step")
    async def step(http: Request, request: StepOverHttp) -> Json:
        """Take an action, given as `{"message": TEXT}` or as a tool call."""
        return await _Session(service, owner_of(http), request.episode_id).step(request.action)

    @router.get("/state")
    async def state(http: Request, episode_id: str | None = None) -> EpisodeState:
        """Return the episode's id and the number of steps taken."""
        return await _Session(service, owner_of(http), episode_id).state()

    @router.get("/schema")
    async def schema() -> Json:
        """Return the JSON schemas of an action, an observation and a state."""
        models: dict[str, type[BaseModel]]
        models = {"action": TextAction, "observation": TextObservation, "state": EpisodeState}
        return {name: model.model_json_schema() for name, model in models.items()}

    @router.get("/metadata")
    async def metadata() -> Json:
        description = f"Text environments: {', '.join(service.hosted)}."
        return {"name": "maskworld", "description": description, "version": maskworld.__version__}

    return router


async def _reply(session: _Session, frame: Any, failures: Failures) -> Json | None:
    """Return the reply to a WebSocket frame, or None to end the connection."""
    if frame["type"] == "websocket.disconnect":
        return None
    try:
        document = frame.get("bytes") or (frame.get("text") or "").encode()
        check_nesting(document)
        try:
            message = dict(parse(document))
        except InvalidRequestError:
            raise
        except (ValueError, TypeError):
            raise _ProtocolError("INVALID_JSON", "a message must be a JSON object") from None
        if message.get("type") == "close":
            return None
        return await session.handle(message.get("type"), message.get("data") or {})
    except Exception as cause:
        error = failures.noted(cause)
        is_outage = error.status >= HTTPStatus.TOO_MANY_REQUESTS
        code = "EXECUTION_ERROR" if is_outage else "VALIDATION_ERROR"
        code = "SESSION_ERROR" if isinstance(error, EpisodeNotFoundError) else code
        code = error.openenv_code if isinstance(error, _ProtocolError) else code
        return {"type": "error", "data": {"message": str(error), "code": code}}
