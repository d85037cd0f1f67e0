"""Recognizes a logged reply as a refusal, by wordings that were learned from the logs."""

from collections.abc import Container

from pydantic import BaseModel

from maskworld_envs.learned.transcript.words import WORD

MAX_WORDING_WORDS = 8

Wording = tuple[str, tuple[str, ...]]
"""A wording is an action's verb, and the first fixed words of its reply."""


class Refusals(BaseModel):
    """These are the wordings in which a world refuses, besides its stock refusal."""

    wordings: list[Wording] = []
    beginnings: list[tuple[str, ...]] = []
    """Only refusals began with these words, so they mark one after any verb."""

    def __contains__(self, wording: Wording) -> bool:
        return wording in self.wordings or begins_with(wording, self.beginnings)


def wording_of(action: str, reply: str, fixed: Container[str]) -> Wording:
    """Return a step's wording. It leaves out names, numbers, and what the reply echoes."""
    said = WORD.findall(action) or [""]
    own = dict.fromkeys(word for word in WORD.findall(reply) if word in fixed and word not in said)
    return said[0] if said[0] in fixed else "", tuple(own)[:MAX_WORDING_WORDS]


def begins_with(wording: Wording, beginnings: list[tuple[str, ...]]) -> bool:
    return any(wording[1][: len(beginning)] == beginning for beginning in beginnings)
