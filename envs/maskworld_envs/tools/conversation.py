"""The part of a task that its user plays, and the state of the dialogue with them.

The task's `instruction` is the user's first message. Later ones come from `Conversation.turns`.
"""

import re
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

CONTROL_MARKER = re.compile(r"#{2,8}[A-Z_-]{1,30}#{2,8}")
"""This matches the markers with which user simulators stop a chat, such as `###END###`."""


class _Document(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class UserTurn(_Document):
    """One message of the user, as it was logged."""

    text: str
    prompt: str = Field(default="", description="The agent's message that it replied to.")
    writes: int = Field(default=0, description="How many calls had changed records by then.")


class Conversation(_Document):
    """The user's side of a task. With one, the agent also gets the tool `complete_task`."""

    system_prompt: str = ""
    today: str = Field(
        default="", pattern=r"^(\d{4}-\d\d-\d\d)?$", description="The date that clocks show."
    )
    turns: list[UserTurn] = Field(default=[], description="The user's turns after the first.")
    brief: str = Field(default="", description="What the user wants. The policy never sees it.")
    closing_tools: list[str] = Field(
        default=[], description="Tools that end the episode after a write, such as a hand-over."
    )


@dataclass(frozen=True)
class Dialogue:
    """The messages so far, none of which is judged, and a summary of the agent's calls."""

    conversation: Conversation
    agent_messages: tuple[str, ...] = ()
    user_messages: tuple[str, ...] = ()
    """The user's replies to `agent_messages`. Only a user model reads them."""
    used_turns: frozenset[int] = frozenset()
    writes: int = 0
    refused_tools: frozenset[str] = frozenset()
    has_looked: bool = False
    """Whether the agent has made the lookup that the goal needs."""
    stalls: int = 0
    """The number of replies in a row that have told the agent nothing new."""
