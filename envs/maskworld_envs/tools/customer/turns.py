"""Routes an action to the user, and builds the turn that holds the user's reply."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from maskworld.actions import CALL_FORMAT, final_answer
from maskworld.wire import INJECTED_FAULT, Info
from maskworld_envs.core.text import Name
from maskworld_envs.tools.conversation import Conversation
from maskworld_envs.tools.customer.prompting import UserPrompt
from maskworld_envs.tools.customer.scripted import reply_to
from maskworld_envs.tools.rendering.replies import Reply
from maskworld_envs.tools.runtime.calls import BadCallError, Signature, ToolCall, read_call
from maskworld_envs.tools.schemas.normalising import Schema
from maskworld_envs.tools.spec.models import Tool
from maskworld_envs.tools.state import ToolState
from maskworld_envs.tools.turns import ToolTurn

RESPOND = Signature(
    "respond",
    Tool.model_validate(
        {
            "description": "Sends a message to the user, and returns their reply.",
            "input": {"content": "string"},
        }
    ),
)

_USAGE = (
    f"Call one tool at a time, as {CALL_FORMAT}. To speak to the user, write plain text or call "
    "respond. When you are done, tell the user."
)
PYTHON_NAME = ("user", RESPOND.name)
_PYTHON_USAGE = (
    "To speak to the user, print apis.user.respond(content=...). When you are done, tell the user."
)
_CALL_ATTEMPT = re.compile(
    r"""\A\W{0,20}(?:json\s{0,4})?[\[{]|\A[\w.-]{1,200}\s?[({]|\{\s{0,20}["'](?:name|function)["']"""
    r"|<tool_call>|<function=|\[TOOL_CALLS\]|\bto=functions\.|^\W{0,8}action\W{0,4}:",
    re.I | re.M,
)
_FINAL_ANSWER = re.compile(r"^\W{0,8}final answer\W{0,4}:\**", re.I | re.M)


def respond(message: str) -> str:
    """Return the action that says `message` to the user."""
    return str(ToolCall(RESPOND.name, {"content": message}))


def opening(state: ToolState, intro: str, python_usage: str) -> str:
    assert state.dialogue is not None
    usage = _USAGE if state.shell is None else f"{python_usage} {_PYTHON_USAGE}"
    system_prompt = state.dialogue.conversation.system_prompt
    parts = (system_prompt.strip(), intro.strip(), usage, f"User: {state.instruction}")
    return "\n\n".join(filter(None, parts))


def opening_info(conversation: Conversation, tools: list[dict[str, Any]]) -> Info:
    """Return the first `info`. Its tools include `respond`, as some trainers pass on only calls."""
    others = [tool for tool in tools if tool["function"]["name"] != RESPOND.name]
    info: Info = {"tools": [*others, RESPOND.in_openai_format()]}
    if conversation.system_prompt:
        info["system_prompt"] = conversation.system_prompt
    return info


def message_in(action: str, schemas: Mapping[str, Schema], *, strict: bool) -> str | None:
    """Return what the action says to the user, or None for a tool call, even a malformed one."""
    try:
        call = read_call(action, strict=strict, schemas={**schemas, RESPOND.name: RESPOND.input})
    except BadCallError:
        text = final_answer(action)
        if _CALL_ATTEMPT.search(text):
            return None
        return _FINAL_ANSWER.split(text)[-1].strip() or None
    if call.name != RESPOND.name:
        return None
    match list(call.arguments.values()):
        case [str(text)] if text.strip():  # Agents also call the argument `message` or `text`.
            return text
    raise BadCallError("invalid_arguments", "The message is missing. Use respond(content)")


def user_turn(state: ToolState, message: str) -> ToolTurn:
    assert state.dialogue is not None
    reply = reply_to(state.dialogue, message)
    after = replace(state, dialogue=reply.after, finished=reply.after.closed)
    text = (Name(reply.text),)
    prompt = UserPrompt(state.instruction, reply.after, reply.text if reply.is_logged else "")
    return ToolTurn(
        after=after,
        reason=None,
        context=None,
        canvas=text,
        wording=(),
        source="recorded" if reply.is_logged else "rules",
        user_prompt=None if after.finished else prompt,
        reply=Reply(text),
    )


def with_user_message(state: ToolState, text: str) -> ToolState:
    """Keep the user's reply for a user model to read, if the last action was a message."""
    dialogue = state.dialogue
    if dialogue is None or len(dialogue.user_messages) == len(dialogue.agent_messages):
        return state
    return replace(state, dialogue=replace(dialogue, user_messages=(*dialogue.user_messages, text)))


def note_call(before: ToolState, turn: ToolTurn) -> ToolTurn:
    """Note a write or a refusal in the dialogue, and end the episode after a closing tool."""
    dialogue, after = before.dialogue, turn.after
    if dialogue is None:
        return turn
    if turn.reason and turn.call and not turn.reason.startswith(INJECTED_FAULT):
        refused = dialogue.refused_tools | {turn.call.name}
        after = replace(after, dialogue=replace(dialogue, refused_tools=refused))
    if not turn.reason:  # An agent that is at work gets more patience.
        writes = dialogue.writes + (after.records != before.records)
        if writes != dialogue.writes or dialogue.stalls:
            after = replace(after, dialogue=replace(dialogue, writes=writes, stalls=0))
    if turn.call and not turn.reason and turn.call.name in dialogue.conversation.closing_tools:
        after = replace(after, finished=True, answer=turn.call.arguments)
    return replace(turn, after=after)
