"""Cues in the wording of logged chats, mostly English. They never judge a policy's words."""

import re

from maskworld_envs.tools.language import has_question_mark
from maskworld_envs.tools.naming import words_of

_REQUEST_TO_TELL = re.compile(
    r"\b(?:tell me|show me|let me know (?:wh|how|the)\w*|find out|(?:like|want|need) to know)\b"
    r"|(?:^|[.!?,] |\band )\W{0,3}(?:what|which|who|when|where|how)\b[^.!?]{0,300}\?",
    re.I,
)
_REQUEST_TO_LOOK = re.compile(
    r"(?:^|[.!?,] )\W{0,3}(?:please )?(?:what|which|who|when|where|how|count|list|check|find|get"
    r"|give me|look up)\b",
    re.I,
)
_AMOUNT = re.compile(r"\bhow (?:many|much)\b|\b(?:count|number of|total)\b", re.I)
_REFUSAL = re.compile(
    r"\b(?:cannot|can['’]t|couldn['’]t|could not|unable|impossible|ineligible"  # noqa: RUF001
    r"|not (?:be )?(?:able|allowed|eligible|permitted|possible))\b",
    re.I,
)
_HAND_OVER_WORDS = {"transfer", "escalate", "handoff", "handover", "hand", "human"}


def asks_to_be_told(request: str) -> bool:
    """Return whether the request surely asks for information. "Can you cancel it?" does not."""
    return bool(_REQUEST_TO_TELL.search(request))


def may_ask(request: str) -> bool:
    return (
        has_question_mark(request)
        or asks_to_be_told(request)
        or bool(_REQUEST_TO_LOOK.search(request))
    )


def asks_for_an_amount(request: str) -> bool:
    return bool(_AMOUNT.search(request))


def is_refusal(message: str) -> bool:
    return bool(_REFUSAL.search(message))


def is_hand_over(tool: str) -> bool:
    return not _HAND_OVER_WORDS.isdisjoint(words_of(tool))
