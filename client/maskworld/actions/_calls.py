"""Parses tool calls as JSON, and in the formats of Qwen3, gpt-oss, Mistral, Llama and ReAct."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from maskworld.actions._cut_off import quotes_call
from maskworld.actions._labels import ACTION, LINE_START, OBSERVATION, OBSERVATION_LINE, label
from maskworld.actions._reasoning import final_answer, mask_values
from maskworld.actions._values import DECODER, Schema, typed_arguments

CALL_FORMAT = '{"name": "TOOL", "arguments": {...}}'
MAX_DEPTH = 32
MAX_CALLS = 64

_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_NAME = r"[\w.-]{1,200}+"
_GAP = r"[\s*`\"']{0,40}+"
_INPUT = label("action[ _]input")

_HEADERS = (  # Each names the tool, and ends where its arguments start.
    rf"<function=[\"']?({_NAME})[\"']?>",
    rf"\[TOOL_CALLS\]\s?({_NAME})\s?(?:\[CALL_ID\][\w-]{{0,64}})?(?:\[ARGS\]|(?=\{{))",
    rf"(?:\bto=functions\.|\Ato=)({_NAME})"
    r"(?:\s|<\|\w{1,12}\|>|commentary|analysis|json|code){0,12}?(?:<\|message\|>|(?=\{))",
    rf"{ACTION}{_GAP}({_NAME})(?:\(\))?{_GAP}{_INPUT}(?:{_GAP}(?:json\s{{0,4}})?(?=\{{))?",
)
_HEADER = re.compile(rf"(?=<f|\[T|to=|act)(?:{'|'.join(_HEADERS)})", re.I)
_CALL_MARKER = re.compile(
    rf"(?=<[ft]|\[T|to=|act|[.!?] |^)(?:{'|'.join(_HEADERS)}|<tool_call>|\[TOOL_CALLS\]"
    rf"|(?:{LINE_START}|[.!?] )(?:{ACTION}|{label('final answer')}))",
    re.I | re.M,
)
_THOUGHT_LINE = re.compile(rf"{LINE_START}{label('thought')}.*", re.I)
_BARE_NAME = re.compile(rf"{_GAP}({_NAME}){_GAP}(?=\{{|\Z)")
_JSON_START = re.compile(r"""(?:\[\s*)?\{\s*["']""")
_ANOTHER_CALL = re.compile(rf'{_HEADER.pattern}|\{{\s*"(?:name|function|type|action)"', re.I)
_PARAMETER = re.compile(r"""\s*<parameter=["']?([^<>"'\n]{1,200})["']?>(?:\r?\n)?""")
_PARAMETER_END = re.compile(r"</parameter>|(?=<parameter=)|\Z")
_FUNCTION_END = re.compile(r"\s*</(?:function|tool_call)>")


class MalformedCallError(ValueError):
    """A tool call could not be parsed. The message tells the policy what to write instead."""


class SeveralCallsError(MalformedCallError):
    """This is raised where one call is wanted. `parse_calls` may be able to read them."""

    def __init__(self) -> None:
        super().__init__("Send one tool call at a time.")


class ToolCall(NamedTuple):
    name: str
    arguments: dict[str, Any]

    def __str__(self) -> str:
        return json.dumps(self._asdict(), ensure_ascii=False)


def parse_call(
    action: str, schemas: Mapping[str, Schema] | None = None, *, strict: bool = False
) -> ToolCall:
    """Read one call. `schemas` are the tools' inputs, and `strict` allows only `CALL_FORMAT`."""
    if strict:
        if isinstance(found := _decode_whole(action), list) and len(found) > 1:
            raise SeveralCallsError
        return _json_call(found, strict=True)
    schemas = schemas or {}
    return decode_call(*find_call(action, schemas), schemas)


def parse_calls(action: str, schemas: Mapping[str, Schema], *, strict: bool) -> list[ToolCall]:
    """Read a JSON list of calls or, unless `strict`, calls that follow one another."""
    if strict:
        return _json_calls(_decode_whole(action), strict=True)
    calls, rest = _first_calls(*find_call(action, schemas), schemas)
    while len(calls) <= MAX_CALLS and (another := _next_call(rest)):
        if another.lastindex:
            name = _header_name(another, schemas)
            more, rest = _first_calls(name, rest[another.end() :], schemas)
        else:
            more, rest = _first_calls(None, rest[another.start() :], schemas)
        calls += more
    return _check_call_count(calls)


def decode_call(name: str | None, text: str, schemas: Mapping[str, Schema]) -> ToolCall:
    """Parse the name and text that `find_call` returned."""
    calls, rest = _first_calls(name, text, schemas)
    if len(calls) > 1 or _next_call(rest):
        raise SeveralCallsError
    return calls[0]


def _first_calls(
    name: str | None, text: str, schemas: Mapping[str, Schema]
) -> tuple[list[ToolCall], str]:
    """Return the first call or list of calls, and the text after it."""
    if name is None:
        start = _JSON_START.search(text)
        found, rest = _decode(text[start.start() :] if start else text)
        return _json_calls(found, strict=False), rest
    if _PARAMETER.match(text) or _FUNCTION_END.match(text):
        texts, rest = _xml_parameters(text)
        return [ToolCall(name, _checked(typed_arguments(texts, schemas.get(name, {}))))], rest
    if text.strip("`* \r\n").lower() in ("", "none", "null"):
        return [ToolCall(name, {})], ""
    found, rest = _decode(text.lstrip())
    return [_json_call({"name": name, "arguments": found}, strict=False)], rest


def _next_call(rest: str) -> re.Match[str] | None:
    """Find where another call starts, unless an imagined observation comes first."""
    another = _ANOTHER_CALL.search(rest)
    return None if another is None or OBSERVATION.search(rest, 0, another.start()) else another


def find_call(action: str, schemas: Mapping[str, Schema]) -> tuple[str | None, str]:
    """Locate the call, as `(tool name, text from its arguments on)`.

    Where the name is inside the JSON, it returns `(None, text that holds the call)`. Reasoning is
    dropped, and so is everything from the first observation that the policy hallucinated.
    """
    if quotes_call(action):
        raise MalformedCallError("The reply stops in mid-sentence. End it with the tool call.")
    text = final_answer(action)
    masked = mask_values(text)
    marker = _CALL_MARKER.search(masked)
    if marker is None and (thought := _THOUGHT_LINE.match(masked)):
        text, masked = text[thought.end() :], masked[thought.end() :]
    json_start = _JSON_START.search(masked)
    first = min((found.start() for found in (marker, json_start) if found), default=0)
    hallucinated = OBSERVATION_LINE.search(masked, first)
    end = hallucinated.start() if hallucinated else len(text)
    if marker is None or marker.start() >= end:
        return _after_bare_name(text[:end], schemas)
    if first < marker.start() and not _is_mention(masked[: marker.start()], first):
        return _after_bare_name(text[:end], schemas)

    header = _HEADER.search(masked, marker.start(), end)
    if header and not _JSON_START.search(masked, marker.start(), header.start()):
        return _header_name(header, schemas), text[header.end() : end]
    return _after_bare_name(text[marker.end() : end], schemas)


def _header_name(header: re.Match[str], schemas: Mapping[str, Schema]) -> str:
    """Return the tool's name, without the Harmony words that join it if tokens are stripped."""
    name = header[header.lastindex or 0]
    stripped = name.removesuffix("json").removesuffix("commentary")
    return stripped if name not in schemas and stripped in schemas else name


def _is_mention(preamble: str, start: int) -> bool:
    """Return whether JSON that comes before a call marker is only part of a sentence."""
    starts_line = preamble[:start].rpartition("\n")[2].strip() in ("", "```", "```json")
    is_answered = OBSERVATION.search(preamble[start:].rpartition("\n")[2])
    return not starts_line and not is_answered


def _after_bare_name(text: str, schemas: Mapping[str, Schema]) -> tuple[str | None, str]:
    """Split off a leading tool name, which is how Mistral's call looks without special tokens."""
    if (bare := _BARE_NAME.match(text)) and (name := bare[1]) in schemas:
        arguments = text[bare.end() :]
        if not re.match(rf'\{{\s*"name"\s*:\s*"{re.escape(name)}"', arguments):
            return name, arguments
    return None, text


def _xml_parameters(text: str) -> tuple[dict[str, str], str]:
    """Return Qwen3's `<parameter=NAME>` values, and the text after the call."""
    values, at = {}, 0
    while parameter := _PARAMETER.match(text, at):
        end = _PARAMETER_END.search(text, parameter.end())
        assert end is not None
        value, at = text[parameter.end() : end.start()], end.end()
        if not end[0]:  # The model left out `</parameter>`.
            value = value.partition("</function>")[0]
            at = parameter.end() + len(value)
        values[parameter[1].strip()] = value.removesuffix("\n").removesuffix("\r")
    if not (closing := _FUNCTION_END.match(text, at)):
        raise MalformedCallError(f"The call lacks its `</function>`. Write {CALL_FORMAT}")
    return values, text[closing.end() :]


def _json_call(found: Any, *, strict: bool) -> ToolCall:
    """Convert a decoded JSON object into a call."""
    if not isinstance(found, dict) or not isinstance(found.get("name"), str):
        raise MalformedCallError(f"The call has no tool name. Write {CALL_FORMAT}")
    keys = ("arguments",) if strict else _ARGUMENT_KEYS
    arguments = next((found[key] for key in keys if found.get(key) is not None), None)
    if isinstance(arguments, str) and not strict:  # OpenAI sends them as a string.
        arguments = _decode_whole(arguments.strip() or "{}")
    if arguments is None and set(found) <= {"name", "id", "type", *keys}:
        arguments = {}
    if not isinstance(arguments, dict):
        raise MalformedCallError(f"`arguments` must be an object. Write {CALL_FORMAT}")
    return ToolCall(found["name"], arguments)


def _json_calls(found: Any, *, strict: bool) -> list[ToolCall]:
    found = found if strict else _unwrapped(found)
    listed = _check_call_count(found) if isinstance(found, list) and found else [found]
    return [_json_call(one if strict else _unwrapped(one), strict=strict) for one in listed]


def _check_call_count(calls: list[Any]) -> list[Any]:
    if len(calls) > MAX_CALLS:
        raise MalformedCallError(f"Send at most {MAX_CALLS} tool calls at a time.")
    return calls


def _unwrapped(found: Any) -> Any:
    """Strip the wrappers that OpenAI's and LangChain's formats put around a call."""
    match found:
        case [only] | {"tool_calls": only} | {"function": dict(only)}:
            return _unwrapped(only)
        case {"action": name, "action_input": arguments} if "name" not in found:
            return {"name": name, "arguments": arguments}
    return found


def _decode(text: str) -> tuple[Any, str]:
    """Return the JSON value that the text starts with, and the rest."""
    try:
        value, end = DECODER.raw_decode(text)
    except (ValueError, RecursionError) as error:
        raise _not_json(error) from None
    return _checked(value), text[end:]


def _decode_whole(text: str) -> Any:
    try:
        value = DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise _not_json(error) from None
    return _checked(value)


def _checked(value: Any) -> Any:
    """Reject values that are nested too deeply, or are not valid Unicode."""
    try:
        level = [value]
        for _ in range(MAX_DEPTH):
            level = [
                child
                for node in level
                if isinstance(node, dict | list)
                for child in (node.values() if isinstance(node, dict) else node)
            ]
        if any(isinstance(node, dict | list) for node in level):
            raise RecursionError
        json.dumps(value, ensure_ascii=False).encode()  # This fails on half a surrogate pair.
    except (ValueError, RecursionError) as error:
        raise _not_json(error) from None
    return value


def _not_json(error: Exception) -> MalformedCallError:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
    return MalformedCallError(f"Not valid JSON: {cause}. Write {CALL_FORMAT}")
