"""Checks that a reader took every call in a row, and describes those that it left.

The search knows no format. It takes whatever looks like a call, so it also works on shapes that
have no reader. Replies need no search: one without a call is an error when replies are paired,
and one that was not read leaves its call unanswered.
"""

import functools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from maskworld_envs.traces.events import CALL_ID_KEYS, ToolCall
from maskworld_envs.traces.rows import (
    Row,
    decode_json,
    first_id,
    first_value,
    fold_key,
    result_text,
)
from maskworld_envs.traces.trace import Trace

UNANSWERED = "a call has no reply"
IN_TEXT = "a call is written in the assistant's text, in an unknown syntax"

# Keys are matched as `fold_key` leaves them. The first pattern that a key matches is its meaning.
_KEY_MEANINGS = {
    "id": "|".join(CALL_ID_KEYS),
    "name": "name",
    "tool": r"(tool|function|func|fn|api|action)(name)?",
    "arguments": r"(tool|function|call|action)?(arguments|args|parameters)|(tool|action)inputs?",
    "input": r"inputs?|params|kwargs",
    "reply": r"observation|(tool|function)(result|return|response|output)s?",
    "output": r"output|response|results?",
    # A grader's expected calls, a state and a fragment of a stream are not calls that were made.
    "other": r".*(truth|expected|gold|solution|reference|reward|criteria|target|rejected).*"
    r"|run(info|tasks)|task|answer|state|initialconfig|contentblockdelta",
}
_CALL_KIND = re.compile(r"((tool|function).?(call|use|invocation)s?|_call|executable_?code)$", re.I)
_REPLY_KIND = re.compile(r"tool|function|observation|.*(tool|call).?(result|output|return)", re.I)
_CALL_IN_TEXT = re.compile(
    r"\[TOOL_CALLS\]|<function=|<function_?call|<invoke |<\|python_tag\|>|<\|tool_call|<｜tool"  # noqa: RUF001
    r"|^Action Input:",
    re.MULTILINE,
)


class LoggedCall(NamedTuple):
    """A logged call counts as read if a trace has one of its marks, which identify it."""

    place: str
    marks: list[str | None]
    """These are its id, its name with its arguments, and its reply, as far as they are known."""


def find_calls(value: Any, path: str = "") -> Iterator[LoggedCall]:
    """Yield everything in a JSON value that looks like a call, also inside JSON text."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = decode_json(value)
    if isinstance(value, list):
        for item in value:
            yield from find_calls(item, f"{path}[]")
    elif isinstance(value, dict):
        yield from _calls_in_object(value, path)


def call_marks(call: ToolCall) -> list[str | None]:
    return [call.id, _content_mark(call.name, call.arguments)]


def left_out(
    logged: Iterable[LoggedCall], calls: Sequence[ToolCall], traces: Sequence[Trace]
) -> Counter[str]:
    """Count the calls that are no step of the traces, by cause. A reader parsed `calls`."""
    steps = [step for trace in traces for step in trace.steps]
    read = {mark for call in calls for mark in call_marks(call)}
    read |= {step.observation for step in steps}
    for step in steps:  # One step may hold several calls, one on each line.
        actions = step.action.split("\n")
        read |= {mark for call in find_calls(actions) for mark in call.marks}

    causes = Counter[str]()
    counted = set()
    for call in logged:
        marks = tuple(mark for mark in call.marks if mark is not None)
        if read.isdisjoint(marks) and marks not in counted:  # Logs repeat their history.
            counted.add(marks)
            causes[f"a call in {call.place} was not read"] += 1
    causes[UNANSWERED] = len(calls) - len(steps)
    said = (m.text for trace in traces for m in trace.dialogue if m.role == "assistant")
    causes[IN_TEXT] = sum(bool(_CALL_IN_TEXT.search(text)) for text in said)
    return +causes


def _calls_in_object(node: Row, path: str) -> Iterator[LoggedCall]:
    kind = str(first_value(node, "role", "from", "part_kind", "type"))
    fields = {_meaning(key): value for key, value in node.items() if value is not None}
    name = fields.get("tool", fields.get("name"))
    arguments = decode_json(fields.get("arguments", fields.get("input", {})))
    is_marked = any(map(_CALL_KIND.search, (kind, path.removesuffix("[]"))))
    if _is_definition(node, arguments) or (_REPLY_KIND.fullmatch(kind) and _is_reply(node, fields)):
        return
    if not path or not _is_call(fields, is_marked):  # A row's own columns may have any names.
        inner = [
            call
            for key, value in node.items()
            if isinstance(value, dict | list | str) and _meaning(key) not in ("reply", "other")
            for call in find_calls(value, f"{path}.{key}" if path else key)
        ]
        if inner or not path or not _CALL_KIND.search(kind):  # Else its type marks a call.
            yield from inner
            return
    # Many calls get the same reply, so it identifies only a call that has no arguments.
    reply = None if "arguments" in fields else fields.get("reply", fields.get("output"))
    marks = [first_id(fields, "id") or first_id(node, "id"), _content_mark(name, arguments)]
    yield LoggedCall(f"`{path}`", [*marks, result_text(reply) or None])


def _is_call(fields: Row, is_marked: bool) -> bool:
    """Return whether the fields are a call's.

    Many objects have a `name` and an `input`, so those keys count only beside a more specific one.
    """
    has_tool = isinstance(fields.get("tool"), str) and bool(fields["tool"])
    if "arguments" in fields:
        return has_tool or is_marked or "id" in fields or isinstance(fields.get("name"), str)
    if "input" in fields:
        return has_tool or is_marked or "id" in fields
    return (has_tool and bool(fields.keys() & {"reply", "output"})) or (
        is_marked and "name" in fields
    )


def _is_reply(node: Row, fields: Row) -> bool:
    """Tell a reply from a call, which may also have the type `function` or the role `tool`."""
    return node.get("type") != "function" and not fields.keys() & {"arguments", "input"}


def _is_definition(node: Row, arguments: Any) -> bool:
    is_schema = isinstance(arguments, dict) and isinstance(arguments.get("properties"), dict)
    return is_schema or ("description" in node and "parameters" in node)


@functools.lru_cache(4096)
def _meaning(key: str) -> str:
    folded = fold_key(key)
    return next((m for m, keys in _KEY_MEANINGS.items() if re.fullmatch(keys, folded)), "")


def _content_mark(name: Any, arguments: Any) -> str:
    return json.dumps([name, arguments], sort_keys=True)
