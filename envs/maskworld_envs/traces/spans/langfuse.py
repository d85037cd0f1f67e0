"""Reads Langfuse's traces, observations and scores: from its UI, its API or its blob storage."""

from typing import Any

from maskworld_envs.traces.rows import Row, as_list, as_number, decode_json, first_id, fold_keys
from maskworld_envs.traces.spans.attributes import Attributes
from maskworld_envs.traces.spans.conventions import describe_span
from maskworld_envs.traces.spans.span import REWARD_SCORES, Span, parse_time

_SPAN_KINDS = {"GENERATION": "LLM", "TOOL": "TOOL"}


def read_row(row: Row) -> list[Span]:
    """Return no spans if the row is not Langfuse's. Its keys have been through `fold_keys`."""
    match row:
        case {"trace": logged, "observations": observations} if isinstance(
            trace := decode_json(logged), dict
        ):
            scores = row.get("scores") or trace.get("scores")
            return _trace(fold_keys(trace | {"observations": observations, "scores": scores}))
        case {"traceid": _, "id": _, "type": str(), "starttime": _}:
            return [_observation(row)]
        case {"traceid": _, "id": _, "name": _, "source": _} if {"value", "datatype"} & row.keys():
            return [_score(row)]
        case {"id": _, "timestamp": _} if {"observations", "bookmarked", "htmlpath"} & row.keys():
            return _trace(row)
    return []


def _trace(trace: Row) -> list[Span]:
    trace_id = str(trace["id"])
    root = Span(trace_id, trace_id, start=parse_time(trace.get("timestamp")))
    request, response = _decode(trace.get("input")), _decode(trace.get("output"))
    match response:
        case {"messages": list()}:  # LangGraph returns the whole conversation.
            request, response = response, None
    kind = "CHAIN" if isinstance(request, str) else "LLM"
    _describe(root, trace | {"input": request, "output": response}, kind)

    spans = [root]
    for key, read in (("observations", _observation), ("scores", _score)):
        # A list of traces has only their ids here.
        items = (item for item in as_list(decode_json(trace.get(key))) if isinstance(item, dict))
        spans += [read({"traceid": trace_id} | fold_keys(item)) for item in items]
    return spans


def _observation(row: Row) -> Span:
    trace_id = str(row["traceid"])
    parent_id = first_id(row, "parentobservationid") or trace_id
    span = Span(trace_id, str(row["id"]), parent_id, parse_time(row.get("starttime")))
    _describe(span, row, _SPAN_KINDS.get(str(row.get("type")).upper()))
    return span


def _score(row: Row) -> Span:
    is_reward = str(row.get("name")).lower() in REWARD_SCORES
    reward = as_number(row.get("value")) if is_reward else None
    start = parse_time(row.get("timestamp"))
    return Span(str(row["traceid"]), str(row.get("id")), start=start, reward=reward)


def _describe(span: Span, row: Row, kind: str | None) -> None:
    """Fill in a span from a row, whose metadata holds its OpenTelemetry attributes."""
    match decode_json(row.get("metadata")):
        case {"attributes": logged} if isinstance(attributes := decode_json(logged), dict):
            pass
        case _:
            attributes = {}
    own = {
        "openinference.span.kind": kind,
        "input.value": _decode(row.get("input")),
        "output.value": row.get("output") if kind == "TOOL" else _decode(row.get("output")),
        "session.id": row.get("sessionid"),
    }
    attributes = attributes | {key: value for key, value in own.items() if value not in (None, "")}
    error = str(row.get("statusmessage", "")) if row.get("level") == "ERROR" else None
    describe_span(span, str(row.get("name", "")), Attributes(attributes), (), error)
    for name in REWARD_SCORES:  # A table's export has a column of values for each score.
        if values := as_list(decode_json(row.get(name))):
            span.reward = as_number(values[-1])


def _decode(value: Any) -> Any:
    """Exports hold inputs and outputs as JSON text, sometimes encoded twice."""
    return decode_json(decode_json(value))
