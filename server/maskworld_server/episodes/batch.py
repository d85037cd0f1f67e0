"""Answers a batch. Requests for one episode keep their order, and the others run side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from maskworld import wire
from maskworld.errors import InvalidRequestError, MaskworldError
from maskworld_server.event_loop import pacing
from maskworld_server.event_loop.json_limits import check_width

_ITEM = TypeAdapter[wire.BatchItem](wire.BatchItem)
_MAX_STARTED_AT_ONCE = 256
_PLAIN_STEP = frozenset(wire.BatchStep.model_fields) - {"steering"}


async def answer_batch(
    requests: Sequence[Any],
    answer: Callable[[wire.BatchItem], Awaitable[bytes]],
    count_failure: Callable[[Exception], MaskworldError],
) -> list[bytes]:
    """Return each request's reply or error as JSON. A malformed request fails alone."""
    pacing.share_one_turn()
    results = [b""] * len(requests)
    by_episode: dict[str | int, list[int]] = {}
    for index, fields in enumerate(requests):
        by_episode.setdefault(episode_id_of(fields) or index, []).append(index)

    @pacing.time_sliced
    async def answer_in_order(indices: list[int]) -> None:
        # After a retryable error, this episode's later requests fail too, to keep their order.
        retryable = None
        for index in indices:
            if index != indices[0]:
                await pacing.pause()  # A request that fails early never waits for anything.
            try:
                if retryable:
                    raise retryable.with_traceback(None)
                results[index] = await answer(_validated(requests[index]))
            except Exception as cause:
                error = count_failure(cause)
                retryable = error if error.retry_after is not None else None
                results[index] = error_as_json(error)

    async with asyncio.TaskGroup() as tasks:
        for count, indices in enumerate(by_episode.values(), start=1):
            tasks.create_task(answer_in_order(indices))
            if count % _MAX_STARTED_AT_ONCE == 0:
                await asyncio.sleep(0)
    return results


def episode_id_of(fields: Any) -> str | None:
    """Return the id that a request names, before the request has been validated."""
    episode_id = fields.get("episode_id") if isinstance(fields, dict) else None
    return episode_id if isinstance(episode_id, str) else None


def error_as_json(error: MaskworldError) -> bytes:
    return to_json(wire.ErrorReply(error=error.to_problem()))


def _validated(fields: Any) -> wire.BatchItem:
    if not isinstance(fields, dict) or not fields.keys() <= _PLAIN_STEP:
        check_width(fields)
    try:
        return _ITEM.validate_python(fields)
    except ValidationError as error:
        raise InvalidRequestError(wire.explain(error)) from None
