"""Infers how a search sorts, limits and paginates its results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from maskworld_envs.learned.spec import conventions
from maskworld_envs.tools.expressions.source import argument_source
from maskworld_envs.tools.runtime.queries import sort_key
from maskworld_envs.tools.state import Record

_MIN_SORTED_PAIRS = 6
_MAX_UNSORTED = 0.02


@dataclass(frozen=True)
class Paging:
    """The names of the arguments that choose a part of the results."""

    size: str | None = None
    page: str | None = None
    offset: str | None = None

    @classmethod
    def among(cls, arguments: Iterable[str]) -> Self:
        """Recognise the paging arguments by their names."""
        roles = {}
        for name in arguments:
            words = set(conventions.stems(name)) - {"result", "item", "num"}
            if words in ({"page"}, {"page", "index"}, {"page", "number"}):
                roles["page"] = name
            elif words and words <= conventions.SIZE_WORDS | {"page"}:
                roles["size"] = name
            elif words in ({"offset"}, {"skip"}):
                roles["offset"] = name
        return cls(**roles)

    @property
    def arguments(self) -> list[str]:
        return list(filter(None, (self.size, self.page, self.offset)))

    def is_first_page(self, args: Mapping[str, Any], first: int) -> bool:
        return not args.get(self.offset or "") and args.get(self.page or "", first) == first

    def first_page(self, calls: Iterable[Mapping[str, Any]]) -> int:
        """Return the number of the first page, which is 0 or 1."""
        starts_at_zero = any(args.get(self.page or "") == 0 for args in calls)
        return 0 if starts_at_zero or "index" in conventions.stems(self.page or "") else 1

    def slice_source(self, limit: int | None, first: int) -> str:
        """Return the slices, such as `[10:][:5]`, that cut the shown results out of `found`."""
        size = str(limit) if limit else None
        if self.size:
            size = _whole_number(self.size, size or "len(found)")
        start = None
        if self.offset:
            start = _whole_number(self.offset, "0")
        elif self.page and size:
            start = f"({_whole_number(self.page, str(first))} - {first}) * {size}"
        return (f"[{start}:]" if start else "") + (f"[:{size}]" if size else "")


def sort_field(pairs: Sequence[tuple[Record, Record]], key: str, *, is_needed: bool) -> str | None:
    """Return the field that neighbours in the replies are sorted by, with `-` if descending.

    Tables start sorted by key, so the key or a field with little evidence counts only if a sort
    `is_needed`: some reply lists a new record before an old one.
    """
    unique = list({(a.key, b.key): (a, b) for a, b in pairs}.values())
    support = {}
    for name in unique[0][0] if unique else ():
        values = [(sort_key(a.get(name)), sort_key(b.get(name))) for a, b in unique]
        rising, falling = sum(a < b for a, b in values), sum(a > b for a, b in values)
        if min(rising, falling) <= _MAX_UNSORTED * (rising + falling):
            support[name if rising > falling else f"-{name}"] = rising + falling
    best = max(support, key=lambda name: (support[name], name == key), default=None)
    if best is None or not support[best]:
        return None
    return best if is_needed or (best != key and support[best] >= _MIN_SORTED_PAIRS) else None


def _whole_number(argument: str, default: str) -> str:
    return f"int(coalesce({argument_source(argument)}, {default}))"
