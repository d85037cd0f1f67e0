"""Detects the format of a log's row, and hands the row to that format's reader."""

from typing import Any

from maskworld.wire import Transcript
from maskworld_envs.traces.chat import Chat
from maskworld_envs.traces.formats import (
    atif,
    chats,
    harnesses,
    native,
    predictions,
    recordings,
    tau2,
)
from maskworld_envs.traces.formats.native import from_transcript as from_transcript
from maskworld_envs.traces.rows import LogError, decode_json, normalize_row
from maskworld_envs.traces.trace import Trace

MAX_KEYS_SHOWN = 8
OWN_FORMATS = ("maskworld trace", "maskworld transcript")


class UnknownFormatError(LogError):
    pass


def parse_row(row: Any, default_id: str, unknown_keys: set[str]) -> tuple[str, Chat | Trace]:
    """Name the row's format and read it. The keys that a trace ignores go into `unknown_keys`."""
    row = normalize_row({"messages": row} if isinstance(row, list) else row)
    trace_id = str(row.get("id") or default_id)
    row |= {key: decode_json(row[key]) for key in ("steps", "trajectory") if key in row}
    chat = chats.as_chat(row)
    # Any single key may be a user's own column, so each format is known by several, or by shape.
    match row:
        case {"episode_id": _, "world": _, "grounding": _, "steps": list()}:
            return "maskworld transcript", from_transcript(Transcript.model_validate(row))
        case {"game": _, "initial_observation": _, "steps": list()}:
            return "ALFWorld", recordings.read_alfworld(row, trace_id)
        case {"task_name": _, "initial_look": _, "steps": list()}:
            return "ScienceWorld", recordings.read_scienceworld(row, trace_id)
        case {"steps": [{"call": dict()} as first, *_]} if "observation" not in first:
            return "recorded calls", recordings.read_calls(row, trace_id)
        case {"steps": [{"source": _, "step_id": _}, *_] as steps} if not _has_actions(steps):
            return "ATIF", atif.read_trajectory(row, trace_id)
        case {"steps": list(steps)} if not (chat and chat["messages"]) or _has_actions(steps):
            return "maskworld trace", native.read_trace(row, trace_id, unknown_keys)
        case {"task_id": _, "termination_reason": _} if "reward" not in row and (
            "reward_info" in row or "start_time" in row
        ):
            return "tau2 results", tau2.read_simulation(row, trace_id)
        case {"id": _, "epoch": _, "target": _, "messages": _}:
            return "Inspect", harnesses.read_inspect_sample(row)
        case {"suite_name": _, "user_task_id": _, "messages": _}:
            return "AgentDojo", harnesses.read_agentdojo_run(row, trace_id)
        case {"trajectory": [{"action": _, "observation": _}, *_]} if row.keys() & {
            "history",
            "environment",
        }:
            return "SWE-agent", harnesses.read_swe_agent_run(row, trace_id)
        case _ if chat:
            return chats.chat_format(chat), chats.read_chat(chat, trace_id, unknown_keys)
        case {"turns": list()}:
            return "API-Bank", recordings.read_api_bank(row, trace_id)
        case {"prompt": _, "response": _}:
            return "AgentWorldBench", predictions.read_agentworld(row, trace_id)
        case {"steps": _}:
            raise LogError("its `steps` is no list")
        case _ if chat := chats.as_chat_under_any_key(row):
            return chats.chat_format(chat), chats.read_chat(chat, trace_id, unknown_keys)
    keys = ", ".join(list(row)[:MAX_KEYS_SHOWN]) or "(none)"
    raise UnknownFormatError(f"no known format has the keys {keys}")


def _has_actions(steps: list[Any]) -> bool:
    return bool(steps) and isinstance(steps[0], dict) and "action" in normalize_row(steps[0])
