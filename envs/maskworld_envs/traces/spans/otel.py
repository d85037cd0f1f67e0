"""Reads OpenTelemetry's spans and log records: OTLP JSON, Jaeger, Zipkin, Phoenix or the SDK's."""

from typing import Any

from maskworld_envs.traces.rows import (
    LogError,
    Row,
    as_list,
    as_object,
    decode_json,
    first_id,
    first_value,
    object_list,
)
from maskworld_envs.traces.spans.attributes import Attributes
from maskworld_envs.traces.spans.conventions import describe_span
from maskworld_envs.traces.spans.span import Span, parse_time

_ERROR_CODES = (2, "STATUS_CODE_ERROR", "ERROR", "Error")
_RECORD_TIMES = ("timeunixnano", "observedtimeunixnano", "observedtimestamp")


def read_row(row: Row) -> list[Span]:
    """Return no spans if the row is not OpenTelemetry's. Its keys have been through `fold_keys`."""
    if row.keys() & _RECORD_TIMES or {"body", "spanid", "timestamp"} <= row.keys():
        return [_log_record(row)]
    if isinstance(context := decode_json(row.get("context")), dict):
        row = row | {"traceid": context.get("trace_id"), "spanid": context.get("span_id")}
    trace_id = first_id(row, "traceid", "context.traceid")
    span_id = first_id(row, "spanid", "context.spanid", "id")
    start = first_value(row, "starttimeunixnano", "starttime", "timestamp")
    if trace_id is None or span_id is None or start is None or "input" in row:
        return []

    attributes = _as_dict(first_value(row, "attributes", "spanattributes", "tags"))
    if "spankind" in row:  # Phoenix moves it out of the attributes.
        attributes.setdefault("openinference.span.kind", row["spankind"])
    for column, value in row.items():  # A data frame has a column for each attribute.
        if column.startswith("attributes."):
            attributes[column.removeprefix("attributes.")] = value
    parents = (reference.get("spanID") for reference in object_list(row, "references"))
    parent_id = first_id(row, "parentspanid", "parentid") or next(parents, None)
    span = Span(trace_id, span_id, parent_id, parse_time(start))
    name = str(first_value(row, "name", "operationname", "spanname") or "")
    describe_span(span, name, Attributes(attributes), _events(row), _error(row, attributes))
    return [span]


def _log_record(row: Row) -> Span:
    attributes = _as_dict(first_value(row, "attributes", "logattributes"))
    name = str(row.get("eventname") or attributes.get("event.name"))
    if not name.startswith("gen_ai."):
        raise LogError("it is a log record, but no GenAI event")
    trace_id, span_id = first_id(row, "traceid") or "", first_id(row, "spanid") or ""
    if not span_id.strip("0x"):
        raise LogError("its event belongs to no span; was tracing on?")
    match body := decode_json(row.get("body")):
        case {"kvlistValue": _} | {"kvlist_value": _} | {"stringValue": _} | {"string_value": _}:
            body = decode_json(_plain_value(body))
    fields = attributes | body if isinstance(body, dict) else attributes
    times = (parse_time(row.get(key)) for key in ("timestamp", *_RECORD_TIMES))
    record = Span(trace_id, span_id, start=next(filter(None, times), 0), log_record=(name, fields))
    record.session_id = first_id(attributes, "gen_ai.conversation.id", "session.id")
    return record


def _events(row: Row) -> list[tuple[str, Row]]:
    events = []
    for event in object_list(row, "events") or object_list(row, "logs"):
        attributes = _as_dict(first_value(event, "attributes", "fields"))
        events.append((str(event.get("name") or attributes.get("event")), attributes))
    return events


def _error(row: Row, attributes: Row) -> str | None:
    """Return the message of a span that failed, which may be empty."""
    status = decode_json(row.get("status"))
    status = status if isinstance(status, dict) else {}
    code = first_value(status, "code", "status_code") or row.get("statuscode")
    if (code or attributes.get("otel.status_code")) not in _ERROR_CODES:
        return None
    message = first_value(status, "message", "description") or row.get("statusmessage")
    return str(message or attributes.get("otel.status_description") or "")


def _as_dict(attributes: Any) -> Row:
    attributes = decode_json(attributes) or {}
    if isinstance(attributes, dict):
        return dict(attributes)
    pairs = map(as_object, as_list(attributes))
    return {str(pair["key"]): _plain_value(pair.get("value")) for pair in pairs}


def _plain_value(value: Any) -> Any:
    """Unwrap OTLP's `AnyValue`, such as {"stringValue": "a"}. Jaeger's values are plain already."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(((k, v) for k, v in value.items() if v is not None), ("", None))
    match kind.lower().replace("_", ""), inner:
        case "intvalue", str():
            return decode_json(inner)
        case "arrayvalue", dict():
            return [_plain_value(item) for item in as_list(inner.get("values"))]
        case "kvlistvalue", dict():
            return _as_dict(inner.get("values"))
    return inner
