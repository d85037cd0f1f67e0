"""Reads recordings of ALFWorld, ScienceWorld, BFCL, tau-bench's ground truth and API-Bank."""

import json

from maskworld_envs.traces.events import parse_call
from maskworld_envs.traces.rows import (
    LogError,
    Row,
    as_number,
    content_text,
    object_list,
    typed_field,
)
from maskworld_envs.traces.tool_definitions import openai_tools
from maskworld_envs.traces.trace import Message, Trace, Transition, call_text

SCIENCEWORLD_FULL_SCORE = 100


def read_alfworld(row: Row, trace_id: str) -> Trace:
    steps = [
        Transition(
            action=step["action"],
            observation=step["observation"],
            valid=step["observation"] != "Nothing happens.",
            reward=float(bool(step.get("won"))),
            done=step.get("won") or False,
            admissible_commands=step.get("admissible"),
        )
        for step in object_list(row, "steps")
    ]
    return Trace(
        id=trace_id,
        group=row["game"],
        instruction=typed_field(row, "initial_observation", str).rpartition("Your task is to: ")[2],
        observation=row["initial_observation"],
        steps=steps,
        solution=winning_actions(steps),
        engine="alfworld",
        scenario={"game": row["game"]},
    )


def read_scienceworld(row: Row, trace_id: str) -> Trace:
    scenario = {"task": row["task_name"], "variation": row["variation"]}
    return Trace(
        id=trace_id,
        group="{task}/{variation}".format(**scenario),
        instruction=row["task"],
        observation=row["initial_observation"],
        state={"look": row["initial_look"], "inventory": row["initial_inventory"]},
        steps=[
            Transition(
                action=step["action"],
                observation=step["observation"],
                state={"look": step["look"], "inventory": step["inventory"]},
                reward=float((as_number(step["score"]) or 0) >= SCIENCEWORLD_FULL_SCORE),
                done=step["done"] or False,
            )
            for step in object_list(row, "steps")
        ],
        solution=row.get("gold_path"),
        engine="scienceworld",
        scenario=scenario | {"simplifications": row.get("simplifications", "")},
    )


def read_calls(row: Row, trace_id: str) -> Trace:
    """Read steps of `call` and `response`: ground-truth calls that were run on real tools."""
    steps = [
        Transition(
            action=parse_call(step["call"], 0).action,
            observation=content_text(step["response"]),
        )
        for step in object_list(row, "steps")
    ]
    step_turns = [
        step["turn"] for step in object_list(row, "steps") if isinstance(step.get("turn"), int)
    ]
    return Trace(
        id=trace_id,
        instruction=row.get("instruction")
        or "\n".join(map(content_text, typed_field(row, "user_turns", list))),
        tools=openai_tools(row.get("tools")),
        state=row.get("initial_config"),
        dialogue=[
            Message(role="user", text=content_text(text), step=sum(t < turn for t in step_turns))
            for turn, text in enumerate(typed_field(row, "user_turns", list))
        ],
        steps=steps,
        solution=[step.action for step in steps if step.accepted],
    )


def read_api_bank(row: Row, trace_id: str) -> Trace:
    steps: list[Transition] = []
    dialogue: list[Message] = []
    for turn in object_list(row, "turns"):
        match typed_field(turn, "role", str).lower():
            case "api":
                action = call_text(turn["api_name"], turn["param_dict"])
                result = json.dumps(turn["result"], ensure_ascii=False)
                steps.append(Transition(action=action, observation=result))
            case "user":
                dialogue.append(Message(role="user", text=turn["text"], step=len(steps)))
            case "ai" if turn.get("text"):
                dialogue.append(Message(role="assistant", text=turn["text"], step=len(steps)))
    if not steps:
        raise LogError("the dialogue calls no API")
    tools = [
        tool | {"parameters": {"type": "object", "properties": tool.get("input_parameters", {})}}
        for tool in object_list(row, "tools")
    ]
    return Trace(
        id=trace_id,
        instruction="\n".join(message.text for message in dialogue if message.role == "user"),
        dialogue=dialogue,
        tools=openai_tools(tools),
        steps=steps,
        solution=[step.action for step in steps if step.accepted],
    )


def winning_actions(steps: list[Transition]) -> list[str] | None:
    """Return the actions that took effect, if the episode was won."""
    is_won = any(step.reward >= 1 for step in steps)
    return [step.action for step in steps if step.accepted] if is_won else None
