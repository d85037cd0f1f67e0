"""The routes. Each hands its request to the service and serialises the reply once."""

import asyncio
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from maskworld import wire
from maskworld.errors import InvalidRequestError, MaskworldError
from maskworld_server.api.access import owner_of
from maskworld_server.api.failures import Failures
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
    router, failures = APIRouter(prefix="/v1"), Failures(service.metrics)

    @router.post("/reset", response_model=wire.ResetReply)
    async def reset(http: Request, request: wire.ResetRequest | None = None) -> Response:
        """Start an episode. Repeating an `episode_id` returns the first reply."""
        return _json(await service.reset(request or wire.ResetRequest(), owner_of(http)))

    @router.post("/step", response_model=wire.StepReply)
    async def step(http: Request, request: wire.StepRequest) -> Response:
        """Take an action. Repeating a `step` returns the first reply and changes nothing."""
        return _json(await service.step(request, owner_of(http)))

    @router.post("/batch", response_model=wire.BatchReply)
    async def batch(http: Request, request: BatchRequest) -> Response:
        """Many resets, steps and closes. Each gets its reply or its error, in order."""
        owner, results = owner_of(http), [""] * len(request.requests)
        by_episode: dict[str | int, list[int]] = {}
        for index, item in enumerate(request.requests):
            by_episode.setdefault(getattr(item, "episode_id", None) or index, []).append(index)

        async def answer_in_order(indices: list[int]) -> None:
            passing = None  # What will be sent again must not be overtaken meanwhile.
            for index in indices:
                try:
                    result = await answer(passing or request.requests[index], owner)
                except Exception as cause:
                    error = failures.noted(cause)
                    passing = error if error.retry_after is not None else None
                    result = wire.ErrorReply(error=error.to_problem())
                results[index] = result.model_dump_json()

        await asyncio.gather(*map(answer_in_order, by_episode.values()))
        return Response(f'{{"results":[{",".join(results)}]}}', media_type="application/json")

    async def answer(request: wire.BatchItem | MaskworldError, owner: str) -> BaseModel:
        match request:
            case wire.BatchStep():
                return await service.step(request, owner)
            case wire.BatchReset():
                return await service.reset(request, owner)
            case wire.BatchClose():
                return await service.close(request.episode_id, owner, after_steps=True)
        raise request

    @router.post("/fork")
    async def fork(http: Request, request: wire.ForkRequest) -> wire.ForkReply:
        """Make independent copies of an episode, from where it stands."""
        return await service.fork(request, owner_of(http))

    @router.get("/episodes/{episode_id}")
    async def transcript(http: Request, episode_id: str) -> wire.Transcript:
        """Everything that the policy has seen and done."""
        return await service.transcript(episode_id, owner_of(http))

    @router.get("/episodes/{episode_id}/state")
    async def state(http: Request, episode_id: str) -> wire.StateReply:
        """What is true in the world now, seen or not. It is for people: keep it from a policy."""
        return await service.state(episode_id, owner_of(http))

    @router.delete("/episodes/{episode_id}")
    async def close(http: Request, episode_id: str) -> wire.CloseReply:
        """Forget an episode, and cancel any running step. Closing it again is no error."""
        return await service.close(episode_id, owner_of(http))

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


def _json(reply: BaseModel) -> Response:
    return Response(reply.model_dump_json(), media_type="application/json")
