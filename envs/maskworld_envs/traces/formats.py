"""Turns one row of a log, in any of the formats that people have, into a trace."""

import json
import re
from collections.abc import Iterator
from typing import Any

from maskworld.wire import Transcript
from maskworld_envs.tools.formats import definitions_in
from maskworld_envs.traces.trace import Step, Trace, call_text

Row = dict[str, Any]

_FENCED = re.compile(r"```\w*\n(.*?)\n?```", re.DOTALL)
_WRAPPERS = re.compile(
    r"<think>.*?</think>|</?tool_response>|\*\*Environment Observation:\*\*", re.S
)


def trace_in(row: Any, name: str) -> Trace:
    """`name` is the id of a row that has none. Raises what a malformed row happens to raise."""
    row = _folded({"messages": row} if isinstance(row, list) else row)
    name = str(row.get("id") or name)
    match row:
        case {"episode_id": _}:
            return from_transcript(Transcript.model_validate(row))
        case {"version": int(version), "steps": _} if version > 1:
            raise ValueError(f"its format version is {version}; upgrade maskworld")
        case {"game": _, "steps": _}:
            return _alfworld(row, name)
        case {"task_name": _, "steps": _}:
            return _scienceworld(row, name)
        case {"steps": [{"call": _}, *_]}:
            return _calls(row, name)
        case {"steps": []}:
            raise ValueError("it has no steps")
        case {"steps": _}:
            return Trace.model_validate(row | {"id": name})
        case {"turns": _}:
            return _api_bank(row, name)
        case {"prompt": _, "response": _}:
            return _agentworld(row, name)
        case {"messages": list(messages)} | {"traj": list(messages)}:
            return _chat(row, list(map(_folded, messages)), name)
    raise ValueError(f"no known format has the keys {', '.join(list(row)[:8]) or '(none)'}")


def from_transcript(transcript: Transcript) -> Trace:
    steps = [
        Step(
            action=step.action,
            observation=step.observation,
            valid=step.info["valid"],
            reward=float(step.info["success"]),
            done=step.terminated,
            admissible_commands=step.info.get("admissible_commands"),
        )
        for step in transcript.steps
    ]
    return Trace(
        id=transcript.episode_id,
        group=f"{transcript.world}/{transcript.task_id}",
        instruction=transcript.instruction,
        tools=transcript.info.get("tools", []),
        observation=transcript.observation,
        steps=steps,
        solution=_winning(steps),
    )


def openai_tools(definitions: Any) -> list[dict[str, Any]]:
    """With the reply's schema under `response`, where one is declared."""
    return [
        {
            "type": "function",
            "function": {"name": name, "description": description, "parameters": inputs}
            | ({"response": output} if output else {}),
        }
        for name, description, inputs, output in (
            definitions_in(definitions) if definitions else ()
        )
    ]


def _folded(row: Any) -> Row:
    if not isinstance(row, dict):
        raise ValueError(f"{json.dumps(row)[:40]} is no JSON object")
    return {key.strip().lower(): value for key, value in row.items()}


def _winning(steps: list[Step]) -> list[str] | None:
    won = any(step.reward >= 1 for step in steps)
    return [step.action for step in steps if step.accepted] if won else None


def _alfworld(row: Row, name: str) -> Trace:
    steps = [
        Step(
            action=step["action"],
            observation=step["observation"],
            valid=step["observation"] != "Nothing happens.",
            reward=float(step.get("won", False)),
            done=step.get("won", False),
            admissible_commands=step.get("admissible"),
        )
        for step in row["steps"]
    ]
    return Trace(
        id=name,
        group=row["game"],
        instruction=row["initial_observation"].rpartition("Your task is to: ")[2],
        observation=row["initial_observation"],
        steps=steps,
        solution=_winning(steps),
        engine="alfworld",
        scenario={"game": row["game"]},
    )


def _scienceworld(row: Row, name: str) -> Trace:
    scenario = {"task": row["task_name"], "variation": row["variation"]}
    return Trace(
        id=name,
        group="{task}/{variation}".format(**scenario),
        instruction=row["task"],
        observation=row["initial_observation"],
        state={"look": row["initial_look"], "inventory": row["initial_inventory"]},
        steps=[
            Step(
                action=step["action"],
                observation=step["observation"],
                state={"look": step["look"], "inventory": step["inventory"]},
                reward=float(step["score"] >= 100),
                done=step["done"],
            )
            for step in row["steps"]
        ],
        solution=row.get("gold_path"),
        engine="scienceworld",
        scenario=scenario | {"simplifications": row.get("simplifications", "")},
    )


def _calls(row: Row, name: str) -> Trace:
    """BFCL's and tau-bench's ground truth."""
    steps = [
        Step(action=call_text(**step["call"]), observation=_text(step["response"]))
        for step in row["steps"]
    ]
    return Trace(
        id=name,
        instruction=row.get("instruction") or "\n".join(map(_text, row.get("user_turns", ()))),
        tools=openai_tools(row.get("tools")),
        state=row.get("initial_config"),
        steps=steps,
        solution=[step.action for step in steps if step.accepted],
    )


def _api_bank(row: Row, name: str) -> Trace:
    turns = [(turn["role"].lower(), turn) for turn in row["turns"]]
    steps = [
        Step(
            action=call_text(turn["api_name"], turn["param_dict"]),
            observation=json.dumps(turn["result"], ensure_ascii=False),
        )
        for role, turn in turns
        if role == "api"
    ]
    if not steps:
        raise ValueError("the dialogue calls no API")
    tools = [
        tool | {"parameters": {"type": "object", "properties": tool.get("input_parameters", {})}}
        for tool in row.get("tools", ())
    ]
    return Trace(
        id=name,
        instruction="\n".join(turn["text"] for role, turn in turns if role == "user"),
        tools=openai_tools(tools),
        steps=steps,
        solution=[step.action for step in steps if step.accepted],
    )


def _agentworld(row: Row, name: str) -> Trace:
    """Only the turn `turn_idx` is scored. Those before it are its history."""
    prompts, replies = ([t] if isinstance(t, str) else t for t in (row["prompt"], row["response"]))
    turn = row.get("turn_idx", len(prompts))
    if not 1 <= turn <= min(len(prompts), len(replies)):
        raise ValueError(f"it has no turn {turn}")
    steps = []
    for prompt, reply in zip(prompts[:turn], replies, strict=False):
        action = prompt.rpartition("**Action:**")[2].strip()
        fenced = _FENCED.fullmatch(action)
        steps.append(Step(action=fenced[1] if fenced else action, observation=_unwrapped(reply)))
    return Trace(
        id=f"{name}/{turn}",
        group=f"{row.get('task')}/{row.get('id', prompts[0])}",
        rules=row.get("system_str", ""),
        steps=steps,
        history=turn - 1,
    )


def _chat(row: Row, messages: list[Row], name: str) -> Trace:
    def said(*roles: str) -> list[str]:
        return [_text(m.get("content")) for m in messages if m["role"].lower() in roles]

    rules = "\n\n".join(said("system", "developer"))
    if steps := list(_answered_calls(messages)):
        return Trace(
            id=name,
            group=f"task/{row['task_id']}" if "task_id" in row else None,
            instruction="\n".join(said("user")),
            rules=rules,
            tools=openai_tools(row.get("tools") or row.get("functions")),
            steps=steps,
            solution=[s.action for s in steps if s.accepted] if row.get("reward", 1) else None,
        )
    if row.get("tools") or len(said("user")) != 1 or len(said("assistant")) != 1:
        raise ValueError("the chat has no tool call with a reply")
    return _prediction(rules, *said("user"), *said("assistant"), name=name)


def _answered_calls(messages: list[Row]) -> Iterator[Step]:
    waiting: list[tuple[Any, Row]] = []
    for message in messages:
        if message["role"].lower() in ("tool", "function"):
            if not waiting:
                raise ValueError("a tool's reply follows no call")
            ids = [call_id for call_id, _ in waiting]
            answered = message.get("tool_call_id")
            _, call = waiting.pop(ids.index(answered) if answered in ids else 0)
            action = call_text(call["name"], _arguments(call.get("arguments")))
            yield Step(action=action, observation=_text(message.get("content")))
        elif calls := message.get("tool_calls"):
            waiting = [(call.get("id"), call.get("function", call)) for call in calls]
        elif call := message.get("function_call", {}):
            waiting = [(None, call)]


def _arguments(given: Any) -> Any:
    try:
        return json.loads(given or "{}") if isinstance(given, str | None) else given
    except ValueError:  # The agent's mistake, which the tool's reply then shows.
        return given


def _prediction(system: str, question: str, reply: str, *, name: str) -> Trace:
    """A world model's training row: the state in the prompt, an action, and its observation."""
    preamble, *rest = re.split(r"^## (.+)\n", system.partition("PREDICTION TARGET:")[0], flags=re.M)
    sections = {
        key.strip().upper(): text.strip() for key, text in zip(*[iter(rest)] * 2, strict=True)
    }
    history, _, action = f"\n{question}".rpartition("\nAction: ")
    state = {
        "state": sections.pop("ENVIRONMENT STATE", ""),
        "history": history.strip().removeprefix("State:").strip(),
    }
    return Trace(
        id=name,
        instruction=sections.pop("TASK CONTEXT", ""),
        rules="\n\n".join(filter(None, (preamble.strip(), *sections.values()))),
        state={key: text for key, text in state.items() if text} or None,
        steps=[Step(action=action.strip(), observation=_unwrapped(reply))],
    )


def _unwrapped(reply: str) -> str:
    return _WRAPPERS.sub("", reply).strip()


def _text(content: Any) -> str:
    """A message's content is a string, a list of parts, or nothing."""
    match content:
        case str() | None:
            return content or ""
        case {"type": "text", "text": str(text)}:
            return text
        case [str() | {"type": "text"}, *_]:
            return "\n".join(map(_text, content))
    return json.dumps(content, ensure_ascii=False)
