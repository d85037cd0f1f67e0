"""Derives a tool's schema from its function, and checks arguments against the type hints."""

import asyncio
import inspect
import typing
from collections.abc import Callable
from typing import Any

import docstring_parser
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from maskworld.errors import InvalidRequestError

_SCALARS = (str, int, float, bool, "str", "int", "float", "bool")


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class FunctionTool:
    """A function that takes the state first, and the policy's arguments by keyword."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.name = function, getattr(function, "__name__", "")
        if not callable(function) or not self.name.isidentifier():
            raise InvalidRequestError(f"a tool must be a function with a name, unlike {function!r}")
        try:
            self._parameters = _parameters_of(function)
            self._adapter = _adapter_for(function, self._parameters)
            schema = self._adapter.json_schema(schema_generator=_WithoutTitles)
        except (PydanticUserError, NameError, TypeError) as error:
            problem = str(error).partition("\n")[0]
            raise InvalidRequestError(f"the tool `{self.name}` has no schema: {problem}") from error
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        properties = schema.setdefault("properties", {})
        for parameter in docstring.params:
            if parameter.arg_name in properties and parameter.description:
                properties[parameter.arg_name].setdefault("description", parameter.description)
        self.declared = {"description": (docstring.description or "").strip(), "input": schema}
        """This is the tool as a spec declares it."""

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments as the hints' types, with defaults. Raises `ValidationError`.

        A null leaves an optional argument out, unless its hint allows None.
        """
        try:
            return self._adapter.validate_python(arguments)
        except ValidationError:
            optional = {p.name for p in self._parameters if p.default is not p.empty}
            given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
            return self._adapter.validate_python(given)

    def run(self, state: Any, arguments: dict[str, Any]) -> Any:
        result = self._function(state, **arguments)
        return asyncio.run(result) if inspect.iscoroutine(result) else result


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return the policy's parameters. A `__signature__` of keywords alone leaves the state out."""
    parameters = list(inspect.signature(function).parameters.values())
    takes_state = bool(parameters) and parameters[0].kind < inspect.Parameter.KEYWORD_ONLY
    is_scalar = takes_state and parameters[0].annotation in _SCALARS
    if is_scalar or not (takes_state or hasattr(function, "__signature__")):
        raise TypeError("its first parameter must be the state")
    parameters = parameters[takes_state:]
    if unnamed := [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL)]:
        raise TypeError(f"`{unnamed[0]}` cannot be given by name")
    return [p if p.kind is p.VAR_KEYWORD else p.replace(kind=p.KEYWORD_ONLY) for p in parameters]


def _adapter_for(
    function: Callable[..., Any], parameters: list[inspect.Parameter]
) -> TypeAdapter[dict[str, Any]]:
    """Return a validator of a stand-in with these parameters, which returns its arguments."""

    def stand_in(**arguments: Any) -> dict[str, Any]:
        return arguments

    stand_in.__annotations__ = {
        p.name: p.annotation for p in parameters if p.annotation is not p.empty
    }
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    stand_in.__annotations__ = typing.get_type_hints(stand_in, namespace, include_extras=True)
    stand_in.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return TypeAdapter(stand_in, config=ConfigDict(allow_inf_nan=False))  # type: ignore[arg-type]
