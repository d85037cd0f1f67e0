"""When a call is tried again."""

import random
import time
from typing import Any, Generic, cast

import httpx
from pydantic import ValidationError

from maskworld import wire
from maskworld._calls import Call, Reply, batch_of
from maskworld.errors import ServerUnreachableError, from_problem

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PATIENCE_WITH_STRANGERS = 2
_LEAST_SECONDS_FOR_A_TRY = 0.25


class _LaterError(httpx.HTTPError):
    def __init__(self, message: str, pause: float, problem: wire.Problem | None = None) -> None:
        super().__init__(message)
        self.pause, self.problem = pause, problem


class Attempts(Generic[Reply]):
    """One call's attempts, within one deadline."""

    def __init__(self, call: Call[Reply], url: str, timeout: float, *, known_alive: bool) -> None:
        self.call: Call[Any] = call
        self._url, self._timeout = url, timeout
        self._started = time.monotonic()
        # A server that has answered before may be restarting. Otherwise the URL is likely wrong.
        self._known_alive = known_alive
        self._pause = 0.025
        self._last_problem: wire.Problem | None = None
        self._results: list[Any] = [None] * len(call.items)
        self._unsettled = list(range(len(call.items)))

    @property
    def seconds_left(self) -> float:
        return max(0.001, self._started + self._timeout - time.monotonic())

    def read(self, response: httpx.Response) -> Reply:
        """The reply. Raises `httpx.HTTPError` for what is worth another attempt."""
        try:
            if response.is_success:
                reply = self.call.reply.model_validate_json(response.content)
            else:
                reply = wire.ErrorReply.model_validate_json(response.content)
        except ValidationError:
            raise self._foreign(response) from None
        self._known_alive = True
        if isinstance(reply, wire.ErrorReply):
            self._wait_if_passing(reply.error, _retry_after(response))
            raise from_problem(reply.error)
        return cast(Reply, self._whole_batch(reply) if self.call.items else reply)

    def pause_after(self, error: Exception) -> float:
        """Seconds to wait before the next attempt. Raises if there is no time for one."""
        if self._last_problem and isinstance(error, httpx.TimeoutException):
            raise from_problem(self._last_problem) from error  # The deadline cut a retry short.
        self._last_problem = error.problem if isinstance(error, _LaterError) else None
        self._pause = min(2 * self._pause, 1)
        pause = error.pause if isinstance(error, _LaterError) else self._pause
        spent = time.monotonic() - self._started
        # A connection that breaks was made, so something is there.
        self._known_alive |= isinstance(error, _LaterError | httpx.ReadError | httpx.ProtocolError)
        if pause >= self.seconds_left or not (
            self._known_alive or spent + pause < _PATIENCE_WITH_STRANGERS
        ):
            raise ServerUnreachableError(
                f"no answer from the maskworld server at {self._url} after "
                f"{spent:.1f} s ({str(error) or type(error).__name__})"
            ) from error
        return pause

    def _foreign(self, response: httpx.Response) -> Exception:
        status = f"HTTP {response.status_code}"
        if response.status_code not in _PASSING_STATUSES:
            return ServerUnreachableError(
                f"{self._url} is not a maskworld server: it answered {self.call.path} with "
                f"{status} {response.text[:80]!r}"
            )
        pause = _retry_after(response)  # From a proxy in front of the server.
        return _LaterError(status, pause) if pause else httpx.HTTPError(status)

    def _whole_batch(self, reply: wire.BatchReply) -> wire.BatchReply:
        """Only the requests whose errors may pass are sent again."""
        again = []
        for index, item, result in zip(
            self._unsettled, self.call.items, reply.results, strict=True
        ):
            self._results[index] = result
            if isinstance(result, wire.ErrorReply) and result.error.retry_after is not None:
                again.append((index, item))
        if again:
            self._unsettled = [index for index, _ in again]
            self.call = batch_of([item for _, item in again])
            self._wait_if_passing(self._results[self._unsettled[0]].error)
        return wire.BatchReply.model_construct(results=self._results)

    def _wait_if_passing(self, problem: wire.Problem, from_header: float | None = None) -> None:
        if (seconds := from_header or problem.retry_after) is not None:
            pause = seconds * (1 + _jitter.random() / 4)
            if pause + _LEAST_SECONDS_FOR_A_TRY < self.seconds_left:
                raise _LaterError(problem.message, pause, problem)


_jitter = random.SystemRandom()  # The trainer's own generator must not be drawn from.


def _retry_after(response: httpx.Response) -> float | None:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else None
