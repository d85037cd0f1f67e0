"""Reads maskworld's own formats: traces, and the transcripts of served episodes."""

from pydantic import BaseModel

from maskworld.wire import Transcript
from maskworld_envs.traces.formats.recordings import winning_actions
from maskworld_envs.traces.rows import LogError, Row, decode_json, normalize_row
from maskworld_envs.traces.trace import Trace, Transition

VERSION = 2

_ADDED_IN_VERSION_2 = {"dialogue", "brief", "ground_truth", "reward"}
# Users' own columns often have these names and another meaning, which their type gives away.
_AMBIGUOUS_KEYS = {"task": dict, "scenario": dict, "history": int, "version": int}


def read_trace(row: Row, trace_id: str, unknown_keys: set[str]) -> Trace:
    """Read a trace that a user may have written. Keys that it ignores go into `unknown_keys`."""

    def known_fields(fields: Row, model: type[BaseModel]) -> Row:
        unknown_keys.update(fields.keys() - model.model_fields.keys())
        return {k: v for k, v in fields.items() if k in model.model_fields and v is not None}

    if isinstance(version := row.get("version"), int) and version > VERSION:
        raise LogError(f"its format version is {version}; upgrade maskworld")
    fields = known_fields(row, Trace) | {"id": trace_id}
    if version != VERSION:  # In version 1, keys of these names were the user's own.
        for key in _ADDED_IN_VERSION_2 & row.keys():
            unknown_keys.add(key)
            fields.pop(key, None)
    if not row["steps"] and not fields.get("dialogue"):
        raise LogError("it has no steps")
    fields["steps"] = [known_fields(normalize_row(step), Transition) for step in row["steps"]]
    if "tools" in fields:
        fields["tools"] = decode_json(fields["tools"]) or []
    if isinstance(fields.get("group"), int):
        fields["group"] = str(fields["group"])
    for key, expected_type in _AMBIGUOUS_KEYS.items():
        if key in fields and not isinstance(fields[key], expected_type):
            unknown_keys.add(key)
            del fields[key]
    if fields.get("version") == 1:
        fields["version"] = VERSION
    return Trace.model_validate(fields)


def from_transcript(transcript: Transcript) -> Trace:
    steps = [
        Transition(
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
        solution=winning_actions(steps),
    )
