"""Reads the Agent Trajectory Interchange Format (ATIF), which Harbor and OpenHands write."""

from collections.abc import Iterator

from maskworld_envs.traces.chat import Chat
from maskworld_envs.traces.events import Event, ToolReply, Utterance, parse_call, text_call
from maskworld_envs.traces.formats.parts import parts_text
from maskworld_envs.traces.rows import (
    Row,
    as_list,
    as_number,
    content_text,
    first_id,
    object_list,
    typed_field,
)


def read_trajectory(row: Row, trace_id: str) -> Chat:
    events: list[Event] = []
    for index, step in enumerate(object_list(row, "steps")):
        if step["source"] == "agent":
            if not step.get("is_copied_context"):  # Else an earlier trajectory holds these calls.
                events += _agent_events(step, index)
        elif step["source"] == "user":
            events.append(Utterance("user", _message_text(step)))
        elif all(isinstance(event, Utterance) and event.role == "system" for event in events):
            # Later system steps report on the harness, and are no part of the prompt.
            events.append(Utterance("system", _message_text(step)))
    graded = typed_field(row, "extra", dict) | row  # ATIF has no field for a reward.
    return Chat(
        id=first_id(row, "trajectory_id", "session_id") or trace_id,
        events=events,
        tools=typed_field(row, "agent", dict).get("tool_definitions"),
        task_id=graded.get("task_id"),
        reward=as_number(graded.get("reward")),
        is_graded="reward" in graded,
    )


def _agent_events(step: Row, index: int) -> Iterator[Event]:
    text = _message_text(step)
    calls = [parse_call(call, index) for call in as_list(step.get("tool_calls"))]
    replies = [
        ToolReply(first_id(result, "source_call_id"), None, content_text(result["content"]))
        for result in object_list(typed_field(step, "observation", dict), "results")
        if result.get("content") is not None
    ]
    if calls:
        yield Utterance("assistant", text)
    has_ids = any(reply.call_id for reply in replies)
    if replies and not has_ids and len(replies) != len(calls):
        # One observation answers the whole step: several calls, or an action that is plain text.
        action = "\n".join(call.action for call in calls) or text
        yield text_call(action, index)
        yield ToolReply(None, None, "\n".join(reply.text for reply in replies))
    elif calls:
        yield from calls
        yield from (reply for reply in replies if reply.call_id or not has_ids)
    else:
        yield Utterance("assistant", text)


def _message_text(step: Row) -> str:
    return parts_text(as_list(step.get("message")))
