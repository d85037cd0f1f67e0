"""Each route as data. `Client` and `AsyncClient` add only the waiting."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, TypeAdapter, ValidationError

from maskworld import wire
from maskworld.errors import InvalidRequestError

Reply = TypeVar("Reply", bound=BaseModel)

_BATCH_ITEMS = TypeAdapter(list[wire.BatchItem])


@dataclass(frozen=True)
class Call(Generic[Reply]):
    method: str
    path: str
    reply: type[Reply]
    body: bytes | None = None
    items: Sequence[wire.BatchItem] = ()
    """A batch's, so that some can be sent again."""


def validated(model: type[Reply], fields: Mapping[str, Any]) -> Reply:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InvalidRequestError(wire.explain(error)) from None


def reset(settings: Mapping[str, Any]) -> Call[wire.ResetReply]:
    return Call("POST", "/v1/reset", wire.ResetReply, _body(wire.ResetRequest, settings))


def step(**fields: Any) -> Call[wire.StepReply]:
    return Call("POST", "/v1/step", wire.StepReply, _body(wire.StepRequest, fields))


def fork(**fields: Any) -> Call[wire.ForkReply]:
    return Call("POST", "/v1/fork", wire.ForkReply, _body(wire.ForkRequest, fields))


def batch(requests: Iterable[Mapping[str, Any]]) -> Call[wire.BatchReply]:
    try:
        items = _BATCH_ITEMS.validate_python([_repeatable(r, r.get("op")) for r in requests])
    except ValidationError as error:
        raise InvalidRequestError(wire.explain(error)) from None
    return batch_of(items)


def batch_of(items: list[wire.BatchItem]) -> Call[wire.BatchReply]:
    body = b'{"requests":%s}' % _BATCH_ITEMS.dump_json(items, exclude_unset=True)
    return Call("POST", "/v1/batch", wire.BatchReply, body, items)


def transcript(episode_id: str) -> Call[wire.Transcript]:
    return Call("GET", f"/v1/episodes/{quote(episode_id, safe='')}", wire.Transcript)


def close_episode(episode_id: str) -> Call[wire.CloseReply]:
    return Call("DELETE", f"/v1/episodes/{quote(episode_id, safe='')}", wire.CloseReply)


def worlds() -> Call[wire.WorldList]:
    return Call("GET", "/v1/worlds", wire.WorldList)


def predict(**fields: Any) -> Call[wire.PredictReply]:
    body = validated(wire.PredictRequest, fields).model_dump_json().encode()
    return Call("POST", "/predict", wire.PredictReply, body)


def _body(model: type[BaseModel], fields: Mapping[str, Any]) -> bytes:
    request = validated(
        model, _repeatable(fields, "reset" if model is wire.ResetRequest else "step")
    )
    return request.model_dump_json(exclude_unset=True).encode()


def _repeatable(fields: Mapping[str, Any], op: str | None) -> Mapping[str, Any]:
    """Adds the id by which the server knows a repeat, so that every call is safe to retry."""
    if op == "close" or fields.get("step"):
        return fields
    key = "episode_id" if op == "reset" else "request_id"
    return {**fields, key: fields.get(key) or uuid.uuid4().hex}
