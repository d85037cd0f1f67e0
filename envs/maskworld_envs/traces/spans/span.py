"""Defines what a span says about an episode, whichever tracer wrote it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from maskworld_envs.traces.accounting import LoggedCall
from maskworld_envs.traces.events import Event, ToolCall, ToolReply
from maskworld_envs.traces.rows import LogError, Row, as_number, decode_json, excerpt

REWARD_SCORES = ("reward", "success")
"""Most scores measure something else, such as toxicity, so only these names are a reward."""


@dataclass
class ModelCall:
    inputs: list[Event]
    outputs: list[Event]
    system_prompt: str = ""
    tools: Any = None
    is_continuation: bool = False
    """The provider kept the conversation, so the inputs hold only what is new."""


@dataclass
class ToolRun:
    call: ToolCall
    """Its arguments are None if the span does not have them."""
    reply: ToolReply
    definition: dict[str, Any] | None = None


@dataclass
class Span:
    trace_id: str
    id: str
    parent_id: str | None = None
    start: float = 0
    """Only the order within an export matters, so the unit is the export's own."""
    session_id: str | None = None
    previous_trace_id: str | None = None
    model_call: ModelCall | None = None
    tool_run: ToolRun | None = None
    texts: dict[str, str] = field(default_factory=dict)
    """An agent's plain input and output are under `user` and `assistant`."""
    reward: float | None = None
    log_record: tuple[str, Row] | None = None
    """If this is set, the row was not a span, but an event of the span with this id."""
    other_calls: list[LoggedCall] = field(default_factory=list)
    """The row holds these calls besides those of its model call and its tool run."""

    @property
    def calls(self) -> list[ToolCall]:
        events = self.model_call.inputs + self.model_call.outputs if self.model_call else []
        return [event for event in events if isinstance(event, ToolCall)]


def parse_time(value: Any) -> float:
    """Return a number as it is, or an ISO 8601 time in seconds."""
    if (number := as_number(value or 0)) is not None:
        return number
    try:
        time = datetime.fromisoformat(str(decode_json(value)))
    except ValueError:
        raise LogError(f"its time {excerpt(value)} is neither a number nor ISO 8601") from None
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
