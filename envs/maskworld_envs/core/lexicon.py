"""Extracts claims, such as "open" or "refused", from an observation by keyword matching.

Checks compare claims, so a paraphrase can pass. A word that the lexicon lacks yields no claim: a
true sentence that relies on it fails the check, and a false one goes undetected.
"""

import re
from collections.abc import Mapping

from maskworld_envs.core.text import Canvas, Hole, HoleKind, Name, Text

FAULT_CLAIMS = {
    "timeout": r"time[ds]? out|timeout|too long|time runs out",
    "rate_limit": r"too (?:quickly|fast|many)|slow down|rate limit\w*",
    "server_error": r"error|went wrong|glitch",
    "expired_token": r"expired?|lapsed",
    "slip": r"slip\w*|fumble\w*|stumble\w*",
}


class Lexicon:
    """Maps each claim to a regex. Earlier ones win, and text that matches `""` is ignored."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._claims = tuple(patterns)
        self._pattern = re.compile("|".join(rf"\b({pattern})\b" for pattern in patterns.values()))

    def claims(self, text: str) -> set[str]:
        hits = self._pattern.finditer(text.lower())
        return {self._claims[(hit.lastindex or 1) - 1] for hit in hits} - {""}

    def pin_facts(self, text: Text, kind: HoleKind = "text") -> Canvas:
        """Pin the names and the phrases that make a claim, and leave holes for the rest."""
        return tuple(
            part if isinstance(part, Name) or self.claims(part) else Hole(kind, size=1)
            for part in text
        )
