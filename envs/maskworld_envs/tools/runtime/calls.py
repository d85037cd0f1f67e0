"""Reads a tool call as policies write it, and says what is wrong with one that is malformed."""

import difflib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from jsonschema.exceptions import best_match

from maskworld.actions import CALL_FORMAT as CALL_FORMAT
from maskworld.actions import MalformedCallError, SeveralCallsError, parse_call
from maskworld.actions import ToolCall as ToolCall
from maskworld_envs.core.stored_actions import Version1Action
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.metering import charging
from maskworld_envs.tools.schemas.normalising import Schema, without
from maskworld_envs.tools.schemas.unfolding import SpecSchemas
from maskworld_envs.tools.schemas.validation import Validator
from maskworld_envs.tools.spec.models import Tool
from maskworld_envs.tools.state import as_json

_MAX_MESSAGE = 400


class BadCallError(Exception):
    """A call cannot be carried out. The policy is shown the message, cut short if it is long."""

    def __init__(self, code: str, message: str) -> None:
        cut = len(message) > _MAX_MESSAGE
        half = _MAX_MESSAGE // 2
        super().__init__(f"{message[:half]}…{message[-half:]}" if cut else message)
        self.code = code


class CallListError(BadCallError):
    """The action holds several calls."""


def read_call(
    action: str, *, strict: bool, schemas: Mapping[str, Schema] | None = None
) -> ToolCall:
    """Parse an action as one call. With `strict`, it must be a bare `{"name", "arguments"}`."""
    try:
        if isinstance(action, Version1Action) and not strict:
            return action.call()
        return parse_call(action, schemas, strict=strict)
    except SeveralCallsError as error:
        raise CallListError("malformed_call", str(error)) from None
    except MalformedCallError as error:
        raise BadCallError("malformed_call", str(error)) from None


def unknown_tool(name: str, known: list[str]) -> BadCallError:
    close = difflib.get_close_matches(name[:100], known, 3)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"The tools are {', '.join(known)}."
    return BadCallError("unknown_tool", f"There is no tool {name[:100]}. {hint}")


class Signature:
    """A tool's input and output schemas, with their validators."""

    def __init__(self, name: str, tool: Tool, schemas: SpecSchemas | None = None) -> None:
        self.name, self.description = name, tool.description
        schemas = schemas or SpecSchemas({})
        self._shown = schemas.parameters(tool.input)
        self.input: Schema = schemas.tree(self._shown)
        self.output: Schema | None = schemas.reply_tree(tool.output) if tool.output else None
        self.fits_output = Validator(self.output or {})
        checked = self._shown
        if tool.lenient:
            checked = without(checked, "required", "anyOf")
            checked["properties"] = {name: {} for name in checked["properties"]}
        self._fits_input = Validator({"additionalProperties": False} | checked)

    @cached_property
    def text(self) -> str:
        return as_json(self.in_openai_format()["function"])

    def in_openai_format(self) -> dict[str, Any]:
        function = {"name": self.name, "description": self.description, "parameters": self._shown}
        return {"type": "function", "function": function}

    @property
    def usage(self) -> str:
        """Return the tool's name and parameters, as `name(required, optional?)`."""
        required = self.input.get("required", [])
        names = (name if name in required else f"{name}?" for name in self.input["properties"])
        return f"{self.name}({', '.join(names)})"

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Bind the arguments within a budget of their own, for a tool that has no steps."""
        try:
            with charging(Budget.for_call()):
                return self.bind(arguments)
        except TooMuchWorkError:
            raise BadCallError("invalid_arguments", "The arguments are too large.") from None

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate the arguments, and add their defaults. A null leaves an optional one out."""
        properties, required = self.input["properties"], self.input.get("required", [])
        given = {k: v for k, v in arguments.items() if v is not None or k in required}
        if error := best_match(self._fits_input.iter_errors(given)):
            where = f"{'.'.join(map(str, error.absolute_path))}: " if error.absolute_path else ""
            raise BadCallError("invalid_arguments", f"{where}{error.message}. Use {self.usage}")
        for name, value in given.items():  # 7.0 is a valid integer, and must find record 7.
            if isinstance(value, float) and properties.get(name, {}).get("type") == "integer":
                given[name] = int(value)
        defaults = {name: schema.get("default") for name, schema in properties.items()}
        return {name: value for name, value in defaults.items() if value is not None} | given
