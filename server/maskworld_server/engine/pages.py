"""The page table records which pages of the KV cache are in use, and which can be shared.

Invariants:
- A page is in use by some sequences, or kept for reuse, or free; never two of these.
- A shared page holds prompt tokens only, and is never written after its first pass. Its key covers
  every token that those attend to, because attention runs both ways inside a block.
"""

import itertools
from collections import Counter, OrderedDict
from collections.abc import Hashable, Sequence

PAGE_SIZE = 16


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


class PageTable:
    def __init__(self, count: int) -> None:
        self.count = count
        self._free = list(reversed(range(count)))
        self._users: Counter[int] = Counter()
        self._kept: OrderedDict[int, None] = OrderedDict()  # Least recently used first.
        self._by_key: dict[Hashable, tuple[int, int]] = {}  # The page, and a serial number.
        self._key_of: dict[int, Hashable] = {}
        self._serials = itertools.count()

    @property
    def available(self) -> int:
        return len(self._free) + len(self._kept)

    def claim(
        self, count: int, contents: Sequence[Hashable], headroom: int = 0
    ) -> tuple[list[int], int] | None:
        """Return `count` pages and how many of them are filled already.

        `contents` describes the leading pages that may be shared. Return None if fewer than
        `headroom` pages would stay available.
        """
        pages: list[int] = []
        parent = -1
        for content in contents:
            if (hit := self._by_key.get((parent, content))) is None:
                break
            page, parent = hit
            pages.append(page)
        reused = len(pages)
        if count - reused + headroom > self.available - sum(page in self._kept for page in pages):
            return None
        for page in pages:
            self._kept.pop(page, None)
        pages += [self._take() for _ in range(count - reused)]
        for page, content in zip(pages[reused:], contents[reused:], strict=False):
            key = self._key_of[page] = (parent, content)
            parent = next(self._serials)
            self._by_key[key] = (page, parent)
        self._users.update(pages)
        return pages, reused

    def allocate(self, count: int) -> list[int]:
        """Return `count` of the available pages, for one sequence alone."""
        pages = [self._take() for _ in range(count)]
        self._users.update(pages)
        return pages

    def unshare(self, pages: Sequence[int]) -> None:
        """Take pages that are in use out of the prefix cache."""
        for page in pages:
            if page in self._key_of:
                del self._by_key[self._key_of.pop(page)]

    def release(self, pages: Sequence[int]) -> None:
        for page in reversed(pages):  # In reverse, so that a prefix is evicted from its end.
            self._users[page] -= 1
            if self._users[page] == 0:
                if page in self._key_of:
                    self._kept[page] = None
                else:
                    self._free.append(page)

    def _take(self) -> int:
        if self._free:
            return self._free.pop()
        page, _ = self._kept.popitem(last=False)
        del self._by_key[self._key_of.pop(page)]
        return page
