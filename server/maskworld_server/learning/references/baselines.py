"""Builds the baselines of a `references` world, which also serve for logs that have no world."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from maskworld_envs import Context
from maskworld_envs.learned.references import answers
from maskworld_envs.learned.references.turn import ReferencesTurn
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.backend import FillRequest, FillResult
from maskworld_server.learning.evaluation.baselines import (
    NEIGHBOURS,
    Baseline,
    Baselines,
    CommonestReply,
)
from maskworld_server.learning.references.dataset import ReferencesDataset


def baselines_of(world: ReferencesWorld) -> Baselines:
    traces = world.episodes["train"]
    turns = list(ReferencesDataset(world).training_turns(traces, large=False))
    return Baselines(world, [CommonestReply(traces, _as_answer), NearestNeighbours(turns)])


def baselines_of_logs(train: Sequence[Trace], test: Sequence[Trace]) -> Baselines:
    return baselines_of(ReferencesWorld.from_logs("logs", train, test))


def _as_answer(reply: str, accepted: bool) -> str:
    prediction = answers.Prediction("unchanged" if accepted else "refused", reply, [])
    return "".join(answers.write(prediction, {}))


class NearestNeighbours(Baseline):
    """The most similar training steps vote, using the small model's view and references."""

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
    """This inverted index finds neighbours by weighted Jaccard similarity."""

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
        similarity = shared / (self._sizes + sum(features.values()) - shared)
        votes = defaultdict[str, float](float)
        for number in np.argsort(-similarity, kind="stable")[:NEIGHBOURS]:
            votes[self._answers[number]] += math.exp(4 * similarity[number])
        return votes


def _features(context: Context) -> dict[str, float]:
    """Return a weighted bag of words. Tags and references weigh most, and history least."""
    *lines, history = (context.action, *context.state)
    features = {f"history {word}": 0.2 for word in history}
    for number, line in enumerate(lines):
        features |= {
            f"{number} {word}": 2.0 if word.startswith(("<", "⟦")) else 1.0 for word in line
        }
    return features
