"""Continuous batching: the scheduler chooses the jobs of each pass. It uses no tensors."""

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from maskworld_server.engine.pages import PAGE_SIZE, PageTable, pages_for
from maskworld_server.engine.requests import Completion
from maskworld_server.engine.sequence import ModelInput, Sequence

HEADROOM_PAGES = 1
"""Admission leaves this many pages for each running job, or it would soon cause a preemption."""


@dataclass(frozen=True)
class Limits:
    max_batch: int = 128
    max_pass_tokens: int = 8192
    """A pass holds about this many prompt tokens. A longer prompt is prefilled in chunks."""
    cache_bytes: int = 128 << 20
    pages_on_demand: bool = False
    """Allocate pages as replies grow. Otherwise a job reserves room for its longest reply.

    Reserving spares a check of every job in every pass, which matters to a small model.
    """
    max_open_positions: int = 4096
    """This bounds the sum of the running requests' block sizes, and so the logits of a pass."""
    paged_kernel: bool = False
    graphs: bool = False
    """With the paged kernel: pad small passes to a few sizes, and replay those as CUDA graphs."""


@dataclass(eq=False)
class Job:
    sequence: Sequence
    pages: list[int] = field(default_factory=list)
    chunk: int | None = None
    """If this is set, the pass only prefills that many of the job's tokens."""
    cancelled: bool = False
    error: Exception | None = None

    @cached_property
    def shareable_pages(self) -> list[Hashable]:
        return _shareable_pages(self.sequence)

    def next_input(self) -> ModelInput:
        return self.sequence.prefill(self.chunk) if self.chunk else self.sequence.next_input()

    def result(self) -> Completion:
        if self.error:
            raise self.error
        return self.sequence.completion()


class Scheduler:
    def __init__(self, page_count: int, limits: Limits) -> None:
        self.pages = PageTable(page_count)
        self.limits = limits
        self.waiting: deque[Job] = deque()
        self.running: list[Job] = []
        self.passes: Counter[int] = Counter()  # By batch size.
        self.cached_tokens = self.computed_tokens = self.preemptions = 0

    def next_batch(self) -> list[Job]:
        """Return the running jobs, and as many waiting ones as fit, oldest first.

        A job may share pages that an earlier job fills in this same pass, since each layer writes
        before it reads. A job that prefills in chunks uses up the budget, so no job is admitted
        until its pages are whole.
        """
        on_demand = self.limits.pages_on_demand
        if on_demand:
            self._grow()
        budget = self.limits.max_pass_tokens
        if self.running and self.running[-1].chunk:
            budget = _spend(budget, self.running[-1])
        open_positions = sum(job.sequence.block_size for job in self.running)
        while self.waiting and len(self.running) < self.limits.max_batch and budget > 0:
            job = self.waiting[0]
            open_positions += job.sequence.block_size
            if self.running and open_positions > self.limits.max_open_positions:
                break
            tokens = job.sequence.block_end if on_demand else job.sequence.capacity
            headroom = HEADROOM_PAGES * len(self.running) if on_demand else 0
            claim = self.pages.claim(pages_for(tokens), job.shareable_pages, headroom)
            if claim is None:
                break
            job.pages, reused = claim
            job.sequence.cached = reused * PAGE_SIZE
            budget = _spend(budget, job)
            self.cached_tokens += job.sequence.cached
            self.computed_tokens += len(job.sequence.request.prompt) - job.sequence.cached
            self.running.append(self.waiting.popleft())
        if self.running:
            self.passes[len(self.running)] += 1
        return self.running

    def retire(self) -> list[Job]:
        """Free the pages of finished and cancelled jobs, and return those jobs."""
        over: list[Job] = []
        running, self.running = self.running, []
        for job in running:
            is_over = job.error or job.sequence.done or job.cancelled
            (over if is_over else self.running).append(job)
        for job in over:
            if job.chunk:
                self._unshare_unwritten(job)
            self.pages.release(job.pages)
        if any(job.error for job in over):
            self._preempt_all()
        if cancelled := [job for job in self.waiting if job.cancelled]:
            self.waiting = deque(job for job in self.waiting if job not in cancelled)
        return over + cancelled

    def abandon(self, error: Exception) -> list[Job]:
        """Fail every job, after a fault in the engine itself."""
        self._preempt_all()
        lost, self.waiting = list(self.waiting), deque()
        for job in lost:
            job.error = error
        return lost

    def _grow(self) -> None:
        """Give each running job the pages of its next block, preempting the newest jobs for them.

        The oldest job always advances, because the engine accepts only what fits the whole cache.
        """
        for job in self.running:  # Preemption shortens the list from its end.
            missing = pages_for(job.sequence.block_end) - len(job.pages)
            while missing > self.pages.available:
                if self._preempt_newest() is job:
                    return
            if missing > 0:
                job.pages += self.pages.allocate(missing)

    def _preempt_newest(self) -> Job:
        """Requeue the newest job, which keeps its tokens and later recomputes their KV cache."""
        job = self.running.pop()
        self._unshare_unwritten(job)
        self.pages.release(job.pages)
        self.waiting.appendleft(job)
        self.preemptions += 1
        return job

    def _unshare_unwritten(self, job: Job) -> None:
        """Keep the pages that an interrupted prefill never wrote out of the prefix cache."""
        self.pages.unshare(job.pages[job.sequence.cached // PAGE_SIZE :])

    def _preempt_all(self) -> None:
        """Requeue every job and drop the cache, which a failed pass may have half written."""
        self.waiting.extendleft(reversed(self.running))
        self.running, self.pages = [], PageTable(self.pages.count)


def _spend(budget: int, job: Job) -> int:
    """Set how much of `job` the pass prefills, and return what is left of the budget."""
    sequence = job.sequence
    # Under `prefix` the whole prompt attends both ways, so it cannot be cut.
    is_cut = (
        sequence.uncached > budget + sequence.block_size and sequence.decoding.attention != "prefix"
    )
    job.chunk = budget if is_cut else None
    return budget - sequence.uncached


def _shareable_pages(sequence: Sequence) -> list[Hashable]:
    """Return what decides each leading page's keys and values, besides the pages before it."""
    request = sequence.request
    if sequence.decoding.attention == "prefix" or request.positions is not None:
        return []
    # Only aligned blocks make a prompt's keys depend on the block size.
    block_size = sequence.block_size if sequence.decoding.attention == "aligned" else 0
    contents: list[Hashable] = []
    for end in range(PAGE_SIZE, len(request.prompt), PAGE_SIZE):
        [horizon] = sequence.horizons(end - 1, end)
        if horizon >= len(request.prompt):  # With a shift, the last token must be fed again.
            break
        contents.append((block_size, *request.prompt[end - PAGE_SIZE : horizon]))
    return contents
