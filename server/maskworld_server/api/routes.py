"""The routes. Each hands its request to the service and serialises the reply once."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from maskworld import wire
from maskworld.errors import BackendError, InvalidRequestError
from maskworld_server.api.failures import as_error
from maskworld_server.episodes.service import Service


def _or_its_error(item: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """One malformed request must not fail its neighbours."""
    try:
        return validate(item)
    except ValidationError as error:
        return InvalidRequestError(wire.explain(error))


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    requests: list[Annotated[wire.BatchItem, WrapValidator(_or_its_error)]] = Field(
        max_length=wire.MAX_BATCH
    )


def episode_routes(service: Service) -> APIRouter:
    failure = {"model": wire.ErrorReply}
    router = APIRouter(prefix="/v1", responses={"4XX": failure, "5XX": failure})

    @router.post("/reset", response_model=wire.ResetReply)
    async def reset(request: wire.ResetRequest | None = None) -> Response:
        """Start an episode. Repeating an `episode_id` returns the first reply."""
        return _json(service.reset(request or wire.ResetRequest()))

    @router.post("/step", response_model=wire.StepReply)
    async def step(request: wire.StepRequest) -> Response:
        """Take an action. Repeating a `step` returns the first reply and changes nothing."""
        return _json(await service.step(request))

    @router.post("/batch", response_model=wire.BatchReply)
    async def batch(request: BatchRequest) -> Response:
        """Many resets, steps and closes. Each gets its reply or its error, in order."""
        results = await asyncio.gather(*map(answer, request.requests))
        body = ",".join(result.model_dump_json() for result in results)
        return Response(f'{{"results":[{body}]}}', media_type="application/json")

    async def answer(request: wire.BatchItem | InvalidRequestError) -> BaseModel:
        try:
            match request:
                case wire.BatchStep():
                    return await service.step(request)
                case wire.BatchReset():
                    return service.reset(request)
                case wire.BatchClose():
                    return await service.close(request.episode_id, after_steps=True)
            raise request
        except Exception as error:
            return wire.ErrorReply(error=as_error(error).to_problem())

    @router.post("/fork")
    async def fork(request: wire.ForkRequest) -> wire.ForkReply:
        """Make independent copies of an episode, from where it stands."""
        return await service.fork(request)

    @router.get("/episodes/{episode_id}")
    async def transcript(episode_id: str) -> wire.Transcript:
        """Everything that the policy has seen and done."""
        return service.store.get(episode_id).transcript()

    @router.delete("/episodes/{episode_id}")
    async def close(episode_id: str) -> wire.CloseReply:
        """Forget an episode, and cancel any running step. Closing it again is no error."""
        return await service.close(episode_id)

    @router.get("/worlds")
    async def worlds() -> wire.WorldList:
        """The worlds that this server hosts, each with its model."""
        return wire.WorldList(
            worlds=[
                wire.WorldSummary(name=name, description=h.world.description, model=h.backend.name)
                for name, h in service.hosted.items()
            ]
        )

    return router


def status_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "healthy"}

    @router.get("/ready")
    async def ready() -> dict[str, str]:
        """Local models load before the port opens. A remote engine is asked each time."""
        for backend in service.backends:
            if not await backend.is_ready():
                raise BackendError(f"the engine that serves {backend.name} does not answer")
        return {"status": "ready"}

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> str:
        """Counts in Prometheus's text format."""
        lines = ["# TYPE maskworld_episodes gauge", f"maskworld_episodes {len(service.store)}"]
        lines.append("# TYPE maskworld_steps_total counter")
        lines += [
            f'maskworld_steps_total{{world="{world}",source="{source}"}} {count}'
            for (world, source), count in sorted(service.tally.steps.items())
        ]
        return "\n".join(lines) + "\n"

    return router


def _json(reply: BaseModel) -> Response:
    return Response(reply.model_dump_json(), media_type="application/json")
