"""Compares logged calls with their tool's input schema."""

from collections.abc import Iterator

from maskworld_envs.learned.spec.calls import ToolLog
from maskworld_envs.tools.runtime.calls import BadCallError, Signature
from maskworld_envs.tools.spec import models
from maskworld_server.learning.spec.program import Step


def input_schema(tool: ToolLog) -> Step:
    return {**tool.parameters, "type": "object", "properties": tool.properties}


def drop_validation_errors(tool: ToolLog) -> None:
    """Drop the errors that only unknown or mistyped arguments got. The schema refuses those."""
    invalid = set(_invalid_calls(tool, input_schema(tool) | {"required": []}))
    own_errors = {call.error for call in tool.calls if call.signature not in invalid}
    tool.calls = [call for call in tool.calls if call.error is None or call.error in own_errors]


def answers_invalid_calls(tool: ToolLog) -> bool:
    """Return whether the real tool answered, in its own words, calls that break its schema."""
    declared = {call.signature for call in tool.calls if call.args.keys() <= tool.properties.keys()}
    return any(signature in declared for signature in _invalid_calls(tool, input_schema(tool)))


def _invalid_calls(tool: ToolLog, schema: Step) -> Iterator[str]:
    """Yield the signature of each distinct call that the schema refuses."""
    validator = Signature(tool.name, models.Tool.model_validate({"input": schema}))
    for signature, call in {call.signature: call for call in tool.calls}.items():
        try:
            validator.bind(call.args)
        except BadCallError:
            yield signature
