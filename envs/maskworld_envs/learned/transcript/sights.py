"""Lets logged actions be played in the model, in the same room as in their log.

The model invents what it sees for the first time, so logged actions would look for things in vain,
and every wrong variant of them would lose for the wrong reason. In a `LoggedTask`, the model still
decides whether an action works and what it earns, but a first sight shows what the log showed.
"""

import re
from collections.abc import Mapping, Sequence

from maskworld.wire import Task
from maskworld_envs.learned.transcript.context import Answer, Exchange
from maskworld_envs.traces.trace import Trace

_FIRST_SENTENCE = re.compile(r".*?(?:[.!?](?=\s)|$)", re.MULTILINE)

Sights = Mapping[tuple[str, str], str]
"""This maps an action and the first sentence of its reply to the whole logged reply."""


class LoggedTask(Task):
    """A task with the logged episode that it starts like. No client can send one."""

    trace: Trace
    sights: Sights


def first_sentence(reply: str) -> str:
    """Return the part of a reply that says what happened, before any description."""
    found = _FIRST_SENTENCE.match(reply.strip())
    return found[0] if found else reply


def sights_of(trace: Trace, are_first_sights: Sequence[bool]) -> Sights:
    steps = [step for step, is_first in zip(trace.steps, are_first_sights, strict=True) if is_first]
    return {(s.action.strip(), first_sentence(s.observation)): s.observation for s in steps[::-1]}


def as_logged(sights: Sights, earlier: Sequence[Exchange], action: str, answer: Answer) -> Answer:
    """Return the logged sight that begins like the answer, unless it has been shown already."""
    logged = sights.get((action, first_sentence(answer.observation))) if sights else None
    if logged is None or any(logged == shown.observation for _, shown in earlier):
        return answer
    return Answer(logged, answer.ending)
