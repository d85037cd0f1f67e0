"""Defines the trace format, which has one episode on each line, wherever it came from."""

import hashlib
import json
import math
import os
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from maskworld.errors import InvalidRequestError
from maskworld.wire import Task

State = TypeVar("State")
Label = TypeVar("Label")

_REFUSAL = re.compile(
    r"\b(error|failed|nothing happens|no known action|ambiguous request|unknown action|invalid"
    r"|can't|cannot|can not|unable|not found|not sure|not clear|is not|isn't|is already"
    r"|timed out|too many|expired|denied)\b",
    re.IGNORECASE,
)


class Transition(BaseModel):
    """A transition is one logged step: an action, and what came of it."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    action: str
    observation: str
    valid: bool | None = Field(default=None, description="Whether the action took effect.")
    state: dict[str, Any] | None = Field(default=None, description="After the action.")
    reward: float = 0
    done: bool = False
    admissible_commands: list[str] | None = None

    @field_validator("reward")
    @classmethod
    def _finite(cls, reward: float) -> float:
        """Replace NaN and infinities with 0, since JSON cannot hold them."""
        return reward if math.isfinite(reward) else 0.0

    @property
    def accepted(self) -> bool:
        return not reads_as_refusal(self.observation) if self.valid is None else self.valid


class Message(BaseModel):
    """A message is what the user said to the assistant, or the assistant to the user."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    role: Literal["user", "assistant"]
    text: str
    step: int = Field(ge=0, description="How many steps came before it.")
    with_calls: bool = Field(default=False, description="Said while calling tools, so no answer.")


class GroundTruth(BaseModel):
    """The ground truth is what should have happened, whatever the logged agent did."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    actions: list[str] = Field(default=[], description="Empty if the task needs no call.")
    outputs: list[str] = Field(default=[], description="What the user must be told.")


class Trace(BaseModel):
    """A trace is one logged episode. Its field names are the keys of the stored format."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1, 2] = 2
    id: str
    group: str | None = Field(default=None, description="Episodes of a group are held out as one.")
    instruction: str = ""
    rules: str = Field(default="", description="A system prompt or policy that came with the log.")
    tools: list[dict[str, Any]] = Field(default=[], description="In OpenAI's format.")
    observation: str = ""
    state: dict[str, Any] | None = None
    steps: list[Transition] = Field(description="Empty only for a chat that called no tool.")
    history: int = Field(default=0, ge=0, description="Leading steps that are never scored.")
    solution: list[str] | None = Field(default=None, description="Actions that win.")
    engine: str | None = Field(default=None, description="The simulator that can replay it.")
    scenario: dict[str, Any] = Field(default={}, description="What starts it in that simulator.")
    task: Task | None = Field(default=None, description="What starts it in one of our worlds.")
    dialogue: list[Message] = Field(default=[], description="A chat's turns, in order.")
    brief: str = Field(default="", description="The user's own instructions. No policy sees them.")
    ground_truth: GroundTruth | None = None
    reward: float | None = Field(default=None, description="The episode's, if the log has one.")

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not self.steps and not self.dialogue:
            raise ValueError("it has no steps")
        return self

    @property
    def fingerprint(self) -> str:
        """Return a key that a group's episodes share, as do copies of an episode under any id."""
        steps = [(step.action, step.observation) for step in self.steps]
        content = self.group or json.dumps([self.instruction, self.observation, steps])
        return hashlib.sha256(content.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True, slots=True)
class LabeledTransition(Generic[State, Label]):
    """This pairs a logged transition with the world's true state before it, and its label.

    It only points into its trace. A `Transition` cannot hold these, since they differ by world.
    """

    trace: Trace
    index: int
    state: State
    label: Label
    """The world's model should predict this. It is None if the log already says it all."""

    @property
    def transition(self) -> Transition:
        return self.trace.steps[self.index]


def sample_of(traces: Sequence[Trace], steps: int) -> Sequence[Trace]:
    """Return a fixed random sample of the episodes with about `steps` steps, or all of them."""
    total = sum(len(trace.steps) for trace in traces)
    if total <= steps:
        return traces
    return random.Random(0).sample(traces, -(-len(traces) * steps // total))


def hold_out(traces: Sequence[Trace], share: float) -> tuple[list[Trace], list[Trace]]:
    """Split into train and test by fingerprint, so that no group is in both.

    The order of the traces does not affect the split.
    """
    groups = sorted({trace.fingerprint for trace in traces})
    if len(groups) < 2:
        raise InvalidRequestError("the logs need two different tasks at least, to hold one out")
    held = set(groups[: min(max(1, round(share * len(groups))), len(groups) - 1)])
    return (
        [trace for trace in traces if trace.fingerprint not in held],
        [trace for trace in traces if trace.fingerprint in held],
    )


def game_file(trace: Trace, folder: Path = Path()) -> Path | None:
    """Return the ALFWorld game that the episode was played in, if it can be found."""
    game = trace.scenario.get("game")
    if trace.engine != "alfworld" or not isinstance(game, str):
        return None
    # `Path.is_file` would raise on a name that is too long.
    return folder / game if os.path.isfile(folder / game) else None  # noqa: PTH113


def call_text(name: str, arguments: Any) -> str:
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


def reads_as_refusal(observation: str) -> bool:
    """Guess from the wording, for logs that do not say whether an action took effect."""
    try:
        reply = json.loads(observation)
    except (ValueError, RecursionError):
        return bool(_REFUSAL.search(observation.strip().partition("\n")[0][:160]))
    if isinstance(reply, dict):
        return any(reply.get(key) for key in ("error", "exception", "isError"))
    return isinstance(reply, str) and bool(_REFUSAL.search(reply[:160]))
