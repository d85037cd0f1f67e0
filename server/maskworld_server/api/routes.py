"""Defines the `/v1` routes. Each passes its request to the service and serialises the reply."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from pydantic_core import to_json

from maskworld import wire
from maskworld_server.api.access import owner_of
from maskworld_server.api.bodies import FieldLimitRoute, array_response
from maskworld_server.episodes.service import Service


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # Each is validated by itself, as one malformed request must not fail its neighbours.
    requests: list[SkipValidation[wire.BatchItem]] = Field(max_length=wire.MAX_BATCH)


def episode_routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", route_class=FieldLimitRoute)

    @router.post("/reset", response_model=wire.ResetReply)
    async def reset(http: Request, request: wire.ResetRequest | None = None) -> Response:
        """Start an episode. Repeating an `episode_id` returns the first reply."""
        return _json(await service.reset(request or wire.ResetRequest(), owner_of(http)))

    @router.post("/step", response_model=wire.StepReply)
    async def step(http: Request, request: wire.StepRequest) -> Response:
        """Take an action. Repeating a `step` returns the first reply and changes nothing."""
        reply = await service.step_as_json(request, owner_of(http))
        return Response(reply, media_type="application/json")

    @router.post("/batch", response_model=wire.BatchReply)
    async def batch(http: Request, request: BatchRequest) -> Response:
        """Run many resets, steps and closes. Each gets its reply or its error, in order."""
        results = await service.batch(request.requests, owner_of(http))
        return array_response(b'{"results":[', results, b"]}")

    @router.post("/fork")
    async def fork(http: Request, request: wire.ForkRequest) -> wire.ForkReply:
        """Make independent copies of an episode, at its current step."""
        return await service.fork(request, owner_of(http))

    @router.get("/episodes/{episode_id}", response_model=wire.Transcript)
    async def transcript(http: Request, episode_id: str) -> Response:
        """Return everything that the policy has seen and done in an episode."""
        head, steps = await service.lazy_transcript(episode_id, owner_of(http))
        start = to_json(head, exclude={"steps"}).removesuffix(b"}") + b',"steps":['
        return array_response(start, [to_json(step) async for step in steps], b"]}")

    @router.get("/episodes/{episode_id}/state", response_model=wire.StateReply)
    async def state(http: Request, episode_id: str) -> Response:
        """Return the hidden state of an episode, for debugging. Do not show it to the policy."""
        return _json(await service.state(episode_id, owner_of(http)))

    @router.delete("/episodes/{episode_id}")
    async def close(http: Request, episode_id: str) -> wire.CloseReply:
        """Delete an episode, and cancel any running step. Closing it again is not an error."""
        return await service.close(episode_id, owner_of(http))

    @router.get("/worlds")
    async def worlds() -> wire.WorldList:
        """List the worlds that this server hosts, each with its model."""
        return wire.WorldList(
            worlds=[
                wire.WorldSummary(name=name, description=h.world.description, model=h.backend.name)
                for name, h in service.hosted.items()
            ]
        )

    return router


def _json(reply: BaseModel) -> Response:
    return Response(reply.model_dump_json(), media_type="application/json")
