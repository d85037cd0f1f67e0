"""Tracks an environment's episode on the client, along with any call that was interrupted."""

import os
import uuid
from typing import Any, NamedTuple

import gymnasium
import pydantic_core

from maskworld import _calls, wire
from maskworld._calls import Item, Result


class EnvState(NamedTuple):
    """This is an environment's client-side state. It is immutable, so Ctrl-C cannot corrupt it.

    `steps` advances only when a call returns. Retrying a call that raised therefore sends the same
    request, which the server recognises and answers with the original reply.
    """

    id: str | None = None
    steps: int = 0
    observation: str = ""
    over: bool = False
    owner: int | None = None
    """Only the process with this id may step and close the episode. Any other forks it first."""
    steering: wire.Steering | None = None
    """This steering is sent with the next step."""

    in_doubt: bool = False
    """This is set when a step raised, so that the server may be one step ahead."""
    pending_reply: Result | None = None
    """This is the reply to that step, if it has been recovered and not yet returned."""
    pending_reward: float = 0.0
    """This reward came from steps that never returned. It is added to the next reward."""

    drawn_seed: int | None = None
    """An unseeded reset that has not returned drew this seed. Its retry uses the same one."""
    drawn_task: int | None = None
    """That reset drew this index into the task list."""
    next_reset: wire.ResetRequest | None = None
    """This is the request of a reset that has not returned, as the caller gave it."""
    next_id: str | None = None
    """The client chose this episode id for that reset."""
    to_close: tuple[str, ...] = ()
    """These earlier episodes are closed in the same batch as that reset."""

    def live_id(self) -> str:
        if self.id is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self.id

    def owned_ids(self) -> tuple[str, ...]:
        """Return the ids of the episodes that this process must close."""
        ids = (self.id, self.next_id, *self.to_close) if self.owner == os.getpid() else ()
        return tuple(filter(None, ids))

    def copied(self, episode_id: str | None, owner: int | None) -> "EnvState":
        """Return the state for a copy of the environment, which must not close our episodes."""
        return self._replace(id=episode_id, owner=owner, next_reset=None, next_id=None, to_close=())

    def step_body(self, action: str) -> bytes:
        fields: dict[str, Any] = {
            "episode_id": self.live_id(),
            "action": action,
            "step": self.steps + 1,
        }
        if self.steering is not None:
            fields["steering"] = self.steering
        return pydantic_core.to_json(fields)

    def after_step(self, reply: Result) -> "EnvState":
        over = reply["terminated"] or reply["truncated"]
        # A reply from the transcript may be older than the steering.
        steering = self.steering if reply is self.pending_reply else None
        return EnvState(self.id, reply["step"], reply["observation"], over, self.owner, steering)

    def skip_pending_reply(self) -> "EnvState":
        """Count the interrupted step as taken, when the caller sends another action instead."""
        assert self.pending_reply is not None
        reward = self.pending_reward + self.pending_reply["reward"]
        return self._replace(
            steps=self.pending_reply["step"], pending_reward=reward, pending_reply=None
        )

    def before_reset(self, request: wire.ResetRequest) -> "EnvState":
        """Queue this episode for closing. A retried reset reuses its id, so it is idempotent."""
        if request == self.next_reset and self.owner == os.getpid():
            return self
        return self._replace(
            id=None,
            owner=os.getpid(),
            next_reset=request,
            next_id=None if request.episode_id else uuid.uuid4().hex,
            to_close=self.owned_ids(),
        )

    def reset_items(self) -> list[Item]:
        """Return the batch items that close the earlier episodes and start the next one."""
        assert self.next_reset is not None
        episode_id = self.next_id or self.next_reset.episode_id
        request = self.next_reset.model_copy(update={"episode_id": episode_id})
        return [*map(_calls.close_item, self.to_close), ("reset", _calls.encoded(request))]

    @staticmethod
    def after_reset(reply: Result) -> "EnvState":
        return EnvState(reply["episode_id"], 0, reply["observation"], owner=os.getpid())
