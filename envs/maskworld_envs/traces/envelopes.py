"""Unwraps objects that hold many rows: an API's page, a results file, or an export of spans."""

import re
from collections.abc import Iterator
from typing import Any

from maskworld_envs.traces.formats.messages import chat_id, is_message
from maskworld_envs.traces.rows import MESSAGE_KEYS, Row, decode_json

_OTLP_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_OTLP_SCOPES = (
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "scopeLogs",
    "scope_logs",
)
_OTLP_ITEMS = ("spans", "logRecords", "log_records")
_COLLECTIONS = ("data", "rows", "results", "traces", "episodes", "trajectories", "chats", "runs")
_EPISODE_KEYS = {*MESSAGE_KEYS, "steps", "turns", "prompt", "role", "observations", "trajectory"}

ROWS_KEYS = (
    "simulations",
    "samples",
    "attempts",
    *_OTLP_ITEMS,
    *_OTLP_RESOURCES,
    *_OTLP_SCOPES,
    *_COLLECTIONS,
)
OTLP_ITEMS_PATH = re.compile(
    r"\.item\.".join(f"({'|'.join(keys)})" for keys in (_OTLP_RESOURCES, _OTLP_SCOPES, _OTLP_ITEMS))
)


def rows_key(value: Row) -> str | None:
    """Return the key of the list of rows, if this object is an envelope and not an episode."""
    if any(key.strip().lower() in _EPISODE_KEYS for key in value):
        return None
    return next((key for key in ROWS_KEYS if isinstance(decode_json(value.get(key)), list)), None)


def unwrap(value: Any) -> Iterator[Any]:
    """Yield the rows in an envelope, however deep. Anything else is a row itself."""
    match value:
        case dict() if key := rows_key(value):
            for row in decode_json(value[key]):
                if key == "simulations" and isinstance(row, dict):
                    yield row | {"run_info": value.get("info"), "run_tasks": value.get("tasks")}
                elif key == "samples" and isinstance(row, dict):
                    yield row | {"run_info": value.get("eval")}
                else:
                    yield from unwrap(row)
        case {"subagent_trajectories": list(subagents)}:  # ATIF
            yield value
            for subagent in subagents:
                yield from unwrap(subagent)
        case {"trace": dict(inner)} | {"result": dict(inner)} if len(value) == 1:  # Tempo, Jaeger
            yield from unwrap(inner)
        case {"events": [{"ingestionTime": _}, *_] as events}:  # CloudWatch
            yield from unwrap(events)
        case {"ingestionTime": _, "message": record}:
            yield from unwrap(record)
        case [_, *_] if not _is_chat(value):
            for item in value:
                yield from unwrap(item)
        case str() if isinstance(row := decode_json(value), dict | list):
            yield from unwrap(row)
        case _:
            yield value


def _is_chat(items: list[Any]) -> bool:
    return any(map(is_message, items)) and len(set(map(chat_id, items)) - {None}) <= 1
