"""The records that an episode is stored as: its opening, and then a move for each step.

No state is stored. Playing the moves again, with the model's recorded answers, gives it back.
"""

import hashlib
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import to_json

from maskworld import wire
from maskworld.errors import InvalidRequestError, MaskworldError


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    version: Literal[1, 2, 3] = 2
    """Moves are written in version 3, which differs from 2 only in how the action is parsed."""
    digest: str | None = None
    """A hash of the states so far. Version 1 has none, nor has a world without snapshots."""

    @classmethod
    def read(cls, stored: str) -> Self:
        try:
            return cls.model_validate_json(stored)
        except ValidationError as error:
            raise MaskworldError(
                f"the stored episode is damaged, or from a later maskworld: {wire.explain(error)}"
            ) from None


class Opening(_Record):
    settings: wire.ResetRequest
    """The reset request, without its task and episode id."""
    task: wire.Task
    task_was_given: bool
    seed: int
    observation: str
    info: wire.Info
    hides_task_id: bool = False
    """Whether the transcript masks the id in mid-episode. It does for every new episode."""

    def stored(self, task_json: str) -> str:
        try:
            rest = self.model_dump_json(exclude={"task"})
        except ValueError as error:
            raise _cannot_store(error) from None
        return f'{{"task":{task_json},{rest[1:]}'

    def is_repeated_by(self, request: wire.ResetRequest) -> bool:
        given = self.task if self.task_was_given else None
        return self.settings == settings_of(request) and given == request.task

    def transcript(self, episode_id: str, *, is_over: bool) -> wire.Transcript:
        """Return the episode's transcript, without its steps."""
        return wire.Transcript(
            episode_id=episode_id,
            world=self.task.world,
            task_id=self._masked_task_id() if self.hides_task_id and not is_over else self.task.id,
            instruction=self.task.instruction,
            seed=self.seed,
            grounding=self.settings.grounding,
            steering=self.settings.steering or wire.Steering(),
            observation=self.observation,
            info=self.info,
            steps=[],
        )

    def _masked_task_id(self) -> str:
        """Return an id made from the first observation, as the real one can give the goal away."""
        digest = hashlib.sha256(self.observation.encode(errors="replace")).hexdigest()
        return f"hidden-{digest[:12]}"


class StoredCall(BaseModel):
    """One of the calls that a step's script made."""

    model_config = ConfigDict(frozen=True)

    name: str
    arguments: dict[str, Any]
    answer: str | None = None
    """What the model wrote. None stands for the rules' text."""


class Move(_Record):
    action: str
    steering: wire.Steering | None = None
    request_id: str | None = None
    large_model: bool = False
    answer: str | None = None
    """What the model wrote, where that is more than the observation."""
    calls: list[StoredCall] | None = None
    """The calls that the action's script made, if it had one."""
    reply: wire.StepReply

    def transcript_step(self) -> wire.TranscriptStep:
        return wire.TranscriptStep(action=self.action, steering=self.steering, **dict(self.reply))


def encode_task(task: wire.Task) -> str:
    try:
        return to_json(dict(task)).decode()
    except ValueError as error:
        raise _cannot_store(error) from None


def settings_of(request: wire.ResetRequest) -> wire.ResetRequest:
    names = wire.ResetRequest.model_fields.keys() - {"task", "episode_id"}
    return wire.ResetRequest(**{name: getattr(request, name) for name in names})


def encode_move(
    request: wire.StepRequest,
    reply: dict[str, Any],
    answer: str,
    digest: str | None,
    *,
    large_model: bool,
    calls: Sequence[StoredCall] | None = None,
) -> tuple[str, bytes]:
    """Return the JSON of a `Move` and of its reply, which the store and the client both get."""
    fields: dict[str, Any] = {
        "action": request.action,
        "steering": request.steering,
        "request_id": request.request_id,
        "large_model": large_model,
        "answer": None if answer == reply["observation"] else answer,
        "digest": digest,
    }
    if calls is not None:
        fields["calls"] = calls
    try:
        members, reply_json = to_json(fields)[1:-1], to_json(reply, inf_nan_mode="null")
    except ValueError as error:
        raise _cannot_store(error) from None
    return (b'{"version":3,%s,"reply":%s}' % (members, reply_json)).decode(), reply_json


def _cannot_store(error: ValueError) -> InvalidRequestError:
    return InvalidRequestError(f"the request cannot be stored: {error}")
