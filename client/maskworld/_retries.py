"""Retries calls with exponential backoff and `Retry-After`, within one deadline for each call."""

import random
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import httpx
from pydantic import ValidationError

from maskworld import _calls, wire
from maskworld._calls import Call, Item, Reply, Result
from maskworld.errors import EpisodeNotFoundError, ServerUnreachableError, from_problem

RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
MAX_FIRST_CONTACT_SECONDS = 2
MIN_ATTEMPT_SECONDS = 0.25

Value = TypeVar("Value")
RawReply = httpx.Response | Result
"""One attempt returns either an HTTP response, or this call's entry in a batch reply."""


class _RetryAfterError(httpx.HTTPError):
    """The server or a proxy asked for a retry after `delay` seconds."""

    def __init__(self, message: str, delay: float, problem: wire.Problem | None = None) -> None:
        super().__init__(message)
        self.delay, self.problem = delay, problem


class RetryState(ABC, Generic[Value]):
    """Tracks one call's deadline and backoff. It does no I/O, so both clients use it."""

    call: Call[Any]
    """This is the request to send next."""
    has_failed_over = False
    """This is set once the call has moved to a new embedded server after a crash."""

    def begin(self, url: str, timeout: float, *, known_alive: bool, loss: str | None) -> None:
        """Start the clock. `loss` describes an earlier crash of the embedded server, if any."""
        self.url, self._timeout, self._crash_note = url, timeout, loss
        self._started = time.monotonic()
        # A server that has answered before may be restarting. Otherwise the URL is likely wrong.
        self._known_alive = known_alive
        self._delay = 0.025
        self._last_problem: wire.Problem | None = None

    @property
    def seconds_left(self) -> float:
        return max(0.001, self._started + self._timeout - time.monotonic())

    @property
    @abstractmethod
    def can_fail_over(self) -> bool:
        """Return whether the call can succeed on a new server, which holds no episodes."""

    @abstractmethod
    def read(self, answer: RawReply) -> Value | None:
        """Return the reply, or None if there is more to send.

        Raise `httpx.HTTPError` if the call should be retried.
        """

    def backoff(self, error: Exception) -> float:
        """Return the seconds to wait before the next attempt. Raise if no time is left for one."""
        if self._last_problem and isinstance(error, httpx.TimeoutException):
            raise from_problem(self._last_problem) from error  # The deadline cut a retry short.
        self._last_problem = error.problem if isinstance(error, _RetryAfterError) else None
        self._delay = min(2 * self._delay, 1)
        delay = error.delay if isinstance(error, _RetryAfterError) else self._delay
        spent = time.monotonic() - self._started
        # A broken connection proves that something listens at the URL.
        if isinstance(error, _RetryAfterError | httpx.ReadError | httpx.ProtocolError):
            self._known_alive = True
        is_likely_wrong_url = not self._known_alive and spent + delay >= MAX_FIRST_CONTACT_SECONDS
        if delay >= self.seconds_left or is_likely_wrong_url:
            raise ServerUnreachableError(
                f"no answer from the maskworld server at {self.url} after "
                f"{spent:.1f} s ({str(error) or type(error).__name__})"
            ) from error
        return delay

    def _error_from(self, response: httpx.Response) -> Exception:
        try:
            problem = wire.ErrorReply.model_validate_json(response.content).error
        except ValidationError:
            return self._unrecognized_reply(response)
        self._known_alive = True
        retry = self._retry_error(problem, _retry_after(response))
        return retry or from_problem(self._with_crash_note(problem))

    def _unrecognized_reply(self, response: httpx.Response) -> Exception:
        status = f"HTTP {response.status_code}"
        if response.status_code not in RETRYABLE_STATUSES:
            return ServerUnreachableError(
                f"{self.url} is not a maskworld server: it answered {self.call.path} with "
                f"{status} {response.text[:80]!r}"
            )
        delay = _retry_after(response)  # From a proxy in front of the server.
        return _RetryAfterError(status, delay) if delay else httpx.HTTPError(status)

    def _retry_error(
        self, problem: wire.Problem, from_header: float | None = None
    ) -> Exception | None:
        """Return an error that causes a retry, if the problem is transient and time remains."""
        if (seconds := from_header or problem.retry_after) is not None:
            delay = seconds * (1 + _jitter.random() / 4)
            if delay + MIN_ATTEMPT_SECONDS < self.seconds_left:
                return _RetryAfterError(problem.message, delay, problem)
        return None

    def _with_crash_note(self, problem: wire.Problem) -> wire.Problem:
        if self._crash_note and problem.code == EpisodeNotFoundError.code:
            return problem.model_copy(update={"message": f"{problem.message} ({self._crash_note})"})
        return problem


class CallRetryState(RetryState[Reply]):
    """Retries a single call, whose reply may come alone or as part of a batch."""

    def __init__(self, call: Call[Reply]) -> None:
        self.call = call
        self._reply = call.reply

    @property
    def can_fail_over(self) -> bool:
        return self.call.episode_id is None

    def read(self, answer: RawReply) -> Reply:
        if isinstance(answer, dict):
            self._known_alive = True
            if "error" not in answer:
                return self._reply.model_validate(answer)
            problem = wire.Problem.model_validate(answer["error"])
            raise self._retry_error(problem) or from_problem(self._with_crash_note(problem))
        if not answer.is_success:
            raise self._error_from(answer)
        try:
            return self._reply.model_validate_json(answer.content)
        except ValidationError:
            raise self._unrecognized_reply(answer) from None


class BatchRetryState(RetryState[list[Result]]):
    """Sends a batch's items in order, split into as many requests as the server's limits need.

    Only items with transient errors are sent again.
    """

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._results: list[Any] = [None] * len(items)
        self._size = wire.MAX_BATCH
        self._queue(list(range(len(items))))

    @property
    def can_fail_over(self) -> bool:
        ops = {op for op, _ in self._items}
        return "reset" in ops and "step" not in ops

    def read(self, answer: RawReply) -> list[Result] | None:
        assert isinstance(answer, httpx.Response)  # A batch is never merged into another.
        if answer.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE and len(self._sent) > 1:
            self._size = len(self._sent) // 2
            self._queue(self._sent + self._unsent)
            return None
        if not answer.is_success:
            raise self._error_from(answer)
        if (results := _calls.batch_results(answer.content, len(self._sent))) is None:
            raise self._unrecognized_reply(answer)
        self._known_alive = True
        retryable: dict[int, wire.Problem] = {}
        for index, result in zip(self._sent, results, strict=True):
            self._results[index] = result
            if "error" in result:
                problem = self._with_crash_note(wire.Problem.model_validate(result["error"]))
                result["error"] = problem.model_dump()
                if problem.retry_after is not None:
                    retryable[index] = problem
        if retryable and (retry := self._retry_error(retryable[min(retryable)])):
            self._queue([*retryable, *self._unsent])
            raise retry
        if retryable:  # No time is left. Later items fail too, so that the order holds.
            for index in self._unsent:
                self._results[index] = self._results[min(retryable)]
        elif self._unsent:
            self._queue(self._unsent)
            return None
        return self._results

    def _queue(self, indices: list[int]) -> None:
        self._sent, self._unsent = indices[: self._size], indices[self._size :]
        self.call = _calls.batch([self._items[index] for index in self._sent])


_jitter = random.SystemRandom()  # Leaves the trainer's seeded global generator alone.


def _retry_after(response: httpx.Response) -> float | None:
    seconds = response.headers.get("Retry-After", "")
    return float(seconds) if seconds.isdecimal() else None
