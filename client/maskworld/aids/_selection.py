"""Narrows a long list of tools to those that the task is likely to need."""

import math
import re
from collections import Counter
from typing import Any

from maskworld import wire
from maskworld.aids._base import Aid, Model, Outcome, TextEnv, as_text
from maskworld.errors import InvalidRequestError

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_STEM_LETTERS = 5
_NAME_WEIGHT = 2


class ToolSelection(Aid):
    """Limits `info["tools"]` to `count` tools, at the reset and after each step.

    Tools are ranked by TF-IDF similarity to the task and the last step. With `model`, the tools
    that it names come first. Any tool can still be called.
    """

    def __init__(self, env: TextEnv, *, count: int = 10, model: Model | None = None) -> None:
        if count < 1:
            raise InvalidRequestError("`count` must be at least 1")
        super().__init__(env, model, count=count)
        self._count = count

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, wire.Info]:
        observation, info = super().reset(seed=seed, options=options)
        return observation, self._with_selected_tools(info)

    def step(self, action: str) -> Outcome:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._history = [(action[:512], observation[:512])]
        return observation, reward, terminated, truncated, self._with_selected_tools(info)

    def _with_selected_tools(self, info: wire.Info) -> wire.Info:
        if len(self._tools) <= self._count:
            return info | {"tools": self._tools} if self._tools else info
        context = f"{self._opening}\n{as_text(self._history)}"
        descriptions = {
            t["function"]["name"]: t["function"].get("description", "") for t in self._tools
        }
        scores, named = _tfidf_scores(descriptions, context), set[str]()
        if self._model:
            listing = "\n".join(f"{name}: {text[-200:]}" for name, text in descriptions.items())
            request = f"Name up to {self._count} of the tools that the task needs next."
            answer = self._model(f"{listing}\n\n{context}", request)
            named.update(re.findall(r"\w+(?:[-.]\w+)*", answer))
        best = sorted(descriptions, key=lambda name: (name not in named, -scores[name]))[
            : self._count
        ]
        return info | {"tools": [t for t in self._tools if t["function"]["name"] in best]}


def _tfidf_scores(descriptions: dict[str, str], context: str) -> dict[str, float]:
    """Return each tool's TF-IDF cosine with `context`, up to a constant. Names weigh extra."""
    bags = {name: Counter(_stems(text)) for name, text in descriptions.items()}
    for name, bag in bags.items():
        bag.update(dict.fromkeys(_stems(name), _NAME_WEIGHT))
    document_frequency = Counter(stem for bag in bags.values() for stem in bag)
    wanted = _stems(context)
    scores = {}
    for name, bag in bags.items():
        weights = {
            stem: n * math.log(len(bags) / document_frequency[stem]) for stem, n in bag.items()
        }
        shared = sum(weight for stem, weight in weights.items() if stem in wanted)
        scores[name] = shared / (math.hypot(*weights.values()) or 1)
    return scores


def _stems(text: str) -> set[str]:
    return {word.lower().removesuffix("s")[:_STEM_LETTERS] for word in _WORD.findall(text)}
