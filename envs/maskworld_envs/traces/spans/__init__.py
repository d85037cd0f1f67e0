"""Reads logs in which an episode is spread over many rows: spans, runs and API calls."""

from typing import Any

from maskworld_envs.traces.accounting import call_marks, find_calls
from maskworld_envs.traces.rows import Row, fold_keys
from maskworld_envs.traces.spans import api_calls, langfuse, langsmith, otel
from maskworld_envs.traces.spans.span import Span

_READERS = {
    "LangSmith": langsmith.read_row,
    "Langfuse": langfuse.read_row,
    "OpenTelemetry": otel.read_row,
}
# A row with one of these is an episode itself, even if it also has a trace id and a time.
_EPISODE_KEYS = ("messages", "traj", "conversations", "conversation", "steps", "turns")


def parse_spans(row: Any) -> tuple[str, list[Span]] | None:
    """Return the name of the row's format and its spans, or None if it is in no such format."""
    if not isinstance(row, dict) or not (parsed := _parse(row)):
        return None
    _, spans = parsed
    read = {mark for span in spans for call in span.calls for mark in call_marks(call)} - {None}
    spans[0].other_calls = [call for call in find_calls(row) if read.isdisjoint(call.marks)]
    return parsed


def _parse(row: Row) -> tuple[str, list[Span]] | None:
    if api_call := api_calls.read_api_call(row):
        format_name, span = api_call
        return format_name, [span]
    if any(map(row.get, _EPISODE_KEYS)):
        return None
    fields = fold_keys(row)
    return next(((name, spans) for name, read in _READERS.items() if (spans := read(fields))), None)
