"""Defines the context that a transcript world gives its model, and the model's answer."""

import json
from dataclasses import dataclass
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from maskworld_envs.core.world import Context
from maskworld_envs.learned.transcript.tokenizer import Ending

_BEFORE_ENDING = "\x1e"
_ENDING = TypeAdapter(Ending)


class Answer(NamedTuple):
    """An answer is an observation together with the step's validity, reward and done flag.

    As text, it is the observation alone if the ending is the default. Otherwise a separator and the
    ending's JSON follow.
    """

    observation: str
    ending: Ending = Ending()

    @classmethod
    def read(cls, text: str) -> Self:
        observation, marker, ending = text.rpartition(_BEFORE_ENDING)
        try:
            return cls(observation, _ENDING.validate_json(ending)) if marker else cls(text)
        except ValidationError:
            return cls(text)

    def __str__(self) -> str:
        if self.ending == Ending() and _BEFORE_ENDING not in self.observation:
            return self.observation
        return f"{self.observation}{_BEFORE_ENDING}{json.dumps(self.ending)}"


Exchange = tuple[str, Answer]
"""An exchange is an action and its answer."""


@dataclass(frozen=True, slots=True)
class TranscriptContext(Context):
    opening: str = ""
    exchanges: tuple[Exchange, ...] = ()
    """These are the steps so far, except those that got the logs' stock refusal."""
    must_appear: tuple[str, ...] = ()
    """The decoder may pin these names where the model would invent a name, if they are plausible.
    """
