"""Makes several JSON calls in one action. The observation is the list of their replies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from maskworld.actions import MalformedCallError, ToolCall, parse_calls
from maskworld_envs.core.world import MadeCalls, Outcome, Play
from maskworld_envs.tools.runtime.calls import BadCallError
from maskworld_envs.tools.schemas.normalising import Schema
from maskworld_envs.tools.scripts.responses import parsed_reply
from maskworld_envs.tools.scripts.stored_calls import stored_play
from maskworld_envs.tools.state import ToolState, as_json

MAX_REPLY_CHARS = 1_000_000

_TOO_LONG = "This call was not made, since the replies before it are too long."


@dataclass(frozen=True)
class CallList:
    """The calls run in order, and one that fails does not stop the rest."""

    state: ToolState
    calls: Sequence[ToolCall]

    @classmethod
    def read(
        cls, action: str, state: ToolState, schemas: Mapping[str, Schema], *, strict: bool
    ) -> Self:
        try:
            return cls(state, parse_calls(action, schemas, strict=strict))
        except MalformedCallError as error:
            raise BadCallError("malformed_call", str(error)) from None

    async def run(self, play: Play[ToolState]) -> Outcome[ToolState]:
        state, first_failure = self.state, None
        replies: list[str] = []
        for call in self.calls:
            if sum(map(len, replies)) > MAX_REPLY_CHARS:
                replies.append(as_json(_TOO_LONG))
                first_failure = first_failure or f"tool_failed: {_TOO_LONG}"
                continue
            outcome = await play(state, call)
            state, first_failure = outcome.state, first_failure or outcome.reason
            replies.append(as_json(parsed_reply(outcome.observation)))
        return Outcome(f"[{', '.join(replies)}]", state, first_failure)

    async def replay(
        self, calls: MadeCalls[ToolState], state: ToolState, observation: str
    ) -> Outcome[ToolState]:
        return await replace(self, state=state).run(stored_play(calls))
