"""Each route as data, and the retry policy. `Client` and `AsyncClient` add only the waiting."""

import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from maskworld import wire
from maskworld.errors import InvalidRequestError, ServerUnreachableError, from_problem

Reply = TypeVar("Reply", bound=BaseModel)

_BATCH_ITEMS = TypeAdapter(list[wire.BatchItem])
_PASSING_STATUSES = (429, 502, 503, 504)


@dataclass(frozen=True)
class Call(Generic[Reply]):
    method: str
    path: str
    reply: type[Reply]
    body: bytes | None = None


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
    body = b'{"requests":%s}' % _BATCH_ITEMS.dump_json(items, exclude_unset=True)
    return Call("POST", "/v1/batch", wire.BatchReply, body)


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


class Attempts(Generic[Reply]):
    """One call's attempts, within one deadline."""

    def __init__(self, call: Call[Reply], url: str, timeout: float, *, known_alive: bool) -> None:
        self.call, self._url = call, url
        self._started = time.monotonic()
        self._timeout = timeout
        # A server that has answered before may be restarting. Otherwise the URL is likely wrong.
        self._patience = min(timeout, 15 if known_alive else 2)
        self._pause = 0.05
        self._refused_since: float | None = None

    @property
    def seconds_left(self) -> float:
        return max(0.001, self._started + self._timeout - time.monotonic())

    def read(self, response: httpx.Response) -> Reply:
        """The reply. Raises `httpx.HTTPError` for what is worth another attempt."""
        try:
            if response.is_success:
                return self.call.reply.model_validate_json(response.content)
            problem = wire.ErrorReply.model_validate_json(response.content).error
        except ValidationError:
            if response.status_code in _PASSING_STATUSES:  # From a proxy in front of the server.
                raise httpx.HTTPError(f"HTTP {response.status_code}") from None
            raise ServerUnreachableError(
                f"{self._url} is not a maskworld server: it answered {self.call.path} with "
                f"HTTP {response.status_code} {response.text[:80]!r}"
            ) from None
        raise from_problem(problem)

    def pause_after(self, error: Exception) -> float:
        """Seconds to wait before the next attempt. Raises if there is no time for one."""
        now = time.monotonic()
        self._refused_since = self._refused_since or now
        self._pause = min(2 * self._pause, 1)
        if self._pause >= min(self.seconds_left, self._refused_since + self._patience - now):
            raise ServerUnreachableError(
                f"no answer from the maskworld server at {self._url} after "
                f"{now - self._started:.1f} s ({str(error) or type(error).__name__})"
            ) from error
        return self._pause
