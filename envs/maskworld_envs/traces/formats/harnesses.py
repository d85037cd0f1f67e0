"""Reads what evaluation harnesses save: Inspect's samples, and AgentDojo's and SWE-agent's runs."""

from typing import Any

from maskworld_envs.traces.chat import Chat
from maskworld_envs.traces.events import Event, ToolReply, Utterance, parse_call, text_call
from maskworld_envs.traces.formats.messages import parse_messages
from maskworld_envs.traces.rows import (
    Row,
    as_number,
    content_text,
    first_id,
    object_list,
    typed_field,
)

_INSPECT_GRADES = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "no": 0.0}


def read_inspect_sample(row: Row) -> Chat:
    """Read a sample, whose epochs form one group. `run_info` is the log's `eval` header."""
    task = first_id(typed_field(row, "run_info", dict), "task")
    sample = f"{task}/{row['id']}" if task else str(row["id"])
    tools = {
        typed_field(tool, "name", str): tool
        for event in object_list(row, "events")
        if event.get("event") == "model"
        for tool in object_list(event, "tools")
    }
    scores = typed_field(row, "scores", dict)
    return Chat(
        id=f"{sample}/{row['epoch']}",
        events=parse_messages(typed_field(row, "messages", list)),
        tools=list(tools.values()),
        task_id=sample,
        reward=_inspect_reward(next(iter(scores.values()), None)),
        is_graded=bool(scores or row.get("error")),
    )


def read_agentdojo_run(row: Row, trace_id: str) -> Chat:
    """Read a run. Under an attack, a true `security` means that it worked, so reward is 0."""
    is_hijacked = row.get("injection_task_id") and row.get("security")
    return Chat(
        id=trace_id,
        events=parse_messages(typed_field(row, "messages", list)),
        task_id=f"{row['suite_name']}/{row['user_task_id']}",
        reward=0.0 if is_hijacked else as_number(row.get("utility")),
        is_graded=True,
    )


def read_swe_agent_run(row: Row, trace_id: str) -> Chat:
    """Take the steps from `trajectory`, because `history` words them for the model.

    `history` gives the prompts, and the tool call behind each action if the model made one.
    """
    history = [message for message in object_list(row, "history") if not message.get("is_demo")]
    events: list[Event] = []
    for role in ("system", "user"):
        prompts = (m.get("content") for m in history if m.get("role") == role)
        events.append(Utterance(role, content_text(next(prompts, None))))
    calls = {typed_field(m, "action", str).strip(): object_list(m, "tool_calls") for m in history}
    for index, step in enumerate(object_list(row, "trajectory")):
        if action := typed_field(step, "action", str).strip():  # A forced exit has none.
            logged = calls.get(action)
            events.append(parse_call(logged[0], index) if logged else text_call(action, index))
            events.append(ToolReply(None, None, content_text(step.get("observation"))))
    exit_status = typed_field(row, "info", dict).get("exit_status", "submitted")
    return Chat(
        id=trace_id,
        events=events,
        reward=as_number(row.get("reward")),
        is_graded="reward" in row or exit_status != "submitted",
    )


def _inspect_reward(score: Any) -> float | None:
    match score:
        case {"value": str(grade)}:
            return _INSPECT_GRADES.get(grade.lower(), as_number(grade.lower()))
        case {"value": value}:
            return as_number(value)
    return None
