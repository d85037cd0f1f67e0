"""Groups spans by conversation, on disk, since an export lists them in any order."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from pydantic import TypeAdapter

from maskworld_envs.traces.rows import UNSTORABLE, LogError
from maskworld_envs.traces.spans.attributes import Attributes
from maskworld_envs.traces.spans.conventions import describe_span
from maskworld_envs.traces.spans.span import ModelCall, Span

_SPAN = TypeAdapter(Span)


class Origin(NamedTuple):
    format: str
    path: str


class SpanStore:
    """This groups spans into conversations: sessions, chains of responses, or single traces."""

    def __init__(self) -> None:
        self.has_rewards = False
        self._origins: dict[str, Origin] = {}
        self._sessions: dict[str, str] = {}
        self._previous: dict[str, str] = {}
        self._database = sqlite3.connect("")  # A temporary file, which SQLite deletes.
        self._database.execute("CREATE TABLE spans (trace_id TEXT, span BLOB)")
        self._database.execute("CREATE INDEX by_trace ON spans (trace_id)")

    def close(self) -> None:
        self._database.close()

    def add(self, spans: list[Span], origin: Origin) -> None:
        for span in spans:
            self._add(span, origin)

    def _add(self, span: Span, origin: Origin) -> None:
        try:
            stored = _SPAN.dump_json(span, warnings=False)
        except ValueError:
            raise LogError(UNSTORABLE) from None
        self._database.execute("INSERT INTO spans VALUES (?, ?)", (span.trace_id, stored))
        self._origins.setdefault(span.trace_id, origin)
        if span.session_id:
            self._sessions.setdefault(span.trace_id, span.session_id)
        if span.previous_trace_id:
            self._previous[span.trace_id] = span.previous_trace_id
        self.has_rewards |= span.reward is not None

    def conversations(self) -> Iterator[tuple[Origin, list[str]]]:
        """Yield where each conversation was first seen, and the ids of its traces."""
        traces: defaultdict[str, list[str]] = defaultdict(list)
        for trace_id in self._origins:
            first = self._first_of_chain(trace_id)
            traces[self._sessions.get(first, first)].append(trace_id)
        return ((self._origins[trace_ids[0]], trace_ids) for trace_ids in traces.values())

    def load(self, trace_ids: list[str]) -> list[Span]:
        """Return these traces' spans by start time. One that was exported twice counts once."""
        query = "SELECT span FROM spans WHERE trace_id = ? ORDER BY rowid"
        rows = (row for trace_id in trace_ids for row in self._database.execute(query, [trace_id]))
        spans: dict[tuple[str, str], Span] = {}
        records: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
        for stored in dict.fromkeys(stored for (stored,) in rows):
            span = _SPAN.validate_json(stored)
            if span.log_record:
                records[span.trace_id, span.id].append(span)
            else:
                spans[span.trace_id, span.id] = span
        for key, own in records.items():
            spans[key] = _with_log_records(spans.get(key), own)
        return sorted(spans.values(), key=lambda span: span.start)

    def _first_of_chain(self, trace_id: str) -> str:
        seen = set()
        while trace_id in self._previous and trace_id not in seen:
            seen.add(trace_id)
            trace_id = self._previous[trace_id]
        return trace_id


def _with_log_records(span: Span | None, records: list[Span]) -> Span:
    """Read a span's log records as its events. The span itself need not have been exported."""
    records.sort(key=lambda record: record.start)
    first = records[0]
    described = Span(first.trace_id, first.id, start=first.start)
    events = [record.log_record for record in records if record.log_record]
    describe_span(described, "", Attributes({}), events, None)
    span = span or described
    if call := described.model_call:
        own = span.model_call or ModelCall([], [])
        span.model_call = replace(
            own,
            inputs=own.inputs or call.inputs,
            outputs=own.outputs or call.outputs,
            system_prompt=own.system_prompt or call.system_prompt,
            tools=own.tools or call.tools,
        )
    span.other_calls += [call for record in records for call in record.other_calls]
    return span
