"""Keeps an episode's history short enough to be a prompt."""

from typing import Any

from maskworld import wire
from maskworld.aids._model import Aid, Model, Outcome, TextEnv, as_text

_FOLD_AT, _FOLDED = 6, 4
_REQUEST = "Summarise this in order and in a few lines. Keep what was found, and where."


class HistoryMemory(Aid):
    """Each observation is a whole prompt: the opening, a summary, and the last two to five steps.

    With no model, the summary is the latest reply to each different action that took effect, the
    newest first to be kept within `max_chars`.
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
        if len(self._history) >= _FOLD_AT:
            self._summary = self._folded()[: self._max_chars]
            del self._history[:_FOLDED], self._took_effect[:_FOLDED]
        parts = (
            self._opening,
            self._summary and f"Earlier:\n{self._summary}",
            as_text(self._history),
        )
        return "\n\n".join(filter(None, parts)), reward, terminated, truncated, info

    def _folded(self) -> str:
        oldest = self._history[:_FOLDED]
        if self._model:
            return self._model(f"{self._summary}\n{as_text(oldest)}".strip(), _REQUEST).strip()
        for (action, observation), took_effect in zip(oldest, self._took_effect, strict=False):
            if took_effect:
                self._notes.pop(action, None)
                self._notes[action] = observation
        while (
            len(text := as_text([*self._notes.items()])) > self._max_chars and len(self._notes) > 1
        ):
            del self._notes[next(iter(self._notes))]
        return text
