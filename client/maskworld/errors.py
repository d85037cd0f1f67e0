"""The server raises these exceptions, and the client raises the same ones from its replies."""

from maskworld.wire import Problem


class MaskworldError(Exception):
    """Every maskworld error derives from this. `code` and `status` identify it over HTTP."""

    code = "internal_error"
    status = 500
    retry_after: float | None = None
    """A transient error sets this. The client waits this many seconds, and then retries."""

    def __init__(self, message: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        if retry_after is not None:
            self.retry_after = retry_after

    def to_problem(self) -> Problem:
        message = str(self).encode(errors="replace").decode()  # It may quote a broken request.
        return Problem(code=self.code, message=message, retry_after=self.retry_after)


class InvalidRequestError(MaskworldError, ValueError):
    """A setting, task or file is wrong. The message names it."""

    code = "invalid_request"
    status = 422


class UnauthorizedError(MaskworldError):
    """The API key is missing or wrong."""

    code = "unauthorized"
    status = 401


class ForbiddenError(MaskworldError):
    code = "forbidden"
    status = 403


class RequestTooLargeError(InvalidRequestError):
    code = "request_too_large"
    status = 413


class OverloadedError(MaskworldError):
    """The queue is full, or too many episodes are live."""

    code = "overloaded"
    status = 429
    retry_after = 1.0


class UnknownWorldError(MaskworldError):
    code = "unknown_world"
    status = 404


class EpisodeNotFoundError(MaskworldError):
    """The episode never existed, was closed, or belongs to another key."""

    code = "episode_not_found"
    status = 404


class EpisodeExpiredError(EpisodeNotFoundError):
    code = "episode_expired"
    status = 410


class ConflictError(MaskworldError):
    """The request contradicts one that the server has already answered."""

    code = "conflict"
    status = 409


class EpisodeOverError(ConflictError):
    code = "episode_over"


class BackendError(MaskworldError):
    """The model failed. The episode is unchanged, so the step can be sent again."""

    code = "backend_failed"
    status = 503


class StoreError(MaskworldError):
    """The store failed. Send the request again: it will not be applied twice."""

    code = "store_failed"
    status = 503
    retry_after: float | None = 1.0


class StoreFullError(StoreError):
    code = "store_full"
    status = 507
    retry_after = None


class WorkerError(MaskworldError):
    """One of the server's workers died. Send the request again: it will not be applied twice."""

    code = "worker_failed"
    status = 503
    retry_after = 0.2


class ServerUnreachableError(MaskworldError):
    """No reply came before the deadline."""

    code = "server_unreachable"
    status = 503


def from_problem(problem: Problem) -> MaskworldError:
    """Build the exception that has the problem's code, or else a plain `MaskworldError`."""
    kinds = [MaskworldError]
    for candidate in kinds:
        if candidate.code == problem.code:
            return candidate(problem.message, retry_after=problem.retry_after)
        kinds.extend(candidate.__subclasses__())
    error = MaskworldError(problem.message, retry_after=problem.retry_after)
    error.code = problem.code
    return error
