"""Parses the arguments and the replies of logged tool calls."""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.yaml_replies import is_plainly_yaml, yaml_value
from maskworld_envs.tools.entity import is_key_like
from maskworld_envs.tools.state import as_text
from maskworld_envs.traces.trace import Trace

Notation = Literal["json", "python", "yaml", "labelled", "text"]

SLOT = "\0"
"""This stands for a variable part of a text."""
_WITH_DIGIT = re.compile(r"((?<![\w#-])[\w#-]*\d(?:[\w#-]|[.:](?=\d))*)")
_ZERO_FRACTION = re.compile(r"(?<=\d)\.0(?= )")
_MAX_QUOTED_VALUES = 40


@dataclass(eq=False)
class Call:
    tool: str
    args: dict[str, Any]
    """These have no nulls, since a null means that an argument is absent."""
    action: str
    signature: str
    """This is the call in a canonical form, which is the same for equal calls."""
    task: str
    """This is equal in all the episodes of one task."""
    text: str
    reply: Any
    notation: Notation
    step: int
    """This is the call's index among the trace's steps."""
    error: str | None = None
    """If the call was refused, this is the message's template, which names the kind of error."""
    is_empty: bool = False
    """This is true if the reply is a sentence that stands for an empty list."""

    @cached_property
    def given(self) -> set[str]:
        """Return each value in the arguments, as text."""
        return texts_in(self.args)

    def template(self, text: str) -> str:
        """Return `text` with a slot for each argument, number and id in it."""
        return SLOT.join(split_text(text, sorted(self.given))[::2])


@dataclass(eq=False)
class ToolEpisode:
    trace: Trace
    calls: list[Call]

    @cached_property
    def task(self) -> str:
        return self.trace.fingerprint


@dataclass
class ToolLog:
    """This holds a tool's declaration, and every logged call to it."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)

    @cached_property
    def accepted(self) -> list[Call]:
        return [call for call in self.calls if call.error is None]

    @property
    def verb(self) -> conventions.Verb | None:
        return conventions.verb_of(self.name, self.description)

    @cached_property
    def properties(self) -> dict[str, dict[str, Any]]:
        """Return each argument's schema. Undeclared ones count if an accepted call has them."""
        declared = self.parameters.get("properties") or {}
        known = {name: s if isinstance(s, dict) else {} for name, s in declared.items()}
        return known | {n: {} for call in self.accepted for n in call.args if n not in known}

    @property
    def required(self) -> list[str]:
        names = self.parameters.get("required")
        return names if isinstance(names, list) else []

    @cached_property
    def only_argument(self) -> str | None:
        """Return the argument that says what to read, if every call gives one name and no more."""
        given = {name for call in self.accepted for name in call.args}
        names = [name for name in given if not conventions.is_credential(name)]
        if len(names) == 1 and all(is_key_like(call.args.get(names[0])) for call in self.accepted):
            return names[0]
        return None


def signature_of(tool: str, args: dict[str, Any]) -> str:
    given = {name: value for name, value in args.items() if value is not None}
    return json.dumps({"name": tool, "arguments": given}, sort_keys=True, ensure_ascii=False)


def calls_of(trace: Trace) -> Iterator[Call]:
    """Yield the steps that are tool calls. Only the errors that the log itself flags are marked."""
    task = trace.fingerprint
    for index, step in enumerate(trace.steps):
        match parse_reply(step.action)[0]:
            case {"name": str(tool), "arguments": dict(given)}:
                args = {name: value for name, value in given.items() if value is not None}
                reply, notation = parse_reply(step.observation)
                signature, text = signature_of(tool, args), step.observation
                call = Call(tool, args, step.action, signature, task, text, reply, notation, index)
                if step.valid is False:
                    call.error = call.template(call.text)
                yield call


def tool_logs(episodes: Sequence[ToolEpisode]) -> dict[str, ToolLog]:
    """Return the declared tools, and the undeclared ones that accepted a call."""
    tools: dict[str, ToolLog] = {}
    for episode in episodes:
        for declared in episode.trace.tools:
            function = declared.get("function", declared)
            if (name := function["name"]) not in tools:
                description, parameters = function.get("description"), function.get("parameters")
                tools[name] = ToolLog(name, description or "", parameters or {})
    for name, calls in by_tool(episodes).items():
        if name in tools or any(call.error is None for call in calls):
            tools.setdefault(name, ToolLog(name)).calls = calls
            _round_integers(tools[name])
    return tools


def _round_integers(tool: ToolLog) -> None:
    """Read 7.0 as 7 where the schema asks for an integer, as a served world does."""
    for name in (name for name, s in tool.properties.items() if s.get("type") == "integer"):
        for call in tool.calls:
            if isinstance(value := call.args.get(name), float) and value.is_integer():
                call.args[name] = int(value)


def by_tool(episodes: Sequence[ToolEpisode]) -> dict[str, list[Call]]:
    calls = defaultdict(list)
    for episode in episodes:
        for call in episode.calls:
            calls[call.tool].append(call)
    return calls


def parse_reply(text: str) -> tuple[Any, Notation]:
    """Read a reply as JSON, a Python literal or YAML. Anything else stays text."""
    try:
        return json.loads(text, parse_constant=lambda _: None), "json"
    except (ValueError, RecursionError):
        if not text.startswith(("{", "[")):
            return (yaml_value(text), "yaml") if is_plainly_yaml(text) else (text, "text")
    try:
        return json.loads(json.dumps(ast.literal_eval(text), allow_nan=False)), "python"
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text, "text"


def same_reply(ours: str, logged: str) -> bool:
    """Return whether two replies are equal as text, or as the values that they print.

    `10.0` equals `10` in a sentence as it does in a field.
    """
    if _ZERO_FRACTION.sub("", ours.strip()) == _ZERO_FRACTION.sub("", logged.strip()):
        return True
    return bool(parse_reply(ours)[0] == parse_reply(logged)[0])


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    elif value is not None:
        yield value


def texts_in(value: Any) -> set[str]:
    return {as_text(leaf) for leaf in leaves(value) if not isinstance(leaf, bool)}


def split_text(text: str, values: Sequence[str]) -> list[str]:
    """Split a text into fixed and variable parts in turn: `values`, numbers and ids vary."""
    present = sorted((v for v in values if len(v) > 1 and v in text), key=len, reverse=True)
    known = "|".join(map(re.escape, present[:_MAX_QUOTED_VALUES]))
    # A value is whole if no letter, digit or decimal part adjoins it.
    parts = re.split(rf"(?<![^\W_])({known})(?![^\W_]|\.\d)", text) if known else [text]
    return [
        piece
        for index, part in enumerate(parts)
        for piece in ([part] if index % 2 else _WITH_DIGIT.split(part))
    ]
