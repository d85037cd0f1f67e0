"""One exception tree, raised by the server's parts and raised again by the client."""

from maskworld.wire import Problem


class MaskworldError(Exception):
    """The base of every error. `code` and `status` are what goes over HTTP."""

    code = "internal_error"
    status = 500

    def to_problem(self) -> Problem:
        return Problem(code=self.code, message=str(self))


class InvalidRequestError(MaskworldError, ValueError):
    """A setting, task or file is wrong. The message names it."""

    code = "invalid_request"
    status = 422


class UnauthorizedError(MaskworldError):
    code = "unauthorized"
    status = 401


class UnknownWorldError(MaskworldError):
    code = "unknown_world"
    status = 404


class EpisodeNotFoundError(MaskworldError):
    """The episode never existed, was closed, or was lost with an earlier server."""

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


class ServerUnreachableError(MaskworldError):
    """No reply came before the deadline."""

    code = "server_unreachable"
    status = 503


def from_problem(problem: Problem) -> MaskworldError:
    """The exception that a server's error stands for."""
    kinds = [MaskworldError]
    for candidate in kinds:
        if candidate.code == problem.code:
            return candidate(problem.message)
        kinds.extend(candidate.__subclasses__())
    error = MaskworldError(problem.message)
    error.code = problem.code
    return error
