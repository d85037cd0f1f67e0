"""The tool `complete_task`, which is the only way to answer a user or to decline their request."""

from collections.abc import Mapping
from dataclasses import replace

from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.metering import charging
from maskworld_envs.tools.runtime.calls import BadCallError, Signature, ToolCall
from maskworld_envs.tools.spec.models import Tool
from maskworld_envs.tools.state import ToolGoal, ToolState
from maskworld_envs.tools.turns import ToolTurn, fixed_turn

NAME = "complete_task"
_OTHER_NAME = f"user__{NAME}"
_TOOL = Tool.model_validate(
    {
        "description": "Ends the conversation. Only this call answers a question or declines.",
        "input": {
            "answer": {
                "type": ["string", "number", "boolean", "array", "null"],
                "items": {"type": ["string", "number"]},
                "default": None,
                "description": "The bare value that the user asked for, or a list of them.",
            },
            "status": {
                "enum": ["success", "fail"],
                "default": "success",
                "description": "Use fail if you changed nothing because the request cannot be "
                "done, must not be done or does not apply.",
            },
        },
    }
)
_REPLY = '{"message": "The task is over."}'


def signature_beside(tools: Mapping[str, Signature]) -> Signature:
    """Return the tool's signature, under another name if the world's own tool has that one.

    A tool of that name with the same parameters is this tool, as in logs of our own episodes.
    """
    own = tools[NAME].input["properties"] if NAME in tools else {}
    return Signature(NAME if own.keys() <= _TOOL.input.keys() else _OTHER_NAME, _TOOL)


def usage(name: str) -> str:
    return (
        f"When the user needs nothing more, call {name}. If they asked a question, pass the bare "
        "value as its answer: nothing that you say in a message counts as one. If the request "
        "cannot be done, must not be done or does not apply, change nothing, and call it with "
        'status "fail".'
    )


def winning_call(name: str, goal: ToolGoal) -> ToolCall:
    if goal.decline:
        return ToolCall(name, {"status": "fail"})
    return ToolCall(name, {} if goal.answer is None else {"answer": goal.answer})


def completion_turn(state: ToolState, signature: Signature, call: ToolCall) -> ToolTurn:
    """Return the turn that ends the episode. Raises `BadCallError` if the arguments are wrong."""
    try:
        with charging(Budget.for_call()):
            arguments = signature.bind(call.arguments)
    except TooMuchWorkError:
        raise BadCallError("invalid_arguments", "The arguments are too large.") from None
    declined = arguments["status"] == "fail"
    after = replace(state, finished=True, answer=arguments.get("answer"), declined=declined)
    return fixed_turn(after, _REPLY)
