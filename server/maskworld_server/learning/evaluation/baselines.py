"""Predictors with no model. They answer through the same world as a model does."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from maskworld_envs import Context
from maskworld_envs.learned.references.answers import Prediction, write
from maskworld_envs.learned.references.turn import ReferencesTurn
from maskworld_envs.state.actions import read_action
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.backend import Backend, FillRequest, FillResult

NEIGHBOURS = 7


class Baseline(Backend):
    async def close(self) -> None:
        """There is nothing to close."""


class CommonestReply(Baseline):
    """To this very action; failing that, to its kind; failing that, to any."""

    name = "commonest reply"
    large = True  # It needs the action as it was written.

    def __init__(self, traces: Sequence[Trace], *, with_verdict: bool = True) -> None:
        """A `references` world needs the verdict, and others the reply alone."""
        self._with_verdict = with_verdict
        self._replies = defaultdict[tuple[str, ...], Counter[tuple[str, bool]]](Counter)
        for step in (step for trace in traces for step in trace.steps):
            for key in _keys(step.action):
                self._replies[key][step.observation, step.accepted] += 1

    async def fill(self, request: FillRequest) -> FillResult:
        keys = _keys("".join(request.context.action))
        replies = next(self._replies[key] for key in keys if key in self._replies)
        [((text, accepted), count)] = replies.most_common(1)
        if not self._with_verdict:
            return FillResult(text, 0, count / replies.total())
        answer = write(Prediction("unchanged" if accepted else "refused", text, []), {})
        return FillResult("".join(answer), 0, count / replies.total())


class NearestNeighbours(Baseline):
    """A vote among the most alike training steps, with the small model's view and references."""

    name = "nearest neighbours with references"

    def __init__(self, turns: Sequence[ReferencesTurn]) -> None:
        by_kind = defaultdict(list)
        for turn in turns:
            assert turn.context
            for kind in (turn.context.action[0], None):
                by_kind[kind].append((_features(turn.context), "".join(turn.wording[0])))
        self._indexes = {kind: _Index(entries) for kind, entries in by_kind.items()}

    async def fill(self, request: FillRequest) -> FillResult:
        index = self._indexes.get(request.context.action[0], self._indexes[None])
        votes = index.votes(_features(request.context))
        best = max(votes, key=votes.__getitem__)
        return FillResult(best, 0, votes[best] / sum(votes.values()))


class _Index:
    def __init__(self, entries: list[tuple[dict[str, float], str]]) -> None:
        self._answers = [answer for _, answer in entries]
        postings = defaultdict(list)
        for number, (features, _) in enumerate(entries):
            for feature in features:
                postings[feature].append(number)
        self._postings = {feature: np.array(found) for feature, found in postings.items()}
        self._sizes = np.array([sum(features.values()) for features, _ in entries])

    def votes(self, features: dict[str, float]) -> dict[str, float]:
        shared = np.zeros(len(self._answers))
        for feature, weight in features.items():
            if feature in self._postings:
                shared[self._postings[feature]] += weight
        likeness = shared / (self._sizes + sum(features.values()) - shared)
        votes = defaultdict[str, float](float)
        for number in np.argsort(-likeness, kind="stable")[:NEIGHBOURS]:
            votes[self._answers[number]] += math.exp(4 * likeness[number])
        return votes


def _keys(text: str) -> list[tuple[str, ...]]:
    action = read_action(text)
    return [(action.kind, action.text), (action.kind,), ()]


def _features(context: Context) -> dict[str, float]:
    """Marks say which references exist and how things fit, so they count most."""
    *lines, lately = (context.action, *context.state)
    features = {f"lately {word}": 0.2 for word in lately}
    for number, line in enumerate(lines):
        features |= {
            f"{number} {word}": 2.0 if word.startswith(("<", "⟦")) else 1.0 for word in line
        }
    return features
