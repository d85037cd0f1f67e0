"""Lays a canvas out in a subword tokenizer's terms: what each hole may hold, and what ends it."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from maskworld_envs import Canvas, Hole
from maskworld_server.backends.prompts import defused, restored
from maskworld_server.engine.requests import Gap

MAX_REPLY = 768
_MAX_STRING = 128
_MAX_PHRASE = 32
_MAX_NUMBER = 16
_IN_STRING = r'[^"\\\x00-\x1f]'


@dataclass(frozen=True)
class _HoleRun:
    """One gap stands for `count` holes in a row. `trim` makes its text fit between the pins."""

    gap: Gap
    count: int
    trim: Callable[[str], str]
    keeps_stop: bool = False


class Subwords:
    """This wraps a tokenizer with the token masks that constrain each kind of hole."""

    def __init__(
        self, tokenizer: Any, size: int, stop_ids: Sequence[int], device: torch.device
    ) -> None:
        self._tokenizer, self._device = tokenizer, device
        self._ends = frozenset(stop_ids)
        special = set(tokenizer.added_tokens_decoder)
        texts = tokenizer.batch_decode([[token] for token in range(min(size, len(tokenizer)))])
        # The embedding may have more rows than the tokenizer has tokens.
        self._texts = ["" if n in special else t for n, t in enumerate(texts)] + [""] * (
            size - len(texts)
        )
        self._in_string = self._flags(f"{_IN_STRING}+")
        self._closing_quotes = self._matching(f'{_IN_STRING}*".*')
        self._value_ends = self._matching(r"[,}\]].*")
        self._gaps = {
            "string": self._gap(_MAX_STRING, self._in_string, self._closing_quotes),
            "integer": self._gap(_MAX_NUMBER, self._flags(r"-?[0-9]*"), self._value_ends),
            "number": self._gap(_MAX_NUMBER, self._flags(r"-?[0-9.]*"), self._value_ends),
            "boolean": Gap(1, allowed=self._flags(" ?(true|false)")),
        }

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def decode(self, tokens: Sequence[int]) -> str:
        return restored(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def lay_out(self, canvas: Canvas) -> "SubwordCanvas":
        runs = [list(run) for _, run in itertools.groupby(canvas, lambda p: isinstance(p, Hole))]
        texts = [
            "" if isinstance(run[0], Hole) else defused("".join(map(str, run))) for run in runs
        ]
        hole_runs = {}
        for at, (hole, *others) in enumerate(runs):
            if isinstance(hole, Hole):
                hole_runs[at] = self._hole_run(hole, 1 + len(others), texts, at)
        spans = [
            hole_runs[at].gap if at in hole_runs else self.encode(t) for at, t in enumerate(texts)
        ]
        return SubwordCanvas(self, spans, list(hole_runs.values()))

    def _hole_run(self, hole: Hole, count: int, pins: list[str], at: int) -> _HoleRun:
        """Plan a run of holes, and adjust the pinned text on either side of it.

        A subword token carries its leading space, so a space beside a hole moves into the next
        token.
        """
        before, after = pins[at - 1] if at else "", "".join(pins[at + 1 : at + 2])
        if hole.kind == "string" and after.startswith('"'):
            return _HoleRun(
                self._gaps["string"], count, lambda t: t.partition('"')[0], keeps_stop=True
            )
        if hole.kind in ("integer", "number"):
            return _HoleRun(self._gaps[hole.kind], count, str)
        if spaced := before.endswith(" "):
            pins[at - 1] = before[:-1]
        if hole.kind == "boolean":
            return _HoleRun(self._gaps["boolean"], count, str.strip)

        stops, joint = self._ends, ""
        if after:  # The hole ends where the model begins to write the next pin.
            joint = " " * after[0].isalnum()
            pins[at + 1] = joint + after
            stops |= {self.encode(after)[0], self.encode(joint + after)[0]}

        def trim(text: str) -> str:
            text = (text.lstrip() if spaced or not before else text).rstrip()
            return text + joint * bool(text or (before and not spaced))

        width = _MAX_PHRASE * count if hole.size else MAX_REPLY
        gap = (
            self._gap(width, self._in_string, stops) if hole.kind == "string" else Gap(width, stops)
        )
        return _HoleRun(gap, count, trim)

    def _matching(self, pattern: str) -> frozenset[int]:
        matches = re.compile(pattern, re.DOTALL).fullmatch
        return frozenset(token for token, text in enumerate(self._texts) if text and matches(text))

    def _flags(self, pattern: str) -> torch.Tensor:
        flags = torch.zeros(len(self._texts), dtype=torch.bool)
        flags[sorted(self._matching(pattern))] = True
        return flags.to(self._device)

    def _gap(self, width: int, allowed: torch.Tensor, stops: frozenset[int]) -> Gap:
        stops |= self._ends
        ids = torch.tensor([token for token in stops if token < len(allowed)], device=self._device)
        return Gap(width, stops, allowed.index_fill(0, ids, True))


@dataclass(frozen=True)
class SubwordCanvas:
    """This is a tokenized canvas, with what is needed to read its gaps back as text."""

    subwords: Subwords
    spans: list[list[int] | Gap]
    hole_runs: list[_HoleRun]

    def read(self, fillings: list[list[int]]) -> tuple[list[str], bool]:
        """Return the text of each hole, and whether the model ran out of room in any."""
        texts, cut_off = [], False
        for hole_run, tokens in zip(self.hole_runs, fillings, strict=True):
            stopped = tokens[-1] in hole_run.gap.stops
            cut_off |= bool(hole_run.gap.stops) and not stopped
            kept = tokens[:-1] if stopped and not hole_run.keeps_stop else tokens
            texts += [hole_run.trim(self.subwords.decode(kept)), *[""] * (hole_run.count - 1)]
        return texts, cut_off
