"""Detects loops, and ends an episode early when the agent repeats itself."""

import itertools
import re
from collections.abc import Sequence
from statistics import fmean

from maskworld import wire
from maskworld.aids._base import Aid, Model, Outcome, TextEnv, as_text
from maskworld.errors import InvalidRequestError

MAX_CYCLE_LENGTH = 4
JUDGE_INTERVAL = 5
_JUDGE_PROMPT = "Is the agent looping or stalled, so that it should stop? Answer YES or NO."


class LoopExit(Aid):
    """Truncates once a cycle of actions has had the same observations `repeats` times in a row.

    With `model`, the model judges instead, every five steps. `info["early_exit"]` marks the exit.
    """

    def __init__(self, env: TextEnv, *, repeats: int = 3, model: Model | None = None) -> None:
        if repeats < 2:
            raise InvalidRequestError("`repeats` must be at least 2")
        super().__init__(env, model, repeats=repeats)
        self._repeats = repeats

    def step(self, action: str) -> Outcome:
        observation, reward, terminated, truncated, info = self.env.step(action)
        # Trying again after a fault is what an agent should do.
        stops = False
        if not str(info.get("reason")).startswith(wire.INJECTED_FAULT):
            self._history.append((action, observation))
            stops = not (terminated or truncated) and self._is_stuck()
        return observation, reward, terminated, truncated or stops, info | {"early_exit": stops}

    def _is_stuck(self) -> bool:
        history = self._history
        if self._model is None:
            return any(
                history[-length * self._repeats :] == history[-length:] * self._repeats
                for length in range(1, MAX_CYCLE_LENGTH + 1)
            )
        if len(history) % JUDGE_INTERVAL:
            return False
        verdict = self._model(f"{self._opening}\n{as_text(history[-20:])}", _JUDGE_PROMPT)
        return re.findall(r"\b(yes|no)\b", verdict.lower())[:1] == ["yes"]


def report(transcripts: Sequence[wire.Transcript]) -> dict[str, float]:
    """Return the mean success, progress, retry loops and steps of the episodes.

    A retry loop is the same action three or more times in a row.
    """
    if not transcripts:
        raise InvalidRequestError("there are no transcripts to report on")
    ends = [t.steps[-1].info if t.steps else t.info for t in transcripts]
    runs = [itertools.groupby(step.action for step in t.steps) for t in transcripts]
    return {
        "success_rate": fmean(info["success"] for info in ends),
        "progress_rate": fmean(info["progress"] for info in ends),
        "retry_loops": fmean(sum(len(list(run)) >= 3 for _, run in each) for each in runs),
        "steps": fmean(len(t.steps) for t in transcripts),
    }
