"""Mends a tool call's form. It never supplies a value."""

import ast
import contextlib
import difflib
import json
import re
import warnings
from collections.abc import Iterable
from typing import Any

from maskworld.aids._model import Aid, Model, Outcome, TextEnv

_CALL = re.compile(r"\{|[\w.-]+\(")
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_CONSTANTS = {"true": True, "false": False, "null": None}
_TYPES = {"integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,)}
_REQUEST = (
    'Rewrite the attempted call as {"name": "TOOL", "arguments": {...}}. Invent no value. '
    "If it is no call, answer NONE."
)

_Call = tuple[str, dict[str, Any]]


class CallRepair(Aid):
    """Reads Python's syntax, unclosed brackets, near-miss names and numbers in quotes.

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
        schemas = {
            tool["function"]["name"]: tool["function"].get("parameters", {}).get("properties", {})
            for tool in self._tools
        }
        call = _read(action, schemas)
        if call is None and self._model:
            usage = "\n".join(f"{name}({', '.join(fields)})" for name, fields in schemas.items())
            call = _read(self._model(f"{usage}\n\nAttempted call: {action}", _REQUEST), schemas)
            if call and not all(
                word.lower() in action.lower() for word in _words(call[1].values())
            ):
                return None
        if call is None:
            return None
        mended = {"name": call[0], "arguments": call[1]}
        with contextlib.suppress(ValueError, RecursionError):
            if json.loads(action) == mended:
                return None
        return json.dumps(mended, ensure_ascii=False)


def _read(action: str, schemas: dict[str, Any]) -> _Call | None:
    text = action.rpartition("</think>")[2] if action.lstrip().startswith("<think>") else action
    if not (start := _CALL.search(text)) or not (source := _balanced(text[start.start() :])):
        return None
    try:
        name, positional, named = _parsed(source)
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        return None
    if not (tool := _closest(name, schemas)) or len(positional) > len(fields := schemas[tool]):
        return None
    arguments = dict(zip(fields, positional, strict=False))
    for key, value in named.items():
        unused = fields.keys() - arguments.keys() - named.keys()
        arguments[key if key in fields else _closest(key, unused) or key] = value
    return tool, {key: _typed(value, fields.get(key, {})) for key, value in arguments.items()}


def _balanced(text: str) -> str | None:
    """Up to where the first bracket closes, closed if need be. None if another call follows."""
    closers = []
    for at, letter in enumerate(_STRING.sub(lambda string: "_" * len(string[0]), text)):
        if letter in "([{":
            closers.append(")]}"["([{".index(letter)])
        elif letter in ")]}" and closers and closers.pop() and not closers:
            return None if _CALL.search(text, at) else text[: at + 1]
    return text + "".join(reversed(closers))


def _parsed(source: str) -> tuple[str, list[Any], dict[str, Any]]:
    if not source.startswith("{"):
        name, _, rest = source.partition("(")
        call = _expression(f"f({rest}")
        named = {str(keyword.arg): _literal(keyword.value) for keyword in call.keywords}
        return name, list(map(_literal, call.args)), named
    try:
        found = json.loads(source)
    except ValueError:
        found = _literal(_expression(source))
    found = dict(found["function"] if isinstance(found.get("function"), dict) else found)
    name = found.pop(next((key for key in ("name", "tool", "function") if key in found), "name"))
    given = next(
        (found[k] for k in ("arguments", "parameters", "args", "input") if k in found), found
    )
    return str(name), [], dict(json.loads(given) if isinstance(given, str) else given)


def _expression(source: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(source, mode="eval").body


def _literal(node: Any) -> Any:
    """A bare word stands for itself, as a key without quotes does. Nothing is evaluated."""
    match node:
        case ast.Name(id=word):
            return _CONSTANTS.get(word, word)
        case ast.Dict(keys=keys, values=values):
            return {str(_literal(k)): _literal(v) for k, v in zip(keys, values, strict=True)}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_literal, items))
    return json.loads(json.dumps(ast.literal_eval(node)))


def _closest(name: str, known: Iterable[str]) -> str | None:
    """Only one that is far closer than any other, and starts alike: `unlock` is no `lock`."""
    if name in (known := list(known)):
        return name
    wanted = _letters(name[:200].rpartition(".")[2])
    likeness = [
        (difflib.SequenceMatcher(None, wanted, _letters(other)).ratio(), other)
        for other in known
        if _letters(other)[:2] == wanted[:2]
    ]
    (best, closest), (second, _), *_ = [*sorted(likeness, reverse=True), (0.0, ""), (0.0, "")]
    return closest if best >= 0.85 and best - second > 0.05 else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _typed(value: Any, schema: dict[str, Any]) -> Any:
    kind = str(schema.get("type"))
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if kind in _TYPES and isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            if (
                type(read := json.loads(value.lower() if kind == "boolean" else value))
                in _TYPES[kind]
            ):
                return read
    return value


def _words(values: Iterable[Any]) -> list[str]:
    return re.findall(r"\w+", json.dumps(list(values), ensure_ascii=False).replace("\\n", " "))
