"""Answers the calls of a script that runs again with what they gave the first time."""

from maskworld.actions import ToolCall
from maskworld_envs.core.world import MadeCalls, Outcome, Play
from maskworld_envs.tools.state import ToolState

_NOT_MADE = "This call was not made when the step first ran."


def stored_play(calls: MadeCalls[ToolState]) -> Play[ToolState]:
    """Return a `play` that changes no state, and refuses any call that is not among `calls`.

    The calls may come in another order, as they do from a set in another release's interpreter.
    """
    remaining = list(calls)

    async def play(state: ToolState, call: ToolCall) -> Outcome[ToolState]:
        for index, (stored, outcome) in enumerate(remaining):
            if stored == call:
                del remaining[index]
                return Outcome(outcome.observation, state, outcome.reason)
        return Outcome(_NOT_MADE, state, f"tool_failed: {_NOT_MADE}")

    return play
