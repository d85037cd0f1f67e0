"""Builds a trace from a chat's events. Each tool call with its reply is a step."""

import contextlib
import itertools
import re
from dataclasses import dataclass
from typing import Any, Literal

from maskworld import actions
from maskworld_envs.traces.events import Event, ToolCall, ToolReply, Utterance
from maskworld_envs.traces.pairing import pair_replies
from maskworld_envs.traces.rows import LogError
from maskworld_envs.traces.tool_definitions import openai_tools
from maskworld_envs.traces.trace import GroundTruth, Message, Trace, Transition

NO_STEPS = "the chat has no tool call with a reply"

_REASONING = re.compile(r"\A.*</think>", re.DOTALL)
_TAGGED_CALL = re.compile(r"<tool_call>.*?(</tool_call>|\Z)", re.DOTALL)
_END_OF_CHAT = re.compile(r"###(STOP|TRANSFER|OUT-OF-SCOPE)###")  # From simulated users.


@dataclass
class Chat:
    """A chat is what a reader found in a log about one conversation."""

    id: str
    events: list[Event]
    tools: Any = None
    """The tools' definitions may be in any format."""
    system_prompt: str = ""
    """Some logs store this outside the messages. A system message takes precedence over it."""
    task_id: Any = None
    brief: str = ""
    ground_truth: GroundTruth | None = None
    reward: float | None = None
    is_graded: bool = False
    """Whether the log has rewards. If it has none at all, its chats count as demonstrations."""

    @property
    def rules(self) -> str:
        return "\n\n".join(self.texts("system")) or self.system_prompt

    @property
    def calls(self) -> list[ToolCall]:
        return [event for event in self.events if isinstance(event, ToolCall)]

    def texts(self, role: str) -> list[str]:
        return [e.text for e in self.events if isinstance(e, Utterance) and e.role == role]

    def to_trace(self) -> Trace:
        """Convert the chat. One that called no tool, such as a refusal, gives no steps."""
        tools = openai_tools(self.tools)
        schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
        events = [_parse_text_call(event, schemas) for event in self.events]
        calls = pair_replies(events, schemas)
        steps = [_step(calls[event], event) for event in events if isinstance(event, ToolReply)]
        dialogue = _dialogue(self.events)
        if not steps and (self.calls or {m.role for m in dialogue} != {"user", "assistant"}):
            raise LogError(NO_STEPS)
        is_won = (self.reward or 0) > 0 if self.is_graded else True
        return Trace(
            id=self.id,
            group=None if self.task_id is None else f"task/{self.task_id}",
            instruction="\n".join(self.texts("user")),
            rules=self.rules,
            tools=tools,
            steps=steps,
            solution=[step.action for step in steps if step.accepted] if is_won else None,
            dialogue=dialogue,
            brief=self.brief,
            ground_truth=self.ground_truth,
            reward=self.reward,
        )


def _parse_text_call(event: Event, schemas: dict[str, Any]) -> Event:
    """Parse a call such as Qwen's XML as a world would. If that fails, the action stays text."""
    if isinstance(event, ToolCall) and event.text:
        with contextlib.suppress(actions.MalformedCallError):
            name, arguments = actions.parse_call(event.text, schemas)
            return ToolCall(event.id, name, arguments, event.message_index)
    return event


def _step(call: ToolCall, reply: ToolReply) -> Transition:
    return Transition(
        action=call.action,
        observation=reply.text,
        valid=False if reply.is_error else None,
    )


def _dialogue(events: list[Event]) -> list[Message]:
    """Return what the user and the assistant said to each other, without reasoning or markup."""
    messages, step = [], 0
    for event, following in itertools.zip_longest(events, events[1:]):
        role: Literal["user", "assistant"]
        match event:
            case ToolReply():
                step += 1
                continue
            case Utterance(role="user"):
                role, text = "user", _END_OF_CHAT.sub("", event.text)
            case Utterance(role="assistant"):
                role, text = "assistant", _TAGGED_CALL.sub("", _REASONING.sub("", event.text))
            case _:
                continue
        if text := text.strip():
            with_calls = role == "assistant" and isinstance(following, ToolCall)
            messages.append(Message(role=role, text=text, step=step, with_calls=with_calls))
    return messages
