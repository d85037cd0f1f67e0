"""An episode as it is stored: its opening, then a move for each step.

No state is stored. Playing the moves again, with the model's recorded answers, gives it back.
"""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from maskworld import wire
from maskworld.errors import InvalidRequestError, MaskworldError


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    version: Literal[1] = 1

    def stored(self) -> str:
        try:
            return self.model_dump_json()
        except ValueError as error:
            raise InvalidRequestError(f"the request cannot be stored: {error}") from None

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
    """As they were asked for, but for the task and the id."""
    task: wire.Task
    task_was_given: bool
    seed: int
    observation: str
    info: wire.Info

    def is_repeated_by(self, other: "Opening") -> bool:
        same_task = not self.task_was_given or self.task == other.task
        asked = [(opening.settings, opening.task_was_given) for opening in (self, other)]
        return same_task and asked[0] == asked[1]


class Move(_Record):
    action: str
    steering: wire.Steering | None
    request_id: str | None
    large_model: bool
    answer: str | None
    """What the model wrote, where that is more than the observation."""
    reply: wire.StepReply


def transcript(episode_id: str, records: Sequence[str]) -> wire.Transcript:
    opening = Opening.read(records[0])
    return wire.Transcript(
        episode_id=episode_id,
        world=opening.task.world,
        task_id=opening.task.id,
        instruction=opening.task.instruction,
        seed=opening.seed,
        grounding=opening.settings.grounding,
        steering=opening.settings.steering or wire.Steering(),
        observation=opening.observation,
        info=opening.info,
        steps=[
            wire.TranscriptStep(action=move.action, steering=move.steering, **dict(move.reply))
            for move in map(Move.read, records[1:])
        ],
    )
