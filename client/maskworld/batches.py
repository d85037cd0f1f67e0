"""Sends a batch and raises its first failure, for benchmarks and tools.

This module is not public: maskworld's own packages share it, and it may change in any release.
"""

from typing import Any

from maskworld import wire
from maskworld._client import Client
from maskworld.errors import from_problem


def exchange(
    client: Client, requests: list[dict[str, Any]]
) -> list[wire.ResetReply | wire.StepReply]:
    """Send one batch, and return the replies to its resets and steps. Raise its first error."""
    replies = []
    for result in client.batch(requests):
        if isinstance(result, wire.ErrorReply):
            raise from_problem(result.error)
        if not isinstance(result, wire.CloseReply):
            replies.append(result)
    return replies
