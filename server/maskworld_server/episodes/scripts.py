"""Runs an action that makes several calls. Each is a step of the world, after a pause."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from maskworld import wire
from maskworld.actions import ToolCall
from maskworld_envs import Conditions, Outcome, Turn, World
from maskworld_server.episodes.blocking import call_world
from maskworld_server.episodes.grounding import StepResult
from maskworld_server.episodes.records import StoredCall
from maskworld_server.event_loop import pacing


class CallRunner:
    """Makes the calls of a script, through `play`, and keeps the result of each."""

    def __init__(
        self,
        world: World[Any],
        conditions: Conditions,
        resolve: Callable[[Turn[Any], ToolCall], Awaitable[StepResult]],
    ) -> None:
        self._world, self._resolve = world, resolve
        self._conditions = replace(conditions, strict=True)
        self.calls: list[tuple[ToolCall, StepResult]] = []

    async def play(self, state: Any, call: ToolCall) -> Outcome[Any]:
        await pacing.pause()
        conditions = replace(self._conditions, call=len(self.calls) + 1)
        prepare = partial(self._world.prepare, state, str(call), conditions)
        result = await self._resolve(await call_world(self._world, prepare), call)
        self.calls.append((call, result))
        fault = conditions.drawn_fault(call.name)
        was_injected = (result.outcome.reason or "").startswith(wire.INJECTED_FAULT)
        if fault and fault.at_step and was_injected:  # It fires once, so that code can recover.
            self._conditions = self._conditions.without([fault])
        return result.outcome

    def result(self, outcome: Outcome[Any]) -> StepResult:
        """Return the whole step's result, whose source is the least trustworthy of the calls'."""
        results = [result for _, result in self.calls]
        sources = {result.source for result in results} - {"rules"}
        lengths = [len(result.outcome.observation) for result in results]
        pinned = sum(n * result.anchored for n, result in zip(lengths, results, strict=True))
        return StepResult(
            outcome,
            outcome.observation,
            source=max(sources, key=get_args(wire.Source).index, default="rules"),
            consistent=all(result.consistent for result in results),
            anchored=pinned / sum(lengths) if any(lengths) else 1.0,
            confidence=min((result.confidence for result in results), default=1.0),
            calls=self.calls,
        )


def stored_calls(calls: Sequence[tuple[ToolCall, StepResult]]) -> list[StoredCall]:
    return [
        StoredCall(
            name=call.name,
            arguments=call.arguments,
            answer=result.answer if result.source in ("model", "repaired") else None,
        )
        for call, result in calls
    ]


def describe_calls(calls: Sequence[tuple[ToolCall, StepResult]]) -> list[wire.Info]:
    """Return the value of `info["calls"]`."""
    return [
        {"name": call.name, "reason": result.outcome.reason, "source": result.source}
        for call, result in calls
    ]
