"""Reads records out of text replies with a `Label: value` line for each field."""

import re
from collections.abc import Sequence
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import Call
from maskworld_envs.tools.rendering.notations import BODY, HEADING, printed

_LINE = r"[^:\n]{1,40}: [^\n]*"
_BLOCK = rf"{_LINE}(?:\n{_LINE})+"
_REPLY = re.compile(rf"([^\n]{{1,200}}\n\n?)??({_BLOCK}(?:\n\n{_BLOCK})*)")
_INTEGER = re.compile(r"0|-?[1-9]\d{0,14}")


def read_labelled(calls: Sequence[Call]) -> None:
    """Replace each of one tool's labelled replies by the record or the list that it prints."""
    parsed = {call: found for call in calls if (found := _parse(call))}
    is_list = any(len(records) > 1 for _, records in parsed.values())
    has_heading = any(heading for heading, _ in parsed.values())
    for call, (heading, records) in parsed.items():
        body = records if is_list else records[0]
        call.reply = {HEADING: heading, BODY: body} if has_heading else body
        call.notation = "labelled"


def _parse(call: Call) -> tuple[str, list[dict[str, Any]]] | None:
    match = _REPLY.fullmatch(call.text) if call.notation == "text" else None
    if match is None or conventions.ERROR.search(call.text.partition(":")[0]):
        return None
    records = [dict(map(_field, block.split("\n"))) for block in match[2].split("\n\n")]
    return (match[1] or "", records) if printed(records, "labelled") == match[2] else None


def _field(line: str) -> tuple[str, Any]:
    label, _, value = line.partition(": ")
    return label, int(value) if _INTEGER.fullmatch(value) else value
