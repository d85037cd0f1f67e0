"""Pairs a chat's tool replies with their calls: by id, then by the tool's name, then in order."""

import itertools
from collections.abc import Collection, Sequence

from maskworld_envs.traces.events import Event, ToolCall, ToolReply, Utterance
from maskworld_envs.traces.rows import LogError


def pair_replies(events: Sequence[Event], tool_names: Collection[str]) -> dict[ToolReply, ToolCall]:
    """Find the call that each reply answers. Raises `LogError` if the log is ambiguous."""
    calls = [event for event in events if isinstance(event, ToolCall)]
    open_calls = _OpenCalls(
        call_ids={call.id for call in calls},
        tool_names={*tool_names, *(call.name for call in calls)},
    )
    # A user's turn ends a batch of calls, but the assistant's own text does not.
    relevant = (e for e in events if not isinstance(e, Utterance) or e.role == "user")
    pairs: dict[ToolReply, ToolCall] = {}
    for kind, group in itertools.groupby(relevant, type):
        if kind is ToolCall:
            open_calls.start_batch([event for event in group if isinstance(event, ToolCall)])
        elif kind is ToolReply:
            pairs |= open_calls.answer([event for event in group if isinstance(event, ToolReply)])
    return pairs


class _OpenCalls:
    """This tracks the calls that await a reply.

    A batch is a run of calls with no reply or user turn between them, in one message or several.
    """

    def __init__(self, call_ids: set[str | None], tool_names: set[str]) -> None:
        self._call_ids, self._tool_names = call_ids, tool_names
        self._batch: list[ToolCall] = []
        self._earlier: list[ToolCall] = []

    def start_batch(self, calls: list[ToolCall]) -> None:
        self._earlier += self._batch
        self._batch = calls

    def answer(self, replies: list[ToolReply]) -> dict[ToolReply, ToolCall]:
        # Replies with an id or a name choose first, so that no anonymous one takes their call.
        ordered = sorted(replies, key=lambda r: (not self._has_known_id(r), not self._tool_name(r)))
        pairs = {}
        for index, reply in enumerate(ordered):
            if self._has_known_id(reply):
                call = self._match_by_id(reply)
            else:
                call = self._match_by_name(reply, replies_left=len(ordered) - index)
            (self._batch if call in self._batch else self._earlier).remove(call)
            pairs[reply] = call
        return pairs

    def _match_by_id(self, reply: ToolReply) -> ToolCall:
        # Some servers number each turn's calls afresh, or give them all one id.
        same_id = [call for call in self._batch + self._earlier if call.id == reply.call_id]
        if not same_id:
            raise LogError(f"a tool's reply to `{reply.call_id}` follows no unanswered call")
        return next((call for call in same_id if call.name == self._tool_name(reply)), same_id[0])

    def _match_by_name(self, reply: ToolReply, replies_left: int) -> ToolCall:
        """Return the first open call of the reply's tool, or of any tool if it names none."""
        tool = self._tool_name(reply)
        candidates = [call for call in self._batch if tool in (None, call.name)]
        candidates = candidates or [call for call in self._earlier if call.name == tool]
        if not candidates:
            raise LogError("a tool's reply follows no call" + (f" of `{tool}`" if tool else ""))
        if len(candidates) > 1 and reply.call_id and all(call.id for call in candidates):
            raise LogError(f"a tool's reply has the id `{reply.call_id}`, which no call has")
        first, last = candidates[0], candidates[-1]
        differ = (first.name, first.arguments) != (last.name, last.arguments)
        if len(candidates) > replies_left and first.message_index != last.message_index and differ:
            raise LogError("a tool's reply has no id, and could answer either of two calls")
        return first

    def _has_known_id(self, reply: ToolReply) -> bool:
        return reply.call_id is not None and reply.call_id in self._call_ids

    def _tool_name(self, reply: ToolReply) -> str | None:
        """Return the tool that the reply names. A placeholder such as `tool` names none."""
        names = (reply.name, (reply.name or "").removeprefix("functions."))
        return next((name for name in names if name and name in self._tool_names), None)
