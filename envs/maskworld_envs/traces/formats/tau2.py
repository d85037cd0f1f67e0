"""Reads the simulations in a results file of tau2-bench."""

from collections.abc import Iterator

from maskworld_envs.traces.chat import Chat
from maskworld_envs.traces.formats.chats import parse_ground_truth
from maskworld_envs.traces.formats.messages import parse_messages
from maskworld_envs.traces.rows import (
    LogError,
    Row,
    as_number,
    as_object,
    content_text,
    decode_json,
    object_list,
    typed_field,
)
from maskworld_envs.traces.trace import GroundTruth

_BRIEF_SECTIONS = {
    "reason_for_call": "Why you are calling",
    "known_info": "What you know",
    "unknown_info": "What you do not know",
    "task_instructions": "How to behave",
}


def read_simulation(row: Row, trace_id: str) -> Chat:
    """Read a simulation. `run_info` and `run_tasks` are the file's `info` and `tasks`, if any."""
    environment = typed_field(typed_field(row, "run_info", dict), "environment_info", dict)
    task_id, domain = row.get("task_id"), environment.get("domain_name")
    tasks = object_list(row, "run_tasks")
    task: Row = next((task for task in tasks if task["id"] == task_id), {})
    if "messages" not in row and "ticks" in row:
        raise LogError("it is a voice simulation, which has ticks in place of messages")
    grading = typed_field(row, "reward_info", dict)
    tools = typed_field(environment, "tool_defs", dict)
    return Chat(
        id=trace_id,
        events=parse_messages(list(_agent_messages(object_list(row, "messages")))),
        tools=[
            {"name": name, "description": tool.get("doc"), "parameters": tool.get("params")}
            for name, tool in zip(tools, map(as_object, tools.values()), strict=True)
        ],
        system_prompt=typed_field(row, "policy", str) or typed_field(environment, "policy", str),
        task_id=f"{domain}/{task_id}" if domain else task_id,  # Each domain counts from 0.
        brief=_brief(typed_field(task, "user_scenario", dict)),
        ground_truth=_ground_truth(typed_field(task, "evaluation_criteria", dict), grading),
        reward=as_number(grading.get("reward")),
        is_graded=True,
    )


def _agent_messages(messages: list[Row]) -> Iterator[Row]:
    """Leave out the user's own tool calls, which the agent never saw."""
    for message in messages:
        if message.get("tool_messages"):
            yield from _agent_messages(object_list(message, "tool_messages"))
        elif message["role"] == "tool":
            if message.get("requestor") != "user":
                yield message
        elif message["role"] != "user" or not decode_json(message.get("tool_calls")):
            yield message


def _brief(scenario: Row) -> str:
    instructions = scenario.get("instructions")
    if isinstance(instructions, dict):
        instructions = "\n".join(
            f"{title}: {instructions[key]}"
            for key, title in _BRIEF_SECTIONS.items()
            if instructions.get(key)
        )
    return "\n".join(map(content_text, filter(None, (scenario.get("persona"), instructions))))


def _ground_truth(criteria: Row, grading: Row) -> GroundTruth | None:
    """Take the ground truth from the task or, if there is none, from what the grader checked."""
    if criteria.get("actions") is not None:
        actions, outputs = object_list(criteria, "actions"), criteria.get("communicate_info")
    elif grading.get("action_checks") is not None:
        actions = [as_object(check["action"]) for check in object_list(grading, "action_checks")]
        outputs = [check["info"] for check in object_list(grading, "communicate_checks")]
    else:
        return None
    if any(action.get("requestor") == "user" for action in actions):
        return None  # The agent's calls alone would not solve it.
    basis = typed_field(criteria or grading, "reward_basis", list) or ["COMMUNICATE"]
    return parse_ground_truth(actions, outputs if "COMMUNICATE" in basis else None)
