"""Routes an action to the user, and builds the turn that holds the user's reply."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from maskworld.actions import CALL_FORMAT, final_answer
from maskworld.wire import INJECTED_FAULT, Info
from maskworld_envs.core.text import Name
from maskworld_envs.tools.conversation import Conversation
from maskworld_envs.tools.customer import completion
from maskworld_envs.tools.customer.extraction import JudgePrompt
from maskworld_envs.tools.customer.prompting import UserPrompt
from maskworld_envs.tools.customer.scripted import GOODBYE, may_be_the_last, reply_to
from maskworld_envs.tools.rendering.replies import Reply
from maskworld_envs.tools.runtime.calls import BadCallError, Signature, ToolCall, read_call
from maskworld_envs.tools.runtime.changes import is_the_lookup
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
    "respond."
)
PYTHON_APP = "user"
_PYTHON_USAGE = "To speak to the user, print apis.user.respond(content=...)."
_CALL_ATTEMPT = re.compile(
    r"""\A\W{0,20}(?:json\s{0,4})?[\[{]|\A[\w.-]{1,200}\s?[({]|\{\s{0,20}["'](?:name|function)["']"""
    r"|<tool_call>|<function=|\[TOOL_CALLS\]|\bto=functions\.|^\W{0,8}action\W{0,4}:",
    re.I | re.M,
)
_FINAL_ANSWER = re.compile(r"^\W{0,8}final answer\W{0,4}:\**", re.I | re.M)


def respond(message: str) -> str:
    """Return the action that says `message` to the user."""
    return str(ToolCall(RESPOND.name, {"content": message}))


def opening(state: ToolState, intro: str, python_usage: str, completion_name: str) -> str:
    assert state.dialogue is not None
    if state.shell is None:
        usage = f"{_USAGE} {completion.usage(completion_name)}"
    else:
        api = f"apis.{PYTHON_APP}.{completion.NAME}"
        usage = f"{python_usage} {_PYTHON_USAGE} {completion.usage(api)}"
    system_prompt = state.dialogue.conversation.system_prompt
    parts = (system_prompt.strip(), intro.strip(), usage, f"User: {state.instruction}")
    return "\n\n".join(filter(None, parts))


def opening_info(conversation: Conversation, tools: list[dict[str, Any]]) -> Info:
    info: Info = {"tools": tools}
    if conversation.system_prompt:
        info["system_prompt"] = conversation.system_prompt
    return info


def message_in(action: str, schemas: Mapping[str, Schema], *, strict: bool) -> str | None:
    """Return what the action says to the user, or None for a tool call, even a malformed one."""
    try:
        call = read_call(action, strict=strict, schemas=schemas)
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


def user_turn(state: ToolState, message: str, completion_name: str) -> ToolTurn:
    assert state.dialogue is not None
    reply, judge_prompt = reply_to(state.dialogue, message), None
    after = replace(state, dialogue=reply.after, finished=reply.text == GOODBYE)
    if may_be_the_last(state.dialogue, message):
        turns = state.dialogue.conversation.turns
        said = (turns[index].text for index in sorted(state.dialogue.used_turns))
        judge_prompt = JudgePrompt(completion_name, (state.instruction, *said), message)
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
        judge_prompt=judge_prompt,
        is_reproducible=False,
        reply=Reply(text),
    )


def with_user_message(state: ToolState, text: str) -> ToolState:
    """Keep the user's reply, if the last action was a message.

    The reply itself says whether the user has left, so a stored episode goes on as it did even if
    the user of its release chose other words, or another moment to leave.
    """
    dialogue = state.dialogue
    if dialogue is None or len(dialogue.user_messages) == len(dialogue.agent_messages):
        return state
    dialogue = replace(dialogue, user_messages=(*dialogue.user_messages, text))
    return replace(state, dialogue=dialogue, finished=text == GOODBYE)


def note_call(before: ToolState, turn: ToolTurn, *, is_stored: bool = False) -> ToolTurn:
    """Note a write, a lookup or a refusal. After a write, a closing tool ends the episode.

    `is_stored` marks a step of an earlier release, in which a closing tool always ended it.
    """
    dialogue, after = before.dialogue, turn.after
    if dialogue is None:
        return turn
    if turn.reason and turn.call and not turn.reason.startswith(INJECTED_FAULT):
        refused = dialogue.refused_tools | {turn.call.name}
        after = replace(after, dialogue=replace(dialogue, refused_tools=refused))
    if not turn.reason:
        noted = replace(
            dialogue,
            writes=dialogue.writes + (after.records != before.records),
            has_looked=dialogue.has_looked or is_the_lookup(before.goal.lookup, turn.call),
            stalls=0,  # An agent that is at work gets more patience.
        )
        if noted != dialogue:
            after = replace(after, dialogue=noted)
    if turn.call and not turn.reason and turn.call.name in dialogue.conversation.closing_tools:
        if is_stored:
            after = replace(after, finished=True, answer=turn.call.arguments)
        elif dialogue.writes or after.records != before.records:
            after = replace(after, finished=True)
    return replace(turn, after=after)
