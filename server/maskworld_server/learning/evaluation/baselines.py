"""Baselines predict without a model. The world reads their answers as it would a model's."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from maskworld_envs.learned.world import LearnedWorld
from maskworld_envs.state.actions import read_action
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.backend import Backend, FillRequest, FillResult
from maskworld_server.learning.evaluation.evaluator import Evaluator, Sample
from maskworld_server.learning.evaluation.measures import Scores

NEIGHBOURS = 7


@dataclass(frozen=True)
class Baselines:
    """A model is compared with these. Each method builds them from a world's training logs."""

    world: LearnedWorld[Any]
    backends: Sequence[Backend]
    extra_scores: Callable[[Evaluator, Sequence[Sample]], Awaitable[Scores]] | None = None
    """This computes the method's own scores from a predictor's one-step predictions."""


class Baseline(Backend):
    """A baseline is a back end that runs no model."""

    async def close(self) -> None:
        """There is nothing to close."""


class CommonestReply(Baseline):
    """This predicts the commonest logged reply to the action, else to its kind, else overall."""

    name = "commonest reply"
    large = True  # It needs the action as it was written.

    def __init__(self, traces: Sequence[Trace], as_answer: Callable[[str, bool], str]) -> None:
        """Count the replies.

        `as_answer(reply, accepted)` writes one in the world's answer format.
        """
        self._as_answer = as_answer
        self._replies = defaultdict[tuple[str, ...], Counter[tuple[str, bool]]](Counter)
        for step in (step for trace in traces for step in trace.steps):
            for key in _keys(step.action):
                self._replies[key][step.observation, step.accepted] += 1

    async def fill(self, request: FillRequest) -> FillResult:
        keys = _keys("".join(request.context.action))
        replies = next(self._replies[key] for key in keys if key in self._replies)
        [((text, accepted), count)] = replies.most_common(1)
        return FillResult(self._as_answer(text, accepted), 0, count / replies.total())


def _keys(text: str) -> list[tuple[str, ...]]:
    action = read_action(text)
    return [(action.kind, action.text), (action.kind,), ()]
