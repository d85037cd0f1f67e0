"""Continuous batching: who runs in the next pass. Plain Python: no tensors."""

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field

from maskworld_server.engine.draft import Draft
from maskworld_server.engine.pages import PAGE_SIZE, PageTable, pages_for


@dataclass(frozen=True)
class Limits:
    max_batch: int = 128
    max_pass_tokens: int = 8192
    """New requests wait once a pass has this many prompt tokens."""
    cache_bytes: int = 128 << 20
    bucketed: bool = False
    """Pad small passes to a few fixed shapes. On CUDA those are then replayed as graphs."""


@dataclass(eq=False)
class Job:
    draft: Draft
    pages: list[int] = field(default_factory=list)
    cancelled: bool = False


class Scheduler:
    def __init__(self, page_count: int, limits: Limits) -> None:
        self.pages = PageTable(page_count)
        self.limits = limits
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self.passes: Counter[int] = Counter()  # By batch size.
        self.cached_tokens = self.computed_tokens = 0

    def next_batch(self) -> list[Job]:
        """Everything that is running, and as many waiting jobs as fit, oldest first.

        A job gets all its pages at once, so none is ever preempted. It may share pages that
        another fills in this same pass: each layer writes before it reads.
        """
        budget = self.limits.max_pass_tokens
        while self.waiting and len(self.running) < self.limits.max_batch and budget > 0:
            job = self.waiting[0]
            contents = _shareable_pages(job.draft)
            if (claim := self.pages.claim(pages_for(job.draft.capacity), contents)) is None:
                break
            job.pages, reused = claim
            job.draft.cached = reused * PAGE_SIZE
            budget -= (computed := len(job.draft.request.prompt) - job.draft.cached)
            self.cached_tokens += job.draft.cached
            self.computed_tokens += computed
            self.running.append(self.waiting.popleft())
        if self.running:
            self.passes[len(self.running)] += 1
        return self.running

    def retire(self) -> list[Job]:
        """Frees the pages of finished and cancelled jobs, and returns those jobs."""
        over: list[Job] = []
        running, self.running = self.running, []
        for job in running:
            (over if job.draft.done or job.cancelled else self.running).append(job)
        for job in over:
            self.pages.release(job.pages)
        if cancelled := [job for job in self.waiting if job.cancelled]:
            self.waiting = deque(job for job in self.waiting if job not in cancelled)
        return over + cancelled

    def abandon(self) -> list[Job]:
        """After a failed pass: drops the running jobs, and the cache, which may be half written."""
        lost, self.running = self.running, []
        self.pages = PageTable(self.pages.count)
        return lost


def _shareable_pages(draft: Draft) -> list[Hashable]:
    """All that decides each leading page's keys and values, besides the pages before it."""
    request = draft.request
    if draft.dialect.attention == "prefix" or request.positions is not None:
        return []
    aligned = draft.dialect.attention == "aligned"
    contents: list[Hashable] = []
    for end in range(PAGE_SIZE, len(request.prompt), PAGE_SIZE):
        [horizon] = draft.horizons(end - 1, end)
        if horizon >= len(request.prompt):  # With a shift, the last token must be fed again.
            break
        contents.append((draft.block_size * aligned, *request.prompt[end - PAGE_SIZE : horizon]))
    return contents
