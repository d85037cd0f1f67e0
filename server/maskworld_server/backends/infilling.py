"""Fills a canvas with a model whose block has fixed positions, though a hole has no fixed length.

An anchor that is pinned too far to the right makes the model pad the hole, with a 16-digit number
for instance. So the model first drafts freely after the text so far, and each hole is read from the
draft. Only where the draft misses the next anchor is the hole written again, at a typical width and
with the later anchors pinned. The reply is then put together from the anchors and the holes' text.
"""

import itertools
import re
from dataclasses import dataclass, replace
from typing import Protocol

from maskworld_envs import Canvas, Hole
from maskworld_envs.core.text import HoleKind
from maskworld_server.backends.backend import Frame, Span
from maskworld_server.backends.prompts import read_answer

_END = "\0"
"""This marks the end of the reply, in a draft and in the last anchor."""
_MAX_REPLY_TOKENS = 768
_MAX_HOLE_TOKENS = 128
_TYPICAL_PHRASE_TOKENS = 4
_INTEGER = r"-?(0|[1-9][0-9]*)"
_CONTENT: dict[HoleKind, str] = {
    "text": f"[^{_END}]*",
    "string": r'([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*',
    "integer": _INTEGER,
    "number": rf"{_INTEGER}(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "boolean": "true|false",
}


class Writer(Protocol):
    """A writer is a model that can continue a text, and can fill a gap before pinned text."""

    async def draft(self, before: str, length: int) -> tuple[str, bool]: ...

    async def infill(self, before: str, length: int, after: list[str | int]) -> str: ...


@dataclass(frozen=True)
class _Gap:
    """A gap is a run of holes, together with the anchor that follows it."""

    kind: HoleKind
    phrases: int | None
    """How many phrases it holds. None means any number, up to the end of the reply."""
    anchor: str

    @property
    def is_prose(self) -> bool:
        """Whether only the anchor shows where it ends. A JSON value shows that itself."""
        return self.kind == "text" or (self.kind == "string" and not self.anchor.startswith('"'))

    @property
    def typical_width(self) -> int:
        return 1 if self.kind == "boolean" else _TYPICAL_PHRASE_TOKENS * (self.phrases or 1)

    @property
    def joint(self) -> str:
        """Return the space that belongs to the anchor's first token, if that starts a word."""
        return " " if self.is_prose and self.anchor[0].isalnum() else ""

    def read_draft(self, draft: str) -> str | None:
        """Return the gap's text, if the draft gets as far as its end."""
        if (content := re.match(_CONTENT[self.kind], draft)) is None:
            return None
        if self.is_prose:
            end = draft.find(self.anchor)
            return draft[:end] if 0 <= end <= content.end() else None
        return content[0] if draft[content.end() :].startswith(self.anchor[0]) else None

    def read_infill(self, before: str, infill: str) -> str | None:
        """Return the gap's text, without whatever the model wrote after it had finished early."""
        if (content := re.match(_CONTENT[self.kind], infill)) is None:
            return None
        text = content[0]
        if not self.is_prose:
            return text
        if start := re.search(r"\w+|\S", self.anchor):
            is_word = start[0].isalnum()
            text = re.split(rf"\b{start[0]}\b" if is_word else re.escape(start[0]), text)[0]
        text = text.rstrip()
        starts_a_word = re.search(r'(^|[\s"])\Z', before + text)
        return text if starts_a_word else text + self.joint


async def fill_canvas(canvas: Canvas, writer: Writer) -> tuple[Frame, bool]:
    """Return the reply in pinned and generated spans, and whether a hole was left unfinished."""
    opening, gaps = _split(canvas)
    spans, written, draft, cut_off = [Span(text=opening, kind="pinned")], opening, "", False
    for number, gap in enumerate(gaps):
        if (text := gap.read_draft(draft)) is None:
            draft = await _draft(writer, written, gap)
            text = gap.read_draft(draft)
        if text is None and gap.phrases is None:
            text, cut_off = draft.removesuffix(_END), True
        elif text is None:
            text = await _infill(writer, written, gaps[number:])
            text, cut_off = text or "", cut_off or text is None
        anchor = gap.anchor.removesuffix(_END)
        spans += [Span(text=text, kind="generated"), Span(text=anchor, kind="pinned")]
        written += text + anchor
        # The rest of the draft serves the next gap only if it follows from the same text.
        draft = draft[len(text + anchor) :] if draft.startswith(text + anchor) else ""
    return [span for span in spans if span["text"]], cut_off


async def _draft(writer: Writer, written: str, gap: _Gap) -> str:
    before = written.removesuffix(" ")  # A token carries the space that precedes it.
    length = _MAX_REPLY_TOKENS if gap.phrases is None else _MAX_HOLE_TOKENS
    text, ended = await writer.draft(before, length)
    text = text.removeprefix(written[len(before) :]) if written else read_answer(text, tagged=False)
    return text.rstrip() + _END if ended else text


async def _infill(writer: Writer, written: str, gaps: list[_Gap]) -> str | None:
    before = written.removesuffix(" ")
    layout: list[str | int] = []
    for gap in gaps:
        layout += [gap.typical_width, (gap.joint + gap.anchor).removesuffix(" ").removesuffix(_END)]
    text = await writer.infill(before, gaps[0].typical_width, layout[1:])
    return gaps[0].read_infill(written, text if before == written != "" else text.lstrip())


def _split(canvas: Canvas) -> tuple[str, list[_Gap]]:
    """Return the text before the first hole, and the gaps."""
    opening = ""
    gaps: list[_Gap] = []
    parts = (part for part in (*canvas, _END) if part != "")
    for _, group in itertools.groupby(parts, lambda part: isinstance(part, Hole)):
        run = list(group)
        if holes := [part for part in run if isinstance(part, Hole)]:
            phrases = None if holes[-1].size is None else sum(hole.size or 0 for hole in holes)
            gaps.append(_Gap(holes[0].kind, phrases, anchor=""))
        elif gaps:
            gaps[-1] = replace(gaps[-1], anchor="".join(map(str, run)))
        else:
            opening = "".join(map(str, run)).removesuffix(_END)
    return opening, gaps
