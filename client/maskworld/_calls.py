"""Describes each API request as data, so that `Client` and `AsyncClient` only have to send it."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar, get_args
from urllib.parse import quote

import pydantic_core
from pydantic import BaseModel, TypeAdapter, ValidationError

from maskworld import wire
from maskworld.errors import InvalidRequestError
from maskworld.validation import validated

Reply = TypeVar("Reply", bound=BaseModel)
Op = Literal["reset", "step", "close"]
Item = tuple[Op, bytes]
"""An item is one request of a batch: its `op`, and the JSON body that its own route takes."""
Result = dict[str, Any]
"""A result is one reply of a batch, as parsed JSON."""

_BATCH_ITEMS = TypeAdapter(list[wire.BatchItem])
_ITEM_PREFIXES = {op: f'{{"op":"{op}",'.encode() for op in get_args(Op)}


@dataclass(frozen=True)
class Call(Generic[Reply]):
    """A call is one HTTP request, together with the type of its reply."""

    method: str
    path: str
    reply: type[Reply]
    body: bytes | None = None
    episode_id: str | None = None
    """This is the episode that must already exist for the call to succeed."""
    item: Item | None = None
    """This is the same call as a batch item, or None if it cannot be batched."""


def reset(settings: Mapping[str, Any]) -> Call[wire.ResetReply]:
    body = encoded(validated(wire.ResetRequest, _with_idempotency_key(settings, "reset")))
    return Call("POST", "/v1/reset", wire.ResetReply, body, item=("reset", body))


def step(**fields: Any) -> Call[wire.StepReply]:
    request = validated(wire.StepRequest, _with_idempotency_key(fields, "step"))
    return encoded_step(request.episode_id, encoded(request))


def encoded_step(episode_id: str | None, body: bytes) -> Call[wire.StepReply]:
    return Call("POST", "/v1/step", wire.StepReply, body, episode_id, ("step", body))


def fork(**fields: Any) -> Call[wire.ForkReply]:
    request = validated(wire.ForkRequest, _with_idempotency_key(fields, "fork"))
    return Call("POST", "/v1/fork", wire.ForkReply, encoded(request), request.episode_id)


def transcript(episode_id: str) -> Call[wire.Transcript]:
    return Call("GET", _episode_path(episode_id), wire.Transcript, episode_id=episode_id)


def state(episode_id: str) -> Call[wire.StateReply]:
    return Call("GET", f"{_episode_path(episode_id)}/state", wire.StateReply, episode_id=episode_id)


def close_episode(episode_id: str) -> Call[wire.CloseReply]:
    path = _episode_path(episode_id)
    try:
        item = close_item(wire.BatchClose(episode_id=episode_id).episode_id)
    except ValidationError:  # A batch rejects a malformed id, but the DELETE route accepts it.
        item = None
    return Call("DELETE", path, wire.CloseReply, episode_id=episode_id, item=item)


def worlds() -> Call[wire.WorldList]:
    return Call("GET", "/v1/worlds", wire.WorldList)


def predict(**fields: Any) -> Call[wire.PredictReply]:
    body = validated(wire.PredictRequest, fields).model_dump_json().encode()
    return Call("POST", "/predict", wire.PredictReply, body)


def batch(items: Sequence[Item]) -> Call[wire.BatchReply]:
    """Join encoded items into one request, by splicing each `op` into its JSON body."""
    requests = b",".join([_ITEM_PREFIXES[op] + body[1:] for op, body in items])
    return Call("POST", "/v1/batch", wire.BatchReply, b'{"requests":[%s]}' % requests)


def batch_items(requests: Iterable[Mapping[str, Any]]) -> list[Item]:
    """Validate and encode the requests of a batch."""
    try:
        checked = _BATCH_ITEMS.validate_python(
            [_with_idempotency_key(r, r.get("op")) for r in requests]
        )
    except ValidationError as error:
        raise InvalidRequestError(wire.explain(error)) from None
    return [(r.op, r.model_dump_json(exclude_unset=True, exclude={"op"}).encode()) for r in checked]


def batch_results(body: bytes, count: int) -> list[Result] | None:
    """Return the `count` results in `body`, or None if it is not such a batch reply.

    The results stay dicts, because building pydantic models would cost more than the parsing.
    """
    try:
        reply = pydantic_core.from_json(body)
    except ValueError:
        return None
    results = reply.get("results") if isinstance(reply, dict) else None
    if isinstance(results, list) and len(results) == count and set(map(type, results)) <= {dict}:
        return results
    return None


def close_item(episode_id: str) -> Item:
    return "close", pydantic_core.to_json({"episode_id": episode_id})


def encoded(request: BaseModel) -> bytes:
    return request.model_dump_json(exclude_unset=True).encode()


def _episode_path(episode_id: str) -> str:
    return f"/v1/episodes/{quote(episode_id, safe='')}"


def _with_idempotency_key(fields: Mapping[str, Any], op: str | None) -> Mapping[str, Any]:
    """Add an id by which the server detects a duplicate, so that every call is safe to retry."""
    if op == "close" or fields.get("step"):
        return fields
    key = "episode_id" if op == "reset" else "request_id"
    return {**fields, key: fields.get(key) or uuid.uuid4().hex}
