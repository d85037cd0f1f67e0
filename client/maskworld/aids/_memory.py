"""Keeps an episode's history short enough to be a prompt."""

from typing import Any

from maskworld import wire
from maskworld.aids._base import Aid, Model, Outcome, TextEnv, as_text

MAX_RECENT_STEPS = 5
STEPS_PER_SUMMARY = 4
_SUMMARY_PROMPT = "Summarise this in order and in a few lines. Keep what was found, and where."


class HistoryMemory(Aid):
    """Makes each observation a whole prompt: the first one, a summary, and the last 2 to 5 steps.

    With no model, the summary lists the latest observation of each distinct valid action. The
    oldest entries are dropped to fit `max_chars`.
    """

    def __init__(self, env: TextEnv, *, max_chars: int = 2000, model: Model | None = None) -> None:
        super().__init__(env, model, max_chars=max_chars)
        self._max_chars = max_chars

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, wire.Info]:
        self._summary, self._notes, self._took_effect = "", dict[str, str](), list[bool]()
        return super().reset(seed=seed, options=options)

    def step(self, action: str) -> Outcome:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._history.append((action, observation))
        self._took_effect.append(info.get("valid", True))
        if len(self._history) > MAX_RECENT_STEPS:
            self._summary = self._summarize()[: self._max_chars]
            del self._history[:STEPS_PER_SUMMARY], self._took_effect[:STEPS_PER_SUMMARY]
        earlier = f"Earlier:\n{self._summary}" if self._summary else ""
        parts = (self._opening, earlier, as_text(self._history))
        return "\n\n".join(filter(None, parts)), reward, terminated, truncated, info

    def _summarize(self) -> str:
        oldest = self._history[:STEPS_PER_SUMMARY]
        if self._model:
            return self._model(
                f"{self._summary}\n{as_text(oldest)}".strip(), _SUMMARY_PROMPT
            ).strip()
        for (action, observation), took_effect in zip(oldest, self._took_effect, strict=False):
            if took_effect:
                self._notes.pop(action, None)
                self._notes[action] = observation
        while (
            len(text := as_text([*self._notes.items()])) > self._max_chars and len(self._notes) > 1
        ):
            del self._notes[next(iter(self._notes))]
        return text
