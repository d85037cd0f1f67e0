"""Repairs the syntax of a malformed tool call. It never invents an argument's value."""

import ast
import contextlib
import difflib
import json
import re
import warnings
from collections.abc import Iterable
from typing import Any

from maskworld.actions import MalformedCallError, decode_call, final_answer, find_call, quotes_call
from maskworld.aids._base import Aid, Model, Outcome, TextEnv

MIN_SIMILARITY = 0.85
MIN_MARGIN = 0.05
MAX_RENAMED_ARGUMENTS = 64
MAX_SYNTAX_CHARS = 4000
"""This limits the characters outside string literals, since Python's parser is slow on more."""

_CALL = re.compile(r"\{|(?<![\w.-])[\w.-]+\(")
_STRING_OR_BRACKET = re.compile(
    r""""[^"\\]*(?:\\.[^"\\]*)*"?|'[^'\\]*(?:\\.[^'\\]*)*'?|[()\[\]{}]""", re.DOTALL
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONSTANTS = {"true": True, "false": False, "null": None}
_TYPES = {"integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,)}
_REWRITE_PROMPT = (
    'Rewrite the attempted call as {"name": "TOOL", "arguments": {...}}. Invent no value. '
    "If it is no call, answer NONE."
)

_Call = tuple[str, dict[str, Any]]
_RawCall = tuple[str, list[Any], dict[str, Any]]
"""This holds a tool's name, its positional arguments and its named ones, as they were written."""


class CallRepair(Aid):
    """Repairs calls with Python syntax, unclosed brackets, misspelt names or numbers in quotes.

    A model is asked only where that fails. `info["repaired_action"]` is what was sent instead of
    the action, or None.
    """

    def __init__(self, env: TextEnv, *, model: Model | None = None) -> None:
        super().__init__(env, model)

    def step(self, action: str) -> Outcome:
        repaired = self._repaired(action) if self._tools and isinstance(action, str) else None
        observation, reward, terminated, truncated, info = self.env.step(repaired or action)
        return observation, reward, terminated, truncated, info | {"repaired_action": repaired}

    def _repaired(self, action: str) -> str | None:
        """Return the call as canonical JSON, or None if it already is or cannot be repaired."""
        if quotes_call(action):
            return None
        schemas = {
            tool["function"]["name"]: tool["function"].get("parameters", {}) for tool in self._tools
        }
        call = _match_to_schema(action, schemas)
        if call is None and self._model:
            call = _rewritten(self._model, action, schemas)
        if call is None:
            return None
        repaired = {"name": call[0], "arguments": call[1]}
        with contextlib.suppress(ValueError, RecursionError):
            if json.loads(action) == repaired:
                return None
        return json.dumps(repaired, ensure_ascii=False)


def _rewritten(model: Model, action: str, schemas: dict[str, Any]) -> _Call | None:
    """Ask the model to rewrite the call, and reject a rewrite that invents a value.

    The policy's reasoning is hidden from the model, as it may hold calls that the policy rejected.
    """
    if not (answer := final_answer(action)):
        return None
    usage = "\n".join(
        f"{name}({', '.join(schema.get('properties', {}))})" for name, schema in schemas.items()
    )
    call = _match_to_schema(model(f"{usage}\n\nAttempted call: {answer}", _REWRITE_PROMPT), schemas)
    written = answer.lower()
    if call and all(word.lower() in written for word in _words(call[1].values())):
        return call
    return None


def _match_to_schema(action: str, schemas: dict[str, Any]) -> _Call | None:
    """Parse the call, and fit its names and types to the closest tool. Return None on failure."""
    try:
        name, positional, named = _parse_leniently(action, schemas)
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        return None
    if not (tool := _closest(name, schemas)):
        return None
    fields = schemas[tool].get("properties", {})
    if len(positional) > len(fields):
        return None
    arguments = dict(zip(fields, positional, strict=False))
    unused = fields.keys() - arguments.keys() - named.keys()
    may_rename = len(named) <= MAX_RENAMED_ARGUMENTS
    for key, value in named.items():
        if may_rename and key not in fields and (meant := _closest(key, unused)):
            unused.remove(meant)
            key = meant
        arguments[key] = value
    return tool, {key: _typed(value, fields.get(key, {})) for key, value in arguments.items()}


def _parse_leniently(action: str, schemas: dict[str, Any]) -> _RawCall:
    """Parse the call in a format that worlds accept, or else as Python. Raise if both fail."""
    name, text = find_call(action, schemas)
    start = _CALL.search(text)
    is_python = name is None and start is not None and start[0] != "{"
    if not is_python:
        with contextlib.suppress(MalformedCallError):
            call = decode_call(name, text, schemas)
            return call.name, [], call.arguments
    if start is None or (name is not None and text[: start.start()].strip()):
        raise ValueError("there is no call")
    source = _balanced(text[start.start() :])
    return _parse_python(source) if name is None else (name, [], _object(source))


def _balanced(text: str) -> str:
    """Return the text up to the first bracket's match, adding any missing closing brackets.

    Raise `ValueError` if another call follows.
    """
    closers: list[str] = []
    end, string_chars = None, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token.start() - string_chars > MAX_SYNTAX_CHARS:
            break
        if token[0] in _CLOSERS:
            closers.append(_CLOSERS[token[0]])
        elif token[0] not in _CLOSERS.values():
            string_chars += len(token[0]) - 1
        elif closers:
            closers.pop()
            if not closers:
                end = token.end()
                break
    if (end or len(text)) - string_chars > MAX_SYNTAX_CHARS:
        raise ValueError("the call is too long to repair")
    if end is None:
        return text + "".join(reversed(closers))
    if _CALL.search(text, end):
        raise ValueError("another call follows")
    return text[:end]


def _parse_python(source: str) -> _RawCall:
    if not source.startswith("{"):
        name, _, rest = source.partition("(")
        if not isinstance(call := _expression(f"f({rest}"), ast.Call):
            raise ValueError("it is no call")
        named = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
        return name, list(map(_literal, call.args)), named
    found = _object(source)
    found = dict(found["function"] if isinstance(found.get("function"), dict) else found)
    name = found.pop(next((key for key in ("name", "tool", "function") if key in found), "name"))
    given = next(
        (found[k] for k in ("arguments", "parameters", "args", "input") if k in found), found
    )
    return str(name), [], dict(json.loads(given) if isinstance(given, str) else given)


def _object(source: str) -> dict[str, Any]:
    try:
        return dict(json.loads(source))
    except ValueError:
        return dict(_literal(_expression(source)))


def _expression(source: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode="eval").body


def _literal(node: Any) -> Any:
    """Convert a literal's AST to JSON data. A bare word, such as an unquoted key, is a string."""
    match node:
        case ast.Name(id=word):
            return _CONSTANTS.get(word, word)
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(k)): _literal(v) for k, v in zip(keys, values, strict=True)}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_literal, items))
    return json.loads(json.dumps(ast.literal_eval(node)))


def _closest(name: str, known: Iterable[str]) -> str | None:
    """Return the unambiguous fuzzy match. Prefixes must agree, so `unlock` never becomes `lock`."""
    if name in (known := list(known)):
        return name
    wanted = _normalized(name[:200].rpartition(".")[2])
    similarities = [
        (difflib.SequenceMatcher(None, wanted, _normalized(other)).ratio(), other)
        for other in known
        if _normalized(other)[:2] == wanted[:2]
    ]
    if not similarities:
        return None
    similarities.sort(reverse=True)
    best, closest = similarities[0]
    runner_up = similarities[1][0] if len(similarities) > 1 else 0.0
    return closest if best >= MIN_SIMILARITY and best - runner_up > MIN_MARGIN else None


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _typed(value: Any, schema: Any) -> Any:
    """Convert between a string and the type that the schema asks for, where that is possible."""
    kind = str(schema.get("type")) if isinstance(schema, dict) else ""
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if kind in _TYPES and isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            decoded = json.loads(value.lower() if kind == "boolean" else value)
            if type(decoded) in _TYPES[kind]:
                return decoded
    return value


def _words(values: Iterable[Any]) -> list[str]:
    return re.findall(r"\w+", json.dumps(list(values), ensure_ascii=False).replace("\\n", " "))
